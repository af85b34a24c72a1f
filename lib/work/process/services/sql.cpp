// Sterling's Lightweight JDBC adapter, on SQLite, PostgreSQL and ODBC.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <mutex>

#include "config/text.h"
#include "process/services/call.h"
#include "process/services/sql_text.h"
#include "process/services/types.h"
#include "store/sql/database.h"

namespace covey::process::services {
namespace {

namespace db = store::sql;

constexpr Duration default_timeout = std::chrono::minutes(5);
constexpr std::size_t most_connections = 16;
constexpr std::size_t max_result_bytes = std::size_t{256} << 20;

/// All operations on one database share its connections.
std::shared_ptr<db::Database> database_of(const Call& call) {
  const std::string pool = call.guarded("pool", false);
  const std::string key = pool.empty() ? "database" : "pool." + pool;
  const std::string url = call.setting(key);
  if (url.empty())
    throw Fault(fmt::format("service.{}.{} is not set", call.step.name, config::excerpt(key)));
  const Duration timeout =
      call.step.timeout > Duration::zero() ? call.step.timeout : default_timeout;
  static std::mutex mutex;
  static std::map<std::pair<std::string, Duration>, std::shared_ptr<db::Database>> databases;
  const std::lock_guard lock(mutex);
  std::shared_ptr<db::Database>& database = databases[{url, timeout}];
  if (!database) {
    database = std::make_shared<db::Database>(
        db::ConnectOptions{url, timeout, false, true, true, most_connections});
  }
  return database;
}

std::string type_of(const Call& call, int number) {
  return config::lower(call.text(fmt::format("paramtype{}", number)));
}

/// Throws `Fault` if its type says so, and its value is no number.
bool is_decimal(const Call& call, int number) {
  const std::string type = type_of(call, number);
  if (type != "double" && type != "float" && type != "bigdecimal" && type != "long") return false;
  return call.number(fmt::format("param{}", number), -1e30, 1e30).has_value();
}

std::vector<db::Value> values_of(const Call& call, std::vector<std::string>& texts, int count) {
  std::vector<db::Value> values;
  texts.reserve(static_cast<std::size_t>(count));
  for (int number = 1; number <= count; ++number) {
    const std::optional<std::string> given = call.exact(fmt::format("param{}", number));
    if (!given)
      throw Fault(fmt::format("the SQL has {} marks, and param{} is missing", count, number));
    const std::string type = type_of(call, number);
    if (type.find("document") != type.npos || type.find("stream") != type.npos)
      throw Fault(
          fmt::format("paramtype{} is {}, which is not supported", number, config::excerpt(type)));
    const std::string& text = texts.emplace_back(*given);
    const std::string_view digits = config::trim(text);
    std::int64_t whole = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), whole);
    const bool is_whole = type == "integer" || type == "long";
    if (is_whole && (error != std::errc() || end != digits.data() + digits.size()))
      throw Fault(fmt::format("param{} is no whole number", number));
    // ODBC binds whole numbers in 32 bits.
    const bool fits = is_whole && std::in_range<std::int32_t>(whole);
    values.push_back(fits ? db::Value(whole) : db::Value(db::Untyped{text}));
  }
  return values;
}

/// Writes the rows as XML, one at a time, so that a large result needs no tree.
class ResultWriter {
 public:
  ResultWriter(const Call& call, const std::string& statement)
      : statement_(statement),
        root_(call.text("result_name", "result")),
        row_(call.text("row_name", "row")) {
    if (!xml::is_name(root_) || !xml::is_name(row_))
      throw Fault("result_name and row_name must be XML names");
  }

  void clear() { rows_.clear(); }

  void add(const db::Row& row) {
    const xml::Tree tree(row_);
    for (int column = 0; column < row.columns(); ++column) {
      if (std::cmp_equal(names_.size(), column))
        names_.push_back(column_name(row.name(column), statement_));
      tree.root().add(names_[static_cast<std::size_t>(column)], row.bytes(column));
    }
    rows_ += tree.root().written() + "\n";
    if (rows_.size() > max_result_bytes)
      throw Fault(fmt::format("the result is over {} MiB", max_result_bytes >> 20));
  }

  void add_count(std::int64_t count) {
    rows_ += fmt::format("<{0}><Rows_Affected>{1}</Rows_Affected></{0}>\n", row_, count);
  }

  bool empty() const { return rows_.empty(); }
  Bytes finish() const {
    return Bytes(fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{0}>\n{1}</{0}>\n",
                             root_, rows_));
  }

 private:
  const std::string& statement_;
  const std::string root_;
  const std::string row_;
  std::vector<std::string> names_;
  std::string rows_;
};

}  // namespace

void sql(Call& call) {
  const std::string kind =
      call.choice("query_type", {"select", "action", "insert", "update", "delete", "procedure"});
  const std::shared_ptr<db::Database> database = database_of(call);
  const SqlText statement = sql_text(call.pieces("sql"), database->dialect(),
                                     std::bind_front(is_decimal, std::cref(call)));
  std::vector<std::string> texts;
  const std::vector<db::Value> values = values_of(call, texts, statement.marks);
  ResultWriter result(call, statement.text);
  bool commits = false;
  try {
    const auto run = [&](db::Connection& connection) {
      commits = false;
      result.clear();
      connection.query(statement.text, values, [&](const db::Row& row) { result.add(row); });
      if (kind != "select" && result.empty()) result.add_count(connection.changed_rows());
      commits = !statement.only_reads;
    };
    statement.only_reads ? database->read(run) : database->write(run);
  } catch (const store::Unreachable& error) {
    if (commits) throw Fault("it is not known whether the database has committed", error.what());
    if (Clock::now() - call.began >= database->timeout())
      throw PassingFault("timed out", error.what());
    return call.postpone(error.what());
  } catch (const db::Refused& error) {
    throw Fault(error.what());
  }
  call.reply_document({"", "text/xml", result.finish()});
}

}  // namespace covey::process::services
