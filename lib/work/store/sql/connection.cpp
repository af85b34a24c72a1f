#include "store/sql/connection.h"

#include <fmt/core.h>

namespace covey::store::sql {

Table::Table(std::string_view names) {
  columns.emplace_back();
  for (const char c : names) {
    if (c == ',') {
      columns.emplace_back();
    } else if (c != ' ') {
      columns.back() += c;
    }
  }
}

std::int64_t Connection::call(const std::string& function, std::span<const Value> /*values*/,
                              std::span<const Table> /*tables*/) {
  throw Refused("only PostgreSQL has the function " + function, false);
}

std::optional<std::int64_t> Connection::integer(const std::string& statement,
                                                std::initializer_list<Value> values) {
  std::optional<std::int64_t> result;
  run(statement, values, [&](const Row& row) { result = row.integer(0); });
  return result;
}

std::string Connection::among(std::string_view parameter) const {
  if (dialect() == Dialect::postgres) return fmt::format(" = ANY({})", parameter);
  return fmt::format(" IN (SELECT value FROM json_each({}))", parameter);
}

std::string Connection::locking(std::string_view clause) const {
  return dialect() == Dialect::postgres ? fmt::format(" {}", clause) : "";
}

}  // namespace covey::store::sql
