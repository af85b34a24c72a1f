#include "store/postgres/values.h"

#include <cstdlib>

namespace covey::store::sql {
namespace {

// These type ids are fixed in PostgreSQL's catalogue pg_type.
struct PostgresType {
  Oid single;
  Oid array;
};
constexpr PostgresType int8_type{20, 1016};
constexpr PostgresType text_type{25, 1009};
constexpr PostgresType bytea_type{17, 1001};

void append_big_endian(std::string& out, std::uint64_t number, int size) {
  for (int shift = 8 * (size - 1); shift >= 0; shift -= 8)
    out += static_cast<char>(number >> shift);
}

std::string array_header(PostgresType type, std::size_t size) {
  std::string out;
  // One dimension, no NULLs, the element type, the length, and the first index.
  for (const std::uint64_t field :
       std::initializer_list<std::uint64_t>{1, 0, type.single, size, 1}) {
    append_big_endian(out, field, 4);
  }
  return out;
}

PostgresType type_of(const Value& value) {
  if (std::holds_alternative<std::int64_t>(value)) return int8_type;
  return std::holds_alternative<Blob>(value) ? bytea_type : text_type;
}

std::string_view bytes_of(const Value& value) {
  const auto* blob = std::get_if<Blob>(&value);
  return blob ? blob->bytes : std::get<std::string_view>(value);
}

void append_element(std::string& array, const Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    append_big_endian(array, 8, 4);
    append_big_endian(array, *number, 8);
  } else {
    append_big_endian(array, bytes_of(value).size(), 4);
    array += bytes_of(value);
  }
}

}  // namespace

PostgresParameters::PostgresParameters(std::span<const Value> values,
                                       std::span<const Table> tables) {
  for (const Value& value : values) {
    if (const auto* number = std::get_if<std::int64_t>(&value)) {
      std::string bytes;
      append_big_endian(bytes, *number, 8);
      add(int8_type.single, keep(std::move(bytes)));
    } else if (const auto* list = std::get_if<Integers>(&value)) {
      std::string array = array_header(int8_type, list->size());
      for (const std::int64_t element : *list) append_element(array, element);
      add(int8_type.array, keep(std::move(array)));
    } else if (const auto* untyped = std::get_if<Untyped>(&value)) {
      add(0, keep(std::string(untyped->text)));
    } else {
      add(type_of(value).single, bytes_of(value));
    }
  }
  for (const Table& table : tables) add_columns(table);
}

void PostgresParameters::add_columns(const Table& table) {
  const std::size_t width = table.columns.size();
  for (std::size_t column = 0; column < width; ++column) {
    if (table.cells.empty()) {
      add(0, "{}");  // No cell shows the type, so the statement must.
      continue;
    }
    const PostgresType type = type_of(table.cells[column]);
    std::string array = array_header(type, table.rows());
    for (std::size_t at = column; at < table.cells.size(); at += width) {
      append_element(array, table.cells[at]);
    }
    add(type.array, keep(std::move(array)));
  }
}

void PostgresParameters::add(Oid type, std::string_view bytes) {
  types.push_back(type);
  data.push_back(bytes.empty() ? "" : bytes.data());
  lengths.push_back(static_cast<int>(bytes.size()));
  formats.push_back(type == 0 ? 0 : 1);
}

std::int64_t PostgresRow::integer(int column) const {
  const std::string_view raw = bytes(column);
  if (PQfformat(result_, column) == 0) {
    return std::strtoll(PQgetvalue(result_, row_, column), nullptr, 10);
  }
  std::uint64_t number = !raw.empty() && (raw.front() & 0x80) != 0 ? UINT64_MAX : 0;
  for (const char c : raw) number = number << 8 | static_cast<std::uint8_t>(c);
  return static_cast<std::int64_t>(number);
}

std::string_view PostgresRow::bytes(int column) const {
  return {PQgetvalue(result_, row_, column),
          static_cast<std::size_t>(PQgetlength(result_, row_, column))};
}

}  // namespace covey::store::sql
