#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::agents {

/// How SQL is written for Covey's own connections to SQLite and PostgreSQL, and for ODBC.
enum class Syntax { native, odbc };

Syntax syntax_of(const std::string& database_url);

/// One of a user's SQL statements. Where it had `:name`, it has `$1`, `$2` and so on, or for ODBC
/// a `?` each time.
struct Statement {
  enum class Kind {
    other,
    setting,    ///< A native `SET`, which may change what the later statements mean.
    change,     ///< An INSERT, UPDATE, DELETE or MERGE.
    procedure,  ///< For ODBC, a call or a block. What it does shows only when it runs.
  };

  std::string text;
  std::vector<std::string> parameters;  ///< Their names, in that order.
  Kind kind = Kind::other;

  bool sets() const { return kind == Kind::setting; }
};

/// Splits at semicolons. Quoted text, comments and `::` casts are left alone. Throws `ConfigError`
/// for a quote that is never closed, and for a statement that would end the jobs' transaction or
/// outlast it. For ODBC, a block that begins with BEGIN or DECLARE runs to the end of the text.
std::vector<Statement> parse_statements(std::string_view sql, Syntax syntax = Syntax::native);

/// The words, parameters, quotations and single signs, without blanks and comments. Throws as
/// `parse_statements` does for an open quote.
std::vector<std::string_view> sql_tokens(std::string_view sql, Syntax syntax = Syntax::native);

}  // namespace covey::agents
