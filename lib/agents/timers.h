#pragma once

#include <optional>

#include "agents/cron.h"
#include "agents/settings.h"
#include "agents/state.h"

namespace covey::agents {

/// An agent's interval and cron triggers, which only the lock holder runs. What has fired is kept
/// in `Progress`, so that neither a new holder nor a wall clock that goes back fires it again.
class Timers {
 public:
  Timers(const AgentSettings& settings, Progress& progress, TimePoint now, WallTime wall);

  /// Sets `due` if a time has come. Any number of missed times count as one.
  void tick(Progress& progress, TimePoint now, WallTime wall);

 private:
  void plan(Progress& progress) const;

  Duration interval_;
  TimePoint next_interval_;
  std::optional<Cron> cron_;
  WallTime next_cron_ = WallTime::max();
};

}  // namespace covey::agents
