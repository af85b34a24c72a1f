#include "client/times.h"

#include <cctz/time_zone.h>
#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/error.h"

namespace covey::tool {

std::int64_t option_time(const std::string& option, const std::string& text) {
  std::string plain(config::trim(text));
  std::ranges::replace(plain, 'T', ' ');
  cctz::time_point<std::chrono::milliseconds> time;
  const auto reads_as = [&](const std::string& format) {
    // Without the length of the year checked, 31-12-26 would be read as a date in the year 31.
    return plain.find('-') == 4 && cctz::parse(format, plain, cctz::utc_time_zone(), &time);
  };
  for (const std::string format : {"%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    if (!format.ends_with('d') && reads_as(format + "%Ez")) return time.time_since_epoch().count();
    if (!reads_as(format)) continue;
    const auto local = cctz::local_time_zone().lookup(cctz::convert(time, cctz::utc_time_zone()));
    if (local.kind == cctz::time_zone::civil_lookup::UNIQUE)
      return local.pre.time_since_epoch().count() * 1000;
    throw ConfigError(
        fmt::format("{}: the clocks change at {}; add an offset, such as +01:00", option, plain));
  }
  throw ConfigError(fmt::format(
      "{} is a time such as 2030-01-31, '2030-01-31 08:00' or 2030-01-31T08:00Z, not '{}'", option,
      config::excerpt(text)));
}

}  // namespace covey::tool
