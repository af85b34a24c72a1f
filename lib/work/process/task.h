#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "process/definition.h"
#include "process/position.h"
#include "runtime/host.h"

namespace covey::process {

/// Why this node could not begin a step, through no fault of the instance.
struct Obstacle {
  std::string cause;
  std::string missing_program;  ///< Empty if the node is short of descriptors, memory or processes.
  Duration pause{};             ///< The least time to wait before that program is tried again.
};

/// A task is one instance's work between two commits. It is one step, or several if the process has
/// `persistence = ends`.
struct Task {
  // Nothing changes what these point to while a worker has the task, except `cancelled`.
  const store::Instance* row = nullptr;
  const ProcessDefinition* process = nullptr;
  const std::atomic<bool>* cancelled = nullptr;
  Position position;
  Bytes input;
  int steps_allowed = 1;
  Duration time_allowed{};

  // Results. `step` and `document` have moved on past the steps that succeeded.
  int step = position.step;
  Bytes document = input;
  int steps_done = 0;
  std::optional<std::string> failure;
  bool failure_is_final = false;  ///< The step's `retries` do not apply.
  std::optional<Obstacle> obstacle;
  std::vector<store::Event> events;
  Duration took{};
};

/// The tasks that one worker thread runs before it is free again. Instances whose steps take
/// microseconds share a group, and so share their commits too.
class TaskGroup {
 public:
  TaskGroup(std::string node, const runtime::Host& host, std::vector<Task> tasks)
      : node_(std::move(node)), host_(host), tasks_(std::move(tasks)) {}

  /// The worker thread calls this to run the tasks.
  void run();

  /// The event loop calls this to get the tasks that have finished since its last call.
  std::span<Task> collect();
  /// The event loop calls this to take back the tasks that have not begun, which then never run.
  std::span<Task> recall();

 private:
  void perform(Task& task) const;
  bool perform_step(Task& task, const StepDefinition& step, int attempt) const;

  const std::string node_;
  const runtime::Host& host_;
  std::vector<Task> tasks_;
  std::atomic<std::size_t> begun_{0};
  std::atomic<std::size_t> finished_{0};
  std::size_t collected_ = 0;
};

}  // namespace covey::process
