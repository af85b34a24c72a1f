#pragma once

#include <atomic>
#include <bitset>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "covey/scheduling.h"
#include "process/library.h"
#include "process/position.h"
#include "runtime/host.h"

namespace covey::process {

class CollectedFiles;

/// Why this node could not begin a step, through no fault of the instance.
struct Obstacle {
  std::string cause;
  std::string missing_program;  ///< Empty if the node is short of descriptors, memory or processes.
  Duration pause{};             ///< The least time to wait before that program is tried again.
};

/// By a step's name: the names of its limits, as in `store::Change::limits`.
using StepLimits = std::map<std::string, std::string, std::less<>>;
/// `limits` may be null.
std::string limits_of(const StepLimits* limits, const StepDefinition& step);

/// A task is one instance's work between two commits. It is one step, or several if the process has
/// `persistence = ends` or parallel branches.
struct Task {
  // Nothing changes what these point to while a worker has the task, except `cancelled`.
  const store::Instance* row = nullptr;
  const ProcessDefinition* process = nullptr;  ///< The row's own version.
  const std::atomic<bool>* cancelled = nullptr;
  std::shared_ptr<const Library> library;  ///< Null for a list of steps.
  Bytes document;
  std::vector<Bytes> attachments;
  int steps_allowed = 1;
  Duration time_allowed{};
  /// The wall time when the host's clock showed `prepared`.
  store::WallTime wall_time = 0;
  TimePoint prepared;
  /// Whether all nodes see the same messages and locks: the store is shared, or there is one node.
  bool one_store = true;
  std::bitset<queue_count + 1> full_queues;  ///< On this node, by their numbers.
  CollectedFiles* collected = nullptr;       ///< Set only if no store will keep the result.
  /// A step that has limits runs only as a task's first, and if `row` has been admitted to them.
  std::shared_ptr<const StepLimits> limits;

  // Results.
  /// Leaves the instance completed, halted, asleep, or waiting: for its next step, for a retry, for
  /// its on-fault step, or for a node that can begin it.
  store::Change change;
  int steps_done = 0;
  bool failed = false;
  std::optional<Obstacle> obstacle;
  const StepDefinition* next = nullptr;  ///< Null unless the instance could go on at once.
  Duration took{};
};

/// Runs the task on the calling thread, and sets its results.
void perform(Task& task, const std::string& node, const runtime::WorkerHost& host);

/// The tasks that one worker thread runs before it is free again. Instances whose steps take
/// microseconds share a group, and so share their commits too.
class TaskGroup {
 public:
  TaskGroup(std::string node, const runtime::WorkerHost& host, std::vector<Task> tasks)
      : node_(std::move(node)), host_(host), tasks_(std::move(tasks)) {}

  /// The worker thread calls this to run the tasks.
  void run();

  /// The event loop calls this to get the tasks that have finished since its last call.
  std::span<Task> collect();
  /// The event loop calls this to take back the tasks that have not begun, which then never run.
  std::span<Task> recall();

 private:
  const std::string node_;
  const runtime::WorkerHost& host_;
  std::vector<Task> tasks_;
  std::atomic<std::size_t> begun_{0};
  std::atomic<std::size_t> finished_{0};
  std::size_t collected_ = 0;
};

}  // namespace covey::process
