#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "covey/error.h"
#include "scheduler/job.h"
#include "scheduler/messages.h"

namespace covey::scheduler {

/// A step's failure, with more to keep in the history than one line.
class StepFailure : public Error {
 public:
  StepFailure(const std::string& what, std::string more) : Error(what), detail(std::move(more)) {}

  std::string detail;
};

/// One job's work between two commits: a step, or several if its process saves only at the ends.
struct Task {
  Job* job = nullptr;  ///< Nothing changes it while a worker has the task.
  Progress progress;
  int step = 0;
  Bytes document;
  int steps_allowed = 1;
  Duration time_allowed{};
  std::size_t document_limit = store::max_document_bytes;

  // Results. `step` and `document` have moved on past the steps that succeeded.
  int steps_done = 0;
  std::optional<std::string> failure;
  std::vector<store::Event> events;
  Duration took{};
};

/// What one worker thread does before it is free again. Processes that take microseconds share a
/// turn, so that they share their commits too. The loop may take back those that have not begun.
class Turn {
 public:
  Turn(std::string node, std::vector<Task> tasks)
      : node_(std::move(node)), tasks_(std::move(tasks)) {}

  /// For the worker.
  void run();

  /// For the loop: the tasks that have finished since it last asked.
  std::span<Task> collect();
  /// For the loop: the tasks that have not begun, and now never will.
  std::span<Task> recall();
  /// For the simulation, which is both.
  std::span<Task> tasks() { return tasks_; }

 private:
  void perform(Task& task) const;
  bool perform_step(Task& task, const StepDefinition& step, int attempt) const;

  const std::string node_;
  std::vector<Task> tasks_;
  std::atomic<std::size_t> begun_{0};
  std::atomic<std::size_t> finished_{0};
  std::size_t collected_ = 0;
};

}  // namespace covey::scheduler
