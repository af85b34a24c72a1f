#pragma once

#include <cstdint>
#include <string>

// Times in the patterns of Java's SimpleDateFormat, which Sterling's processes use. A time is in
// milliseconds since 1970, and an empty zone is the host's. All throw `Fault`.
namespace covey::process {

std::string format_java_time(const std::string& pattern, std::int64_t time,
                             const std::string& zone);
std::int64_t parse_java_time(const std::string& pattern, const std::string& text,
                             const std::string& zone);
/// Keeps the time of day, also over a change of the clocks.
std::int64_t add_days(std::int64_t time, std::int64_t days, const std::string& zone);

}  // namespace covey::process
