#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::agents {

/// One of a user's SQL statements, with `$1`, `$2` and so on where it had `:name`.
struct Statement {
  std::string text;
  std::vector<std::string> parameters;  ///< Their names, in that order.
  bool sets = false;  ///< It is a `SET`, which may change what the later statements mean.
};

/// Splits at semicolons. Quoted text, comments and `::` casts are left alone. Throws `ConfigError`
/// for a quote that is never closed, and for a statement that would end the jobs' transaction or
/// outlast it.
std::vector<Statement> parse_statements(std::string_view sql);

/// The words, parameters, quotations and single signs, without blanks and comments. Throws as
/// `parse_statements` does for an open quote.
std::vector<std::string_view> sql_tokens(std::string_view sql);

}  // namespace covey::agents
