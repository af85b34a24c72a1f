#include "runtime/cron.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/error.h"

namespace covey::runtime {

cctz::time_zone load_zone(const std::string& name) {
  cctz::time_zone zone;
  if (cctz::load_time_zone(name, &zone)) return zone;
  throw ConfigError(fmt::format("'{}' is no time zone; write a name such as Europe/London",
                                config::excerpt(name)));
}

SystemTime Cron::next(SystemTime after) const {
  const auto now = std::chrono::floor<std::chrono::seconds>(after);
  const bool hourly = expression_.runs_every_hour();
  auto found = SystemTime::max();
  for (auto time = expression_.first_from(cctz::convert(now, zone_) + 1); time;
       time = expression_.first_from(*time + 1)) {
    const auto when = zone_.lookup(*time);
    const bool skipped = when.kind == cctz::time_zone::civil_lookup::SKIPPED;
    if (skipped && hourly) continue;
    const auto first = skipped ? when.trans : when.pre;
    if (first > now || (hourly && when.post > now)) {
      found = first > now ? first : when.post;
      break;
    }
  }
  cctz::time_zone::civil_transition change;
  if (hourly && zone_.next_transition(now, &change) && change.to < change.from) {
    const auto again = expression_.first_from(change.to);
    if (again) found = std::min<SystemTime>(found, zone_.lookup(*again).post);
  }
  return found;
}

}  // namespace covey::runtime
