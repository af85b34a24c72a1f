#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

// Output for people.
namespace covey::tool {

using TableRow = std::vector<std::string>;

/// Aligned columns under the first row. Cells are made printable.
std::string format_table(const std::vector<TableRow>& rows);
/// One line that cannot drive a terminal.
std::string printable(std::string_view text);
std::string format_bytes(std::int64_t bytes);
std::string format_seconds(double seconds);
/// Local time, from milliseconds since 1970.
std::string format_time(std::int64_t milliseconds);
/// On one line of standard output, flushed.
void print_json(const nlohmann::json& value);

}  // namespace covey::tool
