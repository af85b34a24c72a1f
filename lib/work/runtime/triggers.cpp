#include "runtime/triggers.h"

#include <algorithm>
#include <utility>

namespace covey::runtime {
namespace {

using namespace std::chrono_literals;

/// The wall clock has been set if it gains or loses this much on the monotonic clock in one tick.
constexpr Duration least_jump = 1s;
/// The clocks of two nodes may differ by this much, and neither is taken to be wrong.
constexpr Duration clock_tolerance = 1min;
/// A clock that goes back by more than this was wrong before, so what it fired does not count.
constexpr Duration longest_repeat = 3h;

}  // namespace

Triggers::Triggers(const TriggerTimes& times, TriggerRecord& record, TimePoint now, SystemTime wall)
    : interval_(times.interval), last_now_(now), last_wall_(wall) {
  if (interval_ == Duration::zero()) {
    record.interval_fired = {};
  } else if (record.interval_fired == SystemTime() || record.interval_fired > wall) {
    record.interval_fired = wall;
  }
  next_interval_ = now + interval_ - std::min<Duration>(wall - record.interval_fired, interval_);
  if (!times.cron.empty()) {
    cron_.emplace(times.cron, load_zone(times.zone));
    next_cron_ = first_cron_time(record, wall);
    // The time that the last node waited for is still due if this expression names it too.
    const SystemTime planned = record.next_trigger;
    if (planned != SystemTime() && planned <= wall && cron_->next(planned - 1s) == planned)
      next_cron_ = planned;
  }
  plan(record);
}

/// Returns the first time after `wall`. If the clock is behind the last firing, that is left out,
/// unless the clock is so far behind that it must have been corrected.
SystemTime Triggers::first_cron_time(const TriggerRecord& record, SystemTime wall) const {
  const SystemTime first = cron_->next(wall);
  if (first > record.cron_fired) return first;
  const Duration behind = record.cron_fired - wall;
  const bool repeats_one = behind <= longest_repeat && cron_->next(first) > record.cron_fired;
  return behind <= clock_tolerance || repeats_one ? cron_->next(record.cron_fired) : first;
}

void Triggers::tick(TriggerRecord& record, TimePoint now, SystemTime wall) {
  const Duration jump =
      (wall - std::exchange(last_wall_, wall)) - (now - std::exchange(last_now_, now));
  if (std::chrono::abs(jump) >= least_jump) follow_jump(record, jump, now, wall);
  if (interval_ > Duration::zero() && now >= next_interval_) {
    next_interval_ += interval_ * ((now - next_interval_) / interval_ + 1);
    record.interval_fired = wall;
    record.due = true;
  }
  if (wall >= next_cron_ || (skipped_ && now >= skipped_->fires)) {
    next_cron_ = cron_->next(wall);
    skipped_.reset();
    record.cron_fired = wall;
    record.due = true;
  }
  plan(record);
}

/// A clock that jumps ahead may be wrong, or the machine may have been suspended. So a time that it
/// passes fires only once the clock has stayed there.
void Triggers::follow_jump(TriggerRecord& record, Duration jump, TimePoint now, SystemTime wall) {
  if (interval_ > Duration::zero()) record.interval_fired += jump;
  if (!cron_) return;
  if (jump < Duration::zero()) {
    next_cron_ = std::min(next_cron_, first_cron_time(record, wall));
    if (skipped_) next_cron_ = std::min(next_cron_, skipped_->time);
    skipped_.reset();
  } else if (jump > clock_tolerance && wall >= next_cron_) {
    if (!skipped_) skipped_ = Skipped{next_cron_, now + clock_tolerance};
    next_cron_ = cron_->next(wall);
  }
}

void Triggers::plan(TriggerRecord& record) const {
  SystemTime next = skipped_ ? skipped_->time : next_cron_;
  if (interval_ > Duration::zero()) next = std::min(next, record.interval_fired + interval_);
  record.next_trigger = next == SystemTime::max() ? SystemTime() : next;
}

}  // namespace covey::runtime
