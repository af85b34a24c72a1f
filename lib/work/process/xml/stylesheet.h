#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct _xsltStylesheet;  // NOLINT(bugprone-reserved-identifier): libxslt's name

namespace covey::process::xml {

/// An XSLT 1.0 stylesheet. It can read the files in and below its own folder, and nothing else. It
/// can write nothing. Both methods throw `Fault`, and several threads may apply it at once.
class Stylesheet {
 public:
  explicit Stylesheet(const std::filesystem::path& file);

  std::string apply(std::string_view input,
                    const std::map<std::string, std::string>& parameters) const;
  std::string media_type() const;
  bool includes_others() const { return includes_others_; }

 private:
  std::filesystem::path folder_;
  std::shared_ptr<_xsltStylesheet> compiled_;
  bool includes_others_ = false;
};

}  // namespace covey::process::xml
