#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

// These format the output that people read.
namespace covey::tool {

using TableRow = std::vector<std::string>;

/// Aligns the cells in columns, with the first row as headings. Each cell is passed through
/// `printable`.
std::string format_table(const std::vector<TableRow>& rows);
/// Adds the text as one more cell of the last row. Each further line gets a row of its own, in the
/// same column.
void add_lines(std::vector<TableRow>& rows, std::string_view text);
/// Returns the text as one line without control characters, which a terminal would obey.
std::string printable(std::string_view text);
std::string format_bytes(std::int64_t bytes);
std::string format_seconds(double seconds);
/// Formats milliseconds since 1970 as local time.
std::string format_time(std::int64_t milliseconds);
/// Prints the value on one line of standard output, and flushes it.
void print_json(const nlohmann::json& value);

}  // namespace covey::tool
