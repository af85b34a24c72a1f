#include "agents/sql/statement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "config/text.h"
#include "covey/error.h"
#include "store/odbc/connection_string.h"

namespace covey::agents {
namespace {

bool in_sql_name(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

bool starts_sql_name(std::string_view text) {
  return !text.empty() && in_sql_name(text[0]) && (text[0] < '0' || text[0] > '9');
}

std::size_t sql_name_length(std::string_view text) {
  return std::ranges::find_if_not(text, in_sql_name) - text.begin();
}

std::size_t length_through(std::string_view text, std::string_view opening,
                           std::string_view closing) {
  const auto end = text.find(closing, opening.size());
  if (end == std::string_view::npos) throw ConfigError(fmt::format("{} is never closed", opening));
  return end + closing.size();
}

/// Returns the length of a PostgreSQL E'..' string, in which a backslash escapes a character.
std::size_t escaped_string_length(std::string_view text) {
  for (std::size_t i = 2; i < text.size(); ++i) {
    if (text[i] == '\\' || text.substr(i, 2) == "''") {
      ++i;
    } else if (text[i] == '\'') {
      return i + 1;
    }
  }
  throw ConfigError("' is never closed");
}

/// Returns the length of the word, parameter, quoted text, comment or character at the front.
std::size_t sql_token_length(std::string_view text) {
  const std::string_view first = text.substr(0, 1);
  if (text.starts_with("E'") || text.starts_with("e'")) return escaped_string_length(text);
  if (first == "'" || first == "\"" || first == "`") return length_through(text, first, first);
  if (text.starts_with("/*")) return length_through(text, "/*", "*/");
  if (text.starts_with("--")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("::")) return 2;
  if (first == ":" && starts_sql_name(text.substr(1))) return 1 + sql_name_length(text.substr(1));
  if (first == "$") {
    const auto tag = text.substr(0, sql_name_length(text.substr(1)) + 2);
    if (tag.size() > 1 && tag.ends_with('$')) return length_through(text, tag, tag);
    throw ConfigError("write parameters by name, as in :key");
  }
  return std::max<std::size_t>(sql_name_length(text), 1);
}

/// The same for ODBC, where Oracle's `v$name` and `q'[..]'` and SQL Server's `[name]` occur too.
std::size_t odbc_token_length(std::string_view text) {
  if (text.starts_with('?')) throw ConfigError("write parameters by name, as in :key");
  if (text.size() > 2 && (text.starts_with("q'") || text.starts_with("Q'"))) {
    const std::size_t pair = std::string_view("[({<").find(text[2]);
    const std::string closing{pair == text.npos ? text[2] : "])}>"[pair], '\''};
    return length_through(text, text.substr(0, 3), closing);
  }
  // With a colon in them, brackets are the subscript of an array.
  if (const auto end = text.starts_with('[') ? text.find_first_of("]:") : text.npos;
      end != text.npos && text[end] == ']')
    return end + 1;
  if (text.starts_with('$') && text.substr(sql_name_length(text.substr(1)) + 1, 1) != "$") return 1;
  std::size_t length = sql_token_length(text);
  while (in_sql_name(text[0]) && text.substr(length, 1) == "$")
    length += 1 + sql_name_length(text.substr(length + 1));
  return length;
}

std::string_view take_token(std::string_view& sql, Syntax syntax) {
  const std::string_view token =
      sql.substr(0, syntax == Syntax::odbc ? odbc_token_length(sql) : sql_token_length(sql));
  sql.remove_prefix(token.size());
  return token;
}

bool is_word_among(std::string_view token, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, config::lower(token)) > 0;
}

bool is_blank_token(std::string_view token) {
  return config::is_space(token[0]) || token.starts_with("--") || token.starts_with("/*");
}

/// Refuses the statements that plainly leave something behind in the session.
void check_session_state(const std::string& first, std::string_view rest) {
  constexpr const char* reason = "the connection also serves other agents and clients";
  if (first == "prepare" || first == "listen") {
    throw ConfigError(
        fmt::format("leave {} out: {}", first == "listen" ? "LISTEN" : "PREPARE", reason));
  }
  if (first != "set" && first != "create") return;
  const std::vector<std::string_view> tokens = sql_tokens(rest);
  const auto word = [&](std::size_t at) {
    return at < tokens.size() ? config::lower(tokens[at]) : std::string();
  };
  if (first == "set") {
    if (word(0) == "local" || word(0) == "constraints") return;
    throw ConfigError(fmt::format("write SET LOCAL: {}", reason));
  }
  std::size_t at = word(0) == "or" ? 2 : 0;  // This skips OR REPLACE.
  if (word(at) == "local" || word(at) == "global") ++at;
  if (word(at) == "temp" || word(at) == "temporary")
    throw ConfigError(fmt::format("leave CREATE TEMP out: {}", reason));
}

[[noreturn]] void refuse_transaction_control(std::string_view word) {
  throw ConfigError(fmt::format("leave {} out: Covey begins and ends the transaction", word));
}

/// Whether the word begins a block of PL/SQL, SQL PL or T-SQL. Throws if the block commits.
bool begins_block(std::string_view word, std::string_view rest) {
  if (!is_word_among(word, {"begin", "declare"})) return false;
  const std::vector<std::string_view> tokens = sql_tokens(rest, Syntax::odbc);
  if (tokens.empty() || is_word_among(tokens[0], {";", "tran", "transaction", "work"}))
    return false;
  for (const std::string_view token : tokens) {
    if (is_word_among(token, {"commit", "rollback"})) refuse_transaction_control(token);
  }
  return true;
}

/// Judges a statement that is no block by its first word.
Statement::Kind checked_kind(std::string_view word, std::string_view rest, Syntax syntax) {
  if (is_word_among(word, {"begin", "start", "commit", "end", "rollback", "abort"}))
    refuse_transaction_control(word);
  if (is_word_among(word, {"insert", "update", "delete", "merge"})) return Statement::Kind::change;
  if (syntax == Syntax::odbc) {
    return is_word_among(word, {"{", "call", "exec", "execute"}) ? Statement::Kind::procedure
                                                                 : Statement::Kind::other;
  }
  check_session_state(config::lower(word), rest);
  return is_word_among(word, {"set"}) ? Statement::Kind::setting : Statement::Kind::other;
}

void add_parameter(Statement& statement, std::string_view name, Syntax syntax) {
  auto& names = statement.parameters;
  const auto known =
      syntax == Syntax::odbc ? std::ssize(names) : std::ranges::find(names, name) - names.begin();
  if (known == std::ssize(names)) names.emplace_back(name);
  statement.text += syntax == Syntax::odbc ? "?" : fmt::format("${}", known + 1);
}

}  // namespace

Syntax syntax_of(const std::string& database_url) {
  return store::odbc::is_odbc_url(database_url) ? Syntax::odbc : Syntax::native;
}

std::vector<std::string_view> sql_tokens(std::string_view sql, Syntax syntax) {
  std::vector<std::string_view> tokens;
  while (!sql.empty()) {
    const std::string_view token = take_token(sql, syntax);
    if (!is_blank_token(token)) tokens.push_back(token);
  }
  return tokens;
}

std::vector<Statement> parse_statements(std::string_view sql, Syntax syntax) {
  std::vector<Statement> statements;
  bool between = true;
  bool in_block = false;
  while (!sql.empty()) {
    const std::string_view token = take_token(sql, syntax);
    if (token == ";" && !in_block) between = true;
    if (between && (token == ";" || is_blank_token(token))) continue;
    if (std::exchange(between, false)) {
      in_block = syntax == Syntax::odbc && begins_block(token, sql);
      statements.emplace_back().kind =
          in_block ? Statement::Kind::procedure : checked_kind(token, sql, syntax);
    }
    if (token[0] == ':' && starts_sql_name(token.substr(1))) {
      add_parameter(statements.back(), token.substr(1), syntax);
    } else {
      statements.back().text += token;
    }
  }
  return statements;
}

}  // namespace covey::agents
