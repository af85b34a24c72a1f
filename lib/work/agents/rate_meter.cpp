#include "agents/rate_meter.h"

#include <algorithm>
#include <utility>

namespace covey::agents {

void RateMeter::observe(const PassRecord& record, TimePoint now) {
  const Reading reading{now, record.id, record.posted - record.pending, record.posted_before};
  const std::optional<Reading> before = std::exchange(last_, reading);
  while (!ended_.empty() && ended_.front().first + span <= now) ended_.pop_front();
  // After a gap, nobody knows when the jobs ended.
  if (!before || now - before->time > span) return;
  const std::int64_t dropped = before->pass == reading.pass ? reading.dropped - before->dropped : 0;
  const std::int64_t count = reading.ended - before->ended - dropped;
  if (count != 0) ended_.emplace_back(now, count);
}

double RateMeter::rate(TimePoint now) const {
  std::int64_t count = 0;
  for (const auto& [time, more] : ended_) count += time + span > now ? more : 0;
  return static_cast<double>(std::max<std::int64_t>(count, 0)) /
         std::chrono::duration<double>(span).count();
}

}  // namespace covey::agents
