#pragma once

#include <string>

#include "runtime/cron.h"
#include "scheduler/intake/records.h"
#include "store/pauses.h"

// What becomes of a schedule's ticks. Nothing here has a clock or a store.
namespace covey::intake {

/// A tick that is decided later than this is missed.
inline constexpr store::WallTime most_lateness = 60'000;
/// With `Missed::all`, at most this many ticks are made up: the latest.
inline constexpr std::size_t most_owed = 1000;

runtime::SystemTime system_time(store::WallTime time);
/// Returns zero for the two values that mean "never".
store::WallTime wall_time_of(runtime::SystemTime time);

/// The ticks that have come.
struct DueTicks {
  std::vector<store::WallTime> wanted;  ///< Those that the rule for missed ticks would start.
  std::int64_t missed = 0;              ///< How many others there are.
  store::WallTime now = 0;
  store::WallTime next = 0;
};

/// Finds the ticks from `first`, which is one or is zero for none, until `now`.
DueTicks due_ticks(const ScheduleRule& rule, store::WallTime first, store::WallTime now);

/// Makes each tick owed or skipped. `previous_runs` tells whether `state.last_instance` is active.
void decide(ScheduleState& state, const ScheduleRule& rule, DueTicks due,
            const store::PausedTimes& pauses, bool previous_runs);

/// The instance for a tick. Its key is the same on every node.
store::Submission submission_for(const std::string& id, const ScheduleRule& rule,
                                 store::WallTime tick);

}  // namespace covey::intake
