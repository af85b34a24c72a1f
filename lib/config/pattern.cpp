#include "config/pattern.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "config/text.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr std::size_t max_pattern_bytes = 1024;
constexpr std::int64_t max_pattern_memory = 1 << 20;

}  // namespace

Pattern::Pattern(const std::string& text) {
  if (text.size() > max_pattern_bytes) {
    throw ConfigError(fmt::format("the regular expression '{}' is over the limit of {} bytes",
                                  excerpt(text), max_pattern_bytes));
  }
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(max_pattern_memory);
  compiled_ = std::make_shared<const RE2>(text, options);
  if (compiled_->ok()) return;
  throw ConfigError(fmt::format("'{}' is not a usable regular expression: {}", excerpt(text),
                                excerpt(compiled_->error())));
}

bool Pattern::matches(const std::string& text) const {
  return RE2::FullMatch(text, *compiled_);
}

std::vector<std::string> split_addresses(const std::string& list) {
  std::vector<std::string> entries;
  bool in_braces = false;
  for (const std::string& piece : split(list, ",")) {
    in_braces ? void(entries.back() += "," + piece) : entries.push_back(piece);
    const std::size_t brace = piece.find_last_of("{}");
    if (brace != std::string::npos) in_braces = piece[brace] == '{';
  }
  return entries;
}

}  // namespace covey::config
