#pragma once

#include <optional>

#include "agents/settings.h"
#include "agents/state.h"
#include "runtime/cron.h"

namespace covey::agents {

/// An agent's interval and cron triggers, which only the lock holder runs. What has fired is kept
/// in `PassRecord`, so that neither a new holder nor a wall clock that goes back fires it again.
class Triggers {
 public:
  Triggers(const AgentSettings& settings, PassRecord& record, TimePoint now, SystemTime wall);

  /// Sets `record.due` if a trigger's time has come. Any number of missed times count as one.
  void tick(PassRecord& record, TimePoint now, SystemTime wall);

 private:
  void plan(PassRecord& record) const;

  Duration interval_;
  TimePoint next_interval_;
  std::optional<runtime::Cron> cron_;
  SystemTime next_cron_ = SystemTime::max();
};

}  // namespace covey::agents
