#pragma once

#include <memory>

#include "runtime/host.h"

namespace covey::runtime {

/// A node's threads for all that may block: steps, jobs and calls to the store. It starts another
/// thread whenever all are busy, so those who post limit how much they have under way. Thread-safe.
class WorkerPool {
 public:
  /// So many sequences are numbered from zero.
  explicit WorkerPool(int sequences);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  /// The task must not throw. Neither method does anything after `stop`.
  void post(Action task, AtStop at_stop = AtStop::wait);
  /// The task begins once the earlier ones of its sequence have ended.
  void post_in_sequence(int sequence, Action task);
  /// Drops the tasks that have not begun, and waits for the others; for those that may be
  /// abandoned, two seconds at most. Not from two threads at once.
  void stop();

 private:
  class State;
  const std::shared_ptr<State> state_;  ///< Shared with the threads, one of which may be abandoned.
};

}  // namespace covey::runtime
