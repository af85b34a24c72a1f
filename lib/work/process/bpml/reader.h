#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace covey::process {
class Flow;
}

// Reads Sterling's BPML.
namespace covey::process::bpml {

inline constexpr std::size_t max_file_bytes = std::size_t{4} << 20;

struct Finding {
  enum class Kind {
    wrong,     ///< The file does not load.
    doubtful,  ///< It loads, but probably does not do what its author meant.
    unbound,   ///< A participant, or something that it needs, is not in the settings.
  };

  Kind kind = Kind::wrong;
  int line = 0;
  std::string text;
};

struct Reading {
  std::shared_ptr<const Flow> flow;  ///< Null if something is wrong.
  std::vector<Finding> findings;     ///< In the order of their lines.

  /// The first things that are wrong, each as `SOURCE:LINE: text`.
  std::string errors(const std::string& source) const;
};

/// `bytes` are as a file has them, in any of the encodings of `config::decode_text`.
Reading read(std::string_view bytes);
Reading read_file(const std::filesystem::path& file);

/// The `.bpml` files of a folder, in order. Throws `ConfigError` if it cannot be listed.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

}  // namespace covey::process::bpml
