#include "process/services/sql_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "config/text.h"

namespace covey::process::services {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

bool is_number(std::string_view value) {
  if (value.starts_with('-')) value.remove_prefix(1);
  return !value.empty() && value.find_first_not_of("0123456789.") == value.npos;
}

class SqlWriter {
 public:
  SqlWriter(store::sql::Dialect dialect, std::function<bool(int)> is_decimal)
      : dialect_(dialect), is_decimal_(std::move(is_decimal)) {}

  void add_code(std::string_view code) {
    for (std::size_t i = 0; i < code.size(); ++i) {
      const std::string_view rest = code.substr(i);
      if (!closing_.empty()) {
        const std::size_t length =
            rest.starts_with(closing_) ? std::exchange(closing_, {}).size() : 1;
        result_.text += rest.substr(0, length);
        i += length - 1;
      } else {
        add_outside_quotes(rest);
      }
    }
  }

  void add_value(const std::string& value) {
    // In `E'..'`, and on some ODBC databases, a backslash could hide the doubled quote.
    const bool may_escape = (is_odbc_ || in_escaped_quotes_) && value.find('\\') != value.npos;
    if (closing_ == "'" && !may_escape) {
      for (const char c : value) result_.text.append(c == '\'' ? 2 : 1, c);
      return;
    }
    const bool continues_name = (closing_ == "\"" || result_.text.ends_with('_')) &&
                                std::ranges::all_of(value, is_word_character);
    if (!is_number(value) && !continues_name) {
      throw Fault(fmt::format("the value '{}' would be read as SQL; write ? and give it as param1",
                              config::excerpt(value)));
    }
    if (value.starts_with('-') && result_.text.ends_with('-')) result_.text += ' ';
    result_.text += value;
  }

  SqlText finish() && {
    if (closing_ == "'" || closing_ == "\"") throw Fault("a quote in the SQL is never closed");
    result_.only_reads = config::lower(config::trim(result_.text).substr(0, 6)) == "select";
    return std::move(result_);
  }

 private:
  void add_outside_quotes(std::string_view rest) {
    const char c = rest.front();
    const bool starts_comment = rest.starts_with("--") || rest.starts_with("/*");
    if (ended_ && !config::is_space(c) && c != ';' && !starts_comment)
      throw Fault("the SQL has several statements; give each an operation of its own");
    if (starts_comment) closing_ = c == '-' ? "\n" : "*/";
    if (c == '\'' || c == '"') closing_ = c == '"' ? "\"" : "'";
    if (c == '\'' && !result_.text.ends_with('\''))
      in_escaped_quotes_ = result_.text.ends_with('E') || result_.text.ends_with('e');
    // Through ODBC, a block may have several.
    ended_ = ended_ || (c == ';' && !is_odbc_);
    result_.text += c == '?' ? mark(++result_.marks) : std::string(1, c);
  }

  std::string mark(int number) const {
    if (is_odbc_) return "?";
    // SQLite would compare the value as text.
    const bool casts = dialect_ == store::sql::Dialect::sqlite && is_decimal_(number);
    return casts ? fmt::format("CAST(${} AS NUMERIC)", number) : fmt::format("${}", number);
  }

  const store::sql::Dialect dialect_;
  const std::function<bool(int)> is_decimal_;
  const bool is_odbc_ = dialect_ == store::sql::Dialect::odbc;
  SqlText result_;
  std::string_view closing_;  ///< What ends the quotation or comment that is open.
  bool in_escaped_quotes_ = false;
  bool ended_ = false;
};

}  // namespace

SqlText sql_text(const std::vector<Call::Piece>& pieces, store::sql::Dialect dialect,
                 std::function<bool(int)> is_decimal) {
  SqlWriter writer(dialect, std::move(is_decimal));
  for (const Call::Piece& piece : pieces)
    piece.written ? writer.add_code(piece.text) : writer.add_value(piece.text);
  return std::move(writer).finish();
}

std::string column_name(std::string_view column, const std::string& statement) {
  std::string name(column);
  const std::string lowered = config::lower(statement);
  const std::string wanted = config::lower(name);
  for (std::size_t at = 0; !name.empty() && (at = lowered.find(wanted, at)) != lowered.npos; ++at) {
    if ((at > 0 && is_word_character(lowered[at - 1])) ||
        is_word_character(lowered[at + name.size()]))
      continue;
    name = statement.substr(at, name.size());
    break;
  }
  if (xml::is_name(name)) return name;
  std::ranges::replace_if(name, [](char c) { return !is_word_character(c); }, '_');
  return xml::is_name(name) ? name : "_" + name;
}

}  // namespace covey::process::services
