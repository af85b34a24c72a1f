#pragma once

#include <cstddef>
#include <span>

#include "covey/clock.h"

namespace covey {

inline constexpr int queue_count = 9;

/// One of a node's nine queues, as a policy sees it.
struct QueueState {
  int number = 0;  ///< From 1 to 9.
  /// It has work waiting, and `MaxPoolSize` and the other queues' `MinPoolSize` allow it a thread.
  bool eligible = false;
  std::size_t waiting = 0;
  int running = 0;         ///< Threads that it holds.
  int allocation = 0;      ///< `ResourceAllocation`.
  Duration max_wait{};     ///< `MaxWaitTime`.
  Duration oldest{};       ///< How long its first instance has waited.
  Duration unserved{};     ///< How long it has had work waiting without being given a thread.
  Duration average_run{};  ///< How long an instance keeps a thread. Zero until measured.
};

/// Shares a node's threads among its queues. It is called on the scheduler's thread only, so it
/// needs no lock and must not block.
class SchedulingPolicy {
 public:
  virtual ~SchedulingPolicy() = default;

  /// Returns the number of the eligible queue that gets a free thread; there is at least one. Any
  /// other answer, or an exception, leaves the thread idle until the scheduler asks again.
  virtual int next_queue(std::span<const QueueState> queues, int max_threads) = 0;
};

}  // namespace covey
