#pragma once

#include <cstdint>
#include <string>

#include "bench/child_process.h"

namespace covey::tool {

/// The nodes of the scheduler's benchmark, each in a process of its own. All work is submitted to
/// the first. The calling process must have no other thread.
class SchedulerCluster {
 public:
  static constexpr int threads_per_node = 4;

  /// Returns once every node sees all the others.
  SchedulerCluster(const std::string& store, int size);

  /// Submits one-step instances, 1,000 to a call. The step waits for `step_ms`, or does nothing.
  void submit_batches(std::int64_t count, std::int64_t step_ms = 0);
  /// Submits instances of three no-op steps, one to a call. Each submitter is a thread that waits
  /// for its receipt before it submits again.
  void submit_singly(std::int64_t count, std::int64_t submitters);
  void pause(bool paused);
  /// Waits until every submitted instance has completed, and that has been committed.
  void finish();
  /// Stops the nodes, so that they leave no lease in the store for the next cluster to revoke.
  void stop();

 private:
  ChildProcesses nodes_;
  std::int64_t submitted_ = 0;
  std::chrono::milliseconds step_{};
};

}  // namespace covey::tool
