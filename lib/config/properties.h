#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace covey::config {

struct Property {
  std::string key;
  std::string value;
  std::string file;  ///< Empty for a `-D`.
  int line = 0;      ///< Where the key stands.

  /// `file:line`, or `-D`.
  std::string where() const;
};

/// Reads Java's properties syntax from decoded text, in the order written. Unlike Java it drops
/// blanks at the end of a line, after a continuation mark too. Throws `ConfigError` with the line.
std::vector<Property> parse_properties(std::string_view text, const std::string& file);

/// Reads a file, or a folder's files in the order that Sterling applies them: by name, each
/// followed by its `_*_ext` files, a `.in` template before the file made from it, and
/// `customer_overrides.properties` last. `&NAME;` in a template is taken from `sandbox.cfg`.
std::vector<Property> read_properties(const std::filesystem::path& path);

}  // namespace covey::config
