#include "store/odbc/prepared.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>

#include "store/text.h"

namespace covey::store::odbc {
namespace {

/// The longest value that Oracle and SQL Server take as a plain VARCHAR, in bytes. Shorter ones are
/// declared with this length too, so that a server compiles the statement only once.
constexpr std::size_t longest_varchar = 4000;
/// Above the most that a job may hold, even as UTF-16.
constexpr std::size_t longest_column = std::size_t{4} << 20;

bool is_among(SQLSMALLINT type, std::initializer_list<SQLSMALLINT> types) {
  return std::ranges::count(types, type) > 0;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c > 0 && c < 0x80; });
}

std::string as_utf16(std::string_view text) {
  std::u16string units;
  utf8::utf8to16(text.begin(), text.end(), std::back_inserter(units));
  return {reinterpret_cast<const char*>(units.data()), units.size() * sizeof(char16_t)};
}

std::string from_utf16(std::string_view bytes) {
  std::u16string units(bytes.size() / sizeof(char16_t), 0);
  std::memcpy(units.data(), bytes.data(), units.size() * sizeof(char16_t));
  std::string text;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    throw sql::Refused("a value is not valid Unicode", false, true);
  }
  return text;
}

/// The rows of a result, one at a time. Every value is read as UTF-8 text, or as it is if binary.
class OdbcRow final : public sql::Row {
 public:
  OdbcRow(const Session& session, const Handle& statement, SQLSMALLINT count)
      : session_(session), statement_(statement), columns_(count) {
    for (SQLUSMALLINT number = 1; Column & column : columns_) {
      std::array<SQLCHAR, 512> name{};
      SQLSMALLINT type = 0, unused = 0;
      SQLULEN size = 0;
      session_.check(SQLDescribeCol(statement_.get(), number++, name.data(), name.size(), &unused,
                                    &type, &size, &unused, &unused),
                     statement_);
      column.name = reinterpret_cast<const char*>(name.data());
      column.is_text = is_among(type, {SQL_CHAR, SQL_VARCHAR, SQL_LONGVARCHAR, SQL_WCHAR,
                                       SQL_WVARCHAR, SQL_WLONGVARCHAR});
      // Drivers have types of their own for text, such as CLOB and XML, numbered below ODBC's.
      const bool wide = (column.is_text || type < SQL_GUID) && session_.has_wide_text();
      const bool binary = is_among(type, {SQL_BINARY, SQL_VARBINARY, SQL_LONGVARBINARY, db2_blob});
      column.form = binary ? SQL_C_BINARY : wide ? SQL_C_WCHAR : SQL_C_CHAR;
    }
  }

  bool next() {
    const SQLRETURN result = SQLFetch(statement_.get());
    session_.check(result, statement_);
    read_ = 0;
    return result != SQL_NO_DATA;
  }

  bool begins_with_text() const { return columns_.front().is_text; }
  int columns() const override { return static_cast<int>(columns_.size()); }
  bool null(int column) const override { return read(column).null; }
  std::string_view name(int column) const override { return columns_.at(column).name; }
  std::int64_t integer(int column) const override {
    return std::strtoll(read(column).value.c_str(), nullptr, 10);
  }
  std::string_view bytes(int column) const override { return read(column).value; }

 private:
  static constexpr SQLSMALLINT db2_blob = -98;

  struct Column {
    std::string name;
    bool is_text = false;
    SQLSMALLINT form = SQL_C_CHAR;
    std::string value;
    bool null = false;
  };

  /// Many drivers give the columns only in order.
  const Column& read(int column) const {
    for (; read_ <= column; ++read_) read_value(read_ + 1, columns_.at(read_));
    return columns_[column];
  }

  void read_value(SQLUSMALLINT number, Column& column) const {
    const SQLLEN terminator = column.form == SQL_C_BINARY ? 0 : column.form == SQL_C_WCHAR ? 2 : 1;
    const SQLLEN room = std::ssize(piece_) - terminator;
    column.value.clear();
    for (bool more = true; more;) {
      SQLLEN left = 0;
      const SQLRETURN result = SQLGetData(statement_.get(), number, column.form, piece_.data(),
                                          std::ssize(piece_), &left);
      session_.check(result, statement_);
      left = widened_length(left);
      column.null = left == SQL_NULL_DATA;
      if (column.null || result == SQL_NO_DATA) break;
      more = left == SQL_NO_TOTAL || left > room;
      column.value.append(piece_.data(), more ? room : left);
      if (column.value.size() > longest_column)
        throw sql::Refused(fmt::format("a value of {} is over 1 MiB", column.name), false, true);
    }
    if (column.form == SQL_C_WCHAR) column.value = from_utf16(column.value);
  }

  const Session& session_;
  const Handle& statement_;
  mutable std::vector<Column> columns_;
  mutable int read_ = 0;  ///< How many columns of this row have been read.
  mutable std::vector<char> piece_ = std::vector<char>(64 << 10);
};

}  // namespace

Prepared::Prepared(const Session& session, std::string text)
    : session_(session),
      // SQL Server needs a semicolon after MERGE, and Oracle refuses one.
      text_(session.product() == "Microsoft SQL Server" && !text.starts_with('{') &&
                    !text.ends_with(';')
                ? text + "\n;"
                : std::move(text)),
      statement_(SQL_HANDLE_STMT, session.handle().get()) {}

void Prepared::prepare() {
  if (prepared_) return;
  check(SQLPrepare(handle(), reinterpret_cast<SQLCHAR*>(text_.data()), SQL_NTS));
  prepared_ = true;
}

void Prepared::describe() {
  prepare();
  SQLSMALLINT count = 0;
  check(SQLNumParams(handle(), &count));
  // Some drivers need the parameters' types to compile a statement.
  bind(std::vector<sql::Value>(count, sql::Untyped{"0"}));
  check(SQLNumResultCols(handle(), &count));
}

void Prepared::run(std::span<const sql::Value> values, const sql::RowSink& sink) {
  prepare();
  bind(values);
  const SQLRETURN result = SQLExecute(handle());
  check(result);
  if (!SQL_SUCCEEDED(SQLRowCount(handle(), &changed_rows_))) changed_rows_ = 0;
  read_results(sink, result != SQL_NO_DATA);
}

void Prepared::repeat(std::span<const std::string_view> values) {
  prepare();
  parameters_.resize(1);
  outcomes_.assign(values.size(), SQL_PARAM_SUCCESS);
  check(SQLSetStmtAttr(handle(), SQL_ATTR_PARAM_STATUS_PTR, outcomes_.data(), 0));
  // Db2's libdb2.so would read the array of lengths in 32-bit steps, and so miss keys. With any
  // other driver, anything but plain success means that it would run fewer.
  if (session_.product().starts_with("DB2") ||
      SQLSetStmtAttr(handle(), SQL_ATTR_PARAMSET_SIZE, as_attribute(values.size()), 0) !=
          SQL_SUCCESS) {
    for (const std::string_view value : values)
      run(std::array{sql::Value(sql::Untyped{value})}, {});
    return;
  }
  bind_texts(0, values);
  // A driver may report the failure of some rows as a warning.
  const auto check_rows = [&](SQLRETURN result) {
    check(std::ranges::count(outcomes_, SQL_PARAM_ERROR) > 0 ? SQLRETURN{SQL_ERROR} : result);
    return result;
  };
  check_rows(SQLExecute(handle()));
  while (check_rows(SQLMoreResults(handle())) != SQL_NO_DATA) {
  }
}

void Prepared::bind(std::span<const sql::Value> values) {
  parameters_.resize(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (const auto* text = std::get_if<sql::Untyped>(&values[index])) {
      bind_texts(index, {&text->text, 1});
      continue;
    }
    SQLINTEGER& integer = parameters_[index].integer;
    integer = static_cast<SQLINTEGER>(std::get<std::int64_t>(values[index]));
    check(SQLBindParameter(handle(), index + 1, SQL_PARAM_INPUT, SQL_C_SLONG, SQL_INTEGER, 0, 0,
                           &integer, 0, nullptr));
  }
}

/// ASCII goes as narrow text, since SQL Server would not use a VARCHAR's index for a wide one.
void Prepared::bind_texts(std::size_t index, std::span<const std::string_view> texts) {
  const bool binary = !std::ranges::all_of(texts, is_text);
  const bool wide = !binary && session_.has_wide_text() && !std::ranges::all_of(texts, is_ascii);
  std::vector<std::string> encoded;
  std::size_t longest = 0;
  for (const std::string_view text : texts) {
    encoded.push_back(wide ? as_utf16(text) : std::string(text));
    longest = std::max(longest, encoded.back().size());
  }
  const std::size_t width = longest + sizeof(char16_t);
  Parameter& parameter = parameters_[index];
  parameter.buffer.clear();
  parameter.lengths.clear();
  for (const std::string& value : encoded) {
    parameter.buffer.append(value).append(width - value.size(), '\0');
    parameter.lengths.push_back(std::ssize(value));
  }
  const bool is_long = longest > longest_varchar;
  const SQLSMALLINT type = binary ? (is_long ? SQL_LONGVARBINARY : SQL_VARBINARY)
                           : wide ? (is_long ? SQL_WLONGVARCHAR : SQL_WVARCHAR)
                                  : (is_long ? SQL_LONGVARCHAR : SQL_VARCHAR);
  const SQLSMALLINT form = binary ? SQL_C_BINARY : wide ? SQL_C_WCHAR : SQL_C_CHAR;
  const std::size_t size = std::max(longest, longest_varchar) / (wide ? sizeof(char16_t) : 1);
  check(SQLBindParameter(handle(), index + 1, SQL_PARAM_INPUT, form, type, size, 0,
                         parameter.buffer.data(), static_cast<SQLLEN>(width),
                         parameter.lengths.data()));
}

/// The rows of the first result that has columns go to `sink`. Later results are waited for too,
/// since a block or a procedure may fail in any of its statements.
void Prepared::read_results(const sql::RowSink& sink, bool has_result) {
  for (bool wanted = bool(sink); true; has_result = true) {
    SQLSMALLINT columns = 0;
    if (has_result) check(SQLNumResultCols(handle(), &columns));
    if (columns > 0) {
      OdbcRow row(session_, statement_, columns);
      if (wanted) gave_text_first_ = row.begins_with_text();
      while (row.next()) {
        if (wanted) sink(row);
      }
      wanted = false;
    }
    const SQLRETURN result = SQLMoreResults(handle());
    check(result);
    if (result == SQL_NO_DATA) break;
  }
  SQLFreeStmt(handle(), SQL_CLOSE);
}

}  // namespace covey::store::odbc
