#pragma once

#include <cstdint>
#include <string>

namespace covey::tool {

/// Reads the date and time that `option` gives, as milliseconds since 1970. It is local time unless
/// it ends with an offset. Throws `ConfigError` for one that a change of the clocks skips or
/// repeats.
std::int64_t option_time(const std::string& option, const std::string& text);

}  // namespace covey::tool
