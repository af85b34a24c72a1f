#include "agents/timers.h"

#include <algorithm>

namespace covey::agents {

Timers::Timers(const AgentSettings& settings, Progress& progress, TimePoint now, WallTime wall)
    : interval_(settings.trigger_interval) {
  if (interval_ == Duration::zero()) {
    progress.interval_fired = {};
  } else if (progress.interval_fired == WallTime()) {
    progress.interval_fired = wall;
  }
  next_interval_ =
      now + interval_ - std::clamp<Duration>(wall - progress.interval_fired, {}, interval_);
  if (settings.trigger_cron.empty()) {
    progress.cron_fired = {};
  } else {
    if (progress.cron_fired == WallTime()) progress.cron_fired = wall;
    cron_.emplace(settings.trigger_cron, load_zone(settings.time_zone));
    next_cron_ = cron_->next(progress.cron_fired);
  }
  plan(progress);
}

void Timers::tick(Progress& progress, TimePoint now, WallTime wall) {
  if (interval_ > Duration::zero() && now >= next_interval_) {
    next_interval_ += interval_ * ((now - next_interval_) / interval_ + 1);
    progress.interval_fired = wall;
    progress.due = true;
  }
  if (wall >= next_cron_) {
    next_cron_ = cron_->next(wall);
    progress.cron_fired = wall;
    progress.due = true;
  }
  plan(progress);
}

void Timers::plan(Progress& progress) const {
  WallTime next = next_cron_;
  if (interval_ > Duration::zero()) next = std::min(next, progress.interval_fired + interval_);
  progress.next_trigger = next == WallTime::max() ? WallTime() : next;
}

}  // namespace covey::agents
