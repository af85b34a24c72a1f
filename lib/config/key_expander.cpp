#include "config/key_expander.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <vector>

#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr std::size_t max_key_depth = 16;

/// Each of these would quietly become text that anyone can guess, or another path.
void refuse_other_spellings(const std::string& text) {
  static const RE2 shell_variable(R"(\$[A-Z_][A-Z0-9_]*)");
  static const RE2 prefixed(R"((?:^|[^$])\$\{(?:env|sys):)");
  static const RE2 shell_default(R"((?:^|[^$])\$\{[^:}]*:-[^0-9])");
  if (RE2::FullMatch(text, shell_variable) || RE2::PartialMatch(text, prefixed)) {
    throw ConfigError("a variable is written ${NAME}");
  }
  if (RE2::PartialMatch(text, shell_default))
    throw ConfigError("a default is written ${NAME:default}, without the -");
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): at most `max_key_depth` deep
std::string KeyExpander::value(const std::string& key) {
  if (const auto known = filled_.find(key); known != filled_.end()) return known->second;
  if (under_way_.size() == max_key_depth || !under_way_.insert(key).second) {
    throw ConfigError(
        fmt::format("keys name each other in a circle, or over {} deep", max_key_depth));
  }
  try {
    std::string text = fill(key, written_.at(key));
    under_way_.erase(key);
    return filled_[key] = std::move(text);
  } catch (const ConfigError&) {
    under_way_.erase(key);
    throw;
  }
}

// NOLINTNEXTLINE(misc-no-recursion): see `value`
std::string KeyExpander::fill(const std::string& key, const std::string& text) {
  refuse_script(text);
  refuse_other_spellings(text);
  if (text.find("${") == std::string::npos) return text;
  Variables keys;
  for (const std::string& name : variables_named_in(text)) {
    const std::string meant = key_named(name);
    if (meant == key || !written_.contains(meant)) continue;
    if (!filled_.contains(meant)) refuse_script(written_.at(meant), meant);
    keys[name] = value(meant);
  }
  Expansion expansion = expand_variables(text, keys);
  files_.merge(expansion.files);
  if (!expansion.unset.empty()) throw ConfigError(expansion.unset + " is not set");
  if (trim(expansion.text).empty() && text.find(":}") == std::string::npos) {
    throw ConfigError(excerpt(text) + " is empty");
  }
  return std::move(expansion.text);
}

std::string KeyExpander::key_named(const std::string& variable) const {
  // JPPF writes ${sys.NAME} for what `-D` gives as NAME.
  const bool system = variable.starts_with("sys.") && !written_.contains(variable);
  return system ? variable.substr(4) : variable;
}

std::set<std::string> KeyExpander::environment_behind(const std::string& name) const {
  std::set<std::string> found;
  std::set<std::string> visited;
  for (std::vector<std::string> next{name}; !next.empty();) {
    const std::string one = key_named(next.back());
    next.pop_back();
    // A key may take its value from the environment's variable of the same name.
    found.insert(one.starts_with("env.") ? one.substr(4) : one);
    const auto key = written_.find(one);
    if (key == written_.end() || !visited.insert(one).second) continue;
    for (std::string& inner : variables_named_in(key->second)) next.push_back(std::move(inner));
  }
  return found;
}

}  // namespace covey::config
