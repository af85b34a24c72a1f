#pragma once

#include <optional>

#include "agents/settings.h"
#include "agents/state.h"
#include "runtime/cron.h"

namespace covey::agents {

/// An agent's interval and cron triggers, which only the lock holder runs. `PassRecord` keeps what
/// has fired and what is due next, so that the next lock holder neither repeats nor misses a time.
class Triggers {
 public:
  Triggers(const AgentSettings& settings, PassRecord& record, TimePoint now, SystemTime wall);

  /// Sets `record.due` if a trigger's time has come. Any number of missed times count as one.
  void tick(PassRecord& record, TimePoint now, SystemTime wall);

 private:
  /// A cron time that the wall clock has jumped over.
  struct Skipped {
    SystemTime time;
    TimePoint fires;  ///< Unless the clock is set back before then.
  };

  void follow_jump(PassRecord& record, Duration jump, TimePoint now, SystemTime wall);
  SystemTime first_cron_time(const PassRecord& record, SystemTime wall) const;
  void plan(PassRecord& record) const;

  Duration interval_;
  TimePoint next_interval_;
  std::optional<runtime::Cron> cron_;
  SystemTime next_cron_ = SystemTime::max();
  std::optional<Skipped> skipped_;
  // The two clocks at the last tick.
  TimePoint last_now_;
  SystemTime last_wall_;
};

}  // namespace covey::agents
