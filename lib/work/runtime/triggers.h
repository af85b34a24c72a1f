#pragma once

#include <optional>
#include <string>

#include "covey/clock.h"
#include "runtime/cron.h"

namespace covey::runtime {

struct TriggerTimes {
  Duration interval{};  ///< Zero for none.
  std::string cron;     ///< Empty for none.
  std::string zone;
};

/// What has fired and what is due next. It is stored, so that the next node to run the triggers
/// neither repeats nor misses a time. The default value of a `SystemTime` means "never".
struct TriggerRecord {
  bool due = false;  ///< A trigger has fired, and its work has not begun.
  SystemTime interval_fired;
  SystemTime cron_fired;
  SystemTime next_trigger;

  bool operator==(const TriggerRecord&) const = default;
};

/// The interval and cron triggers of an agent or a schedule, on a wall clock that may be set.
class Triggers {
 public:
  /// Throws `ConfigError` for a faulty expression or an unknown zone.
  Triggers(const TriggerTimes& times, TriggerRecord& record, TimePoint now, SystemTime wall);

  /// Sets `record.due` if a trigger's time has come. Any number of missed times count as one.
  void tick(TriggerRecord& record, TimePoint now, SystemTime wall);

 private:
  /// A cron time that the wall clock has jumped over.
  struct Skipped {
    SystemTime time;
    TimePoint fires;  ///< Unless the clock is set back before then.
  };

  void follow_jump(TriggerRecord& record, Duration jump, TimePoint now, SystemTime wall);
  SystemTime first_cron_time(const TriggerRecord& record, SystemTime wall) const;
  void plan(TriggerRecord& record) const;

  Duration interval_;
  TimePoint next_interval_;
  std::optional<Cron> cron_;
  SystemTime next_cron_ = SystemTime::max();
  std::optional<Skipped> skipped_;
  // The two clocks at the last tick.
  TimePoint last_now_;
  SystemTime last_wall_;
};

}  // namespace covey::runtime
