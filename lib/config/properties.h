#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::config {

/// The kind of file that a key stands in.
enum class Origin {
  plain,
  shipped,  ///< A template, or a file made from one. Sterling ships these, and users write none.
  sandbox,  ///< `sandbox.cfg`, whose keys fill templates and are not settings.
};

struct Property {
  std::string key;
  std::string value;
  std::string file;  ///< Empty for a `-D`.
  int line = 0;      ///< Where the key stands.
  Origin origin = Origin::plain;
  std::string setting;  ///< Covey's key, if `key` is another product's name for it.
  /// Why the value cannot be trusted. This is an error only if the key is read, so that a flaw in
  /// a file for another part of Sterling stops nothing.
  std::string fault;
  std::vector<std::string> filled_from;  ///< The `&NAME;` variables that went into the value.
  bool chooses_branch = false;           ///< Whether a template's condition tests this key.

  /// `file:line`, `file` if there is no line, or `-D`.
  std::string where() const;
};

struct ParsedFile {
  std::vector<Property> properties;
  /// The comments that begin with `#!` or `#:`, each with its whole line as the key.
  std::vector<Property> directives;
};

/// Reads Java's properties syntax from decoded text, in the order written. Unlike Java it drops
/// blanks at the end of a line, after a continuation mark too. Line N is passed over, even within
/// a continued value, if `left_out[N]` is set. Throws `ConfigError` with the line.
ParsedFile parse_file(std::string_view text, const std::string& file,
                      const std::vector<bool>& left_out = {});
/// The same, for the keys alone.
std::vector<Property> parse_properties(std::string_view text, const std::string& file);

}  // namespace covey::config
