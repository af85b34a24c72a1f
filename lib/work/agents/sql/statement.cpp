#include "agents/sql/statement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "config/text.h"
#include "covey/error.h"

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

void check_first_word(std::string_view word, std::string_view rest) {
  check_session_state(config::lower(word), rest);
  for (const char* control : {"begin", "start", "commit", "end", "rollback", "abort"}) {
    if (config::lower(word) == control) {
      throw ConfigError(fmt::format("leave {} out: Covey begins and ends the transaction", word));
    }
  }
}

}  // namespace

std::vector<std::string_view> sql_tokens(std::string_view sql) {
  std::vector<std::string_view> tokens;
  while (!sql.empty()) {
    const std::string_view token = sql.substr(0, sql_token_length(sql));
    sql.remove_prefix(token.size());
    if (!is_blank_token(token)) tokens.push_back(token);
  }
  return tokens;
}

std::vector<Statement> parse_statements(std::string_view sql) {
  std::vector<Statement> statements;
  bool between = true;
  while (!sql.empty()) {
    const std::string_view token = sql.substr(0, sql_token_length(sql));
    sql.remove_prefix(token.size());
    if (token == ";") between = true;
    if (token == ";" || (between && is_blank_token(token))) continue;
    if (std::exchange(between, false)) {
      check_first_word(token, sql);
      statements.emplace_back().sets = config::lower(token) == "set";
    }
    auto& [text, parameters, sets] = statements.back();
    if (token[0] != ':' || !starts_sql_name(token.substr(1))) {
      text += token;
      continue;
    }
    const auto known = std::ranges::find(parameters, token.substr(1)) - parameters.begin();
    if (known == std::ssize(parameters)) parameters.emplace_back(token.substr(1));
    text += fmt::format("${}", known + 1);
  }
  return statements;
}

}  // namespace covey::agents
