#pragma once

#include "scheduler/queues/backlog_scanner.h"

namespace covey::scheduler {

/// Makes this node's sleeping instances wait again when their time comes. Until then they are only
/// in the store. The store itself wakes one that gets a signal.
class Waker {
 public:
  Waker(const Settings& settings, InstanceTable& table, BacklogScanner& backlog, Host& host)
      : settings_(settings), table_(table), backlog_(backlog), host_(host) {}

  void tick();
  /// In place of `tick`, for a node whose store ends with it. Only waiting instances are handed
  /// off.
  void wake_all();
  /// Whether `wake_all` may have more to do.
  bool may_have_sleepers() const { return busy_ > 0 || all_woken_at_ != table_.counters.slept; }

 private:
  void read(store::WallTime due_by);
  /// Returns how many it has begun to wake.
  std::size_t wake(const std::vector<store::Instance>& rows);

  const Settings& settings_;
  InstanceTable& table_;
  BacklogScanner& backlog_;
  Host& host_;
  TimePoint next_;
  std::size_t busy_ = 0;                       ///< The reads and commits that are under way.
  std::optional<std::uint64_t> all_woken_at_;  ///< How many had gone to sleep when none was left.
};

}  // namespace covey::scheduler
