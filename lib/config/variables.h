#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace covey::config {

using Variables = std::map<std::string, std::string>;

/// From `variables`, or else from the environment.
std::optional<std::string> find_variable(const std::string& name, const Variables& variables);

struct Expansion {
  std::string text;
  std::string unset;            ///< The first variable with neither a value nor a default, if any.
  std::set<std::string> files;  ///< Those that were read for a `${file:PATH}`.
};

/// Replaces each `${name}`, `${name:default}` and `${first,second:default}`, and each
/// `${file:PATH}` with that file's text. What is put in is not scanned again, and `$${` stands for
/// `${`. Throws `ConfigError` for a missing brace, an unreadable file or a result over the size
/// limit.
Expansion expand_variables(std::string_view text, const Variables& variables);

using VariableLookup = std::function<std::optional<std::string>(const std::string& name)>;
/// The same, for a format that has its own places to look for a variable.
Expansion expand_with(std::string_view text, const VariableLookup& lookup);

/// Throws `ConfigError` if the text holds one of JPPF's scripts: `$s{..}$`, `$script{..}$` or
/// `$script:LANGUAGE:SOURCE{..}$`. `holder` is the variable that it was reached through, if any.
void refuse_script(std::string_view text, const std::string& holder = {});

/// The offset just past the variable that begins at `start`; `npos` if it is not closed.
std::size_t variable_end(std::string_view text, std::size_t start);

}  // namespace covey::config
