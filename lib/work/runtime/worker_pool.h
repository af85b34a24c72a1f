#pragma once

#include <memory>

#include "runtime/host.h"

namespace covey::runtime {

/// These threads run all of a node's work that may block: steps, jobs and calls to the
/// store. The pool starts another thread whenever all are busy, so callers must limit how
/// much they post. Thread-safe.
class WorkerPool {
 public:
  /// Creates `sequences` sequences for `post_in_sequence`, numbered from zero.
  explicit WorkerPool(int sequences);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  /// The task must not throw. Neither method does anything after `stop`.
  void post(Action task, AtStop at_stop = AtStop::wait);
  /// The task begins once the earlier ones of its sequence have ended.
  void post_in_sequence(int sequence, Action task);
  /// Runs the actions on this thread and on others, and returns once all have ended.
  void run_together(const std::vector<Action>& actions) const;
  /// Drops the tasks that have not begun, and waits for the others. It waits at most two seconds
  /// for tasks that may be abandoned. Do not call it from two threads at once.
  void stop();

 private:
  class State;
  const std::shared_ptr<State> state_;  ///< Shared with the threads, one of which may be abandoned.
  /// Sequences have threads of their own. At the system's limit on threads, a lease's renewal then
  /// does not wait for a step.
  std::shared_ptr<State> sequences_;
};

}  // namespace covey::runtime
