#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/triggers.h"
#include "scheduler/intake/records.h"
#include "scheduler/intake/starter.h"
#include "scheduler/intake/trouble.h"

namespace covey::intake {

/// Reads the clock that all nodes share. It is called on a worker.
using StoreClock = std::function<store::WallTime(store::Store&)>;

/// One schedule on one node, under the rule that is in force.
///
/// Nodes take no lock. Each runs the triggers, and the first to change the stored state decides
/// whether a tick is owed or skipped. An owed tick's instance has a key, so any node may store it.
class Schedule {
 public:
  Schedule(std::string id, ScheduleRule rule, StoreClock clock, Starter& starter,
           runtime::Host& host);

  /// Takes the stored state, unless it knows a newer one.
  void follow(ScheduleState state);
  /// Runs the triggers, and if `may_call` is set begins the next call to the store.
  void advance(bool may_call);
  /// Whether a call is under way. It must not be destroyed then.
  bool busy() const { return busy_; }

  const ScheduleRule& rule() const { return rule_; }
  const Trouble& trouble() const { return trouble_; }

 private:
  void adopt(ScheduleState state);
  void end_call(const std::string& error);
  void check_process();
  void check_clock();
  /// Plans the next tick, and decides on those that have come.
  void update();
  void start_owed();
  void drop_owed();

  const std::string id_;
  const ScheduleRule rule_;
  const StoreClock clock_;
  Starter& starter_;
  runtime::Host& host_;
  Trouble trouble_;
  Trouble skips_;  ///< Only for the log.

  ScheduleState state_;
  runtime::TriggerRecord record_;
  std::optional<runtime::Triggers> triggers_;  ///< Empty if this node cannot read the rule.
  store::WallTime first_due_ = 0;              ///< The earliest tick that has come, or zero.
  bool busy_ = false;
  TimePoint next_call_;
  TimePoint next_check_;
  TimePoint start_owed_at_;
};

}  // namespace covey::intake
