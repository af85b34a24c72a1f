#pragma once

#include <libpq-fe.h>

#include <deque>
#include <string>
#include <vector>

#include "store/sql/connection.h"

namespace covey::store::sql {

/// A statement's parameters as libpq takes them. It borrows the values' bytes.
class PostgresParameters {
 public:
  /// The values are followed by one array for each column of the tables.
  explicit PostgresParameters(std::span<const Value> values = {},
                              std::span<const Table> tables = {});

  int count() const { return static_cast<int>(types.size()); }

  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> lengths;
  std::vector<int> formats;

 private:
  void add_columns(const Table& table);
  void add(Oid type, std::string_view bytes);
  std::string_view keep(std::string bytes) { return owned_.emplace_back(std::move(bytes)); }

  std::deque<std::string> owned_;
};

class PostgresRow final : public Row {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  int columns() const override { return PQnfields(result_); }
  bool null(int column) const override { return PQgetisnull(result_, row_, column) != 0; }
  std::string_view name(int column) const override { return PQfname(result_, column); }
  std::int64_t integer(int column) const override;
  std::string_view bytes(int column) const override;

 private:
  const PGresult* result_;
  int row_;
};

}  // namespace covey::store::sql
