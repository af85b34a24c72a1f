#include "agents/passes/triggers.h"

#include <algorithm>

namespace covey::agents {

Triggers::Triggers(const AgentSettings& settings, PassRecord& record, TimePoint now,
                   SystemTime wall)
    : interval_(settings.trigger_interval) {
  if (interval_ == Duration::zero()) {
    record.interval_fired = {};
  } else if (record.interval_fired == SystemTime()) {
    record.interval_fired = wall;
  }
  next_interval_ =
      now + interval_ - std::clamp<Duration>(wall - record.interval_fired, {}, interval_);
  if (settings.trigger_cron.empty()) {
    record.cron_fired = {};
  } else {
    if (record.cron_fired == SystemTime()) record.cron_fired = wall;
    cron_.emplace(settings.trigger_cron, runtime::load_zone(settings.time_zone));
    next_cron_ = cron_->next(record.cron_fired);
  }
  plan(record);
}

void Triggers::tick(PassRecord& record, TimePoint now, SystemTime wall) {
  if (interval_ > Duration::zero() && now >= next_interval_) {
    next_interval_ += interval_ * ((now - next_interval_) / interval_ + 1);
    record.interval_fired = wall;
    record.due = true;
  }
  if (wall >= next_cron_) {
    next_cron_ = cron_->next(wall);
    record.cron_fired = wall;
    record.due = true;
  }
  plan(record);
}

void Triggers::plan(PassRecord& record) const {
  SystemTime next = next_cron_;
  if (interval_ > Duration::zero()) next = std::min(next, record.interval_fired + interval_);
  record.next_trigger = next == SystemTime::max() ? SystemTime() : next;
}

}  // namespace covey::agents
