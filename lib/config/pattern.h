#pragma once

#include <memory>
#include <string>
#include <vector>

namespace re2 {
class RE2;
}

namespace covey::config {

/// A user's regular expression, in RE2's syntax. Its memory is bounded, and matching takes time in
/// proportion to the text. Copies are cheap.
class Pattern {
 public:
  /// Throws `ConfigError` if it is no regular expression, or is over the limits.
  explicit Pattern(const std::string& text);

  /// Whether it matches all of `text`.
  bool matches(const std::string& text) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

/// The entries of a `bind_addr` or `external_addr`. A comma between a pattern's braces, as in
/// `eth\d{1,2}`, separates nothing.
std::vector<std::string> split_addresses(const std::string& list);

}  // namespace covey::config
