#include "scheduler/outcome.h"

#include <algorithm>

namespace covey::scheduler {
namespace {

constexpr std::chrono::milliseconds longest_retry_delay = std::chrono::minutes(10);

/// Doubles with each failure.
std::chrono::milliseconds retry_delay(const StepDefinition& step, int failures) {
  const auto first = std::chrono::ceil<std::chrono::milliseconds>(step.retry_delay);
  const auto doubled = first * (std::int64_t{1} << std::min(failures - 1, 20));
  return std::min(doubled, std::max(first, longest_retry_delay));
}

/// The instance stays at the failed step with that step's input, so that `resume` runs it again.
void halt(store::Instance& row, Progress& progress) {
  row.state = store::State::halted;
  row.attempts = 0;
  progress = {};
}

void record_failure(const Task& task, store::Instance& row, Progress& progress,
                    store::WallTime now) {
  const StepDefinition& failed = task.job->process->steps[task.step];
  const StepDefinition& ran = progress.in_fault ? *failed.on_fault : failed;
  if (!progress.in_fault) row.error = *task.failure;
  if (++progress.failures <= ran.retries) {
    row.not_before = now + retry_delay(ran, progress.failures).count();
  } else if (progress.in_fault) {
    row.error += "; then on-fault " + *task.failure;
    halt(row, progress);
  } else if (failed.on_fault) {
    progress = {.failures = 0, .in_fault = true};
  } else {
    halt(row, progress);
  }
}

}  // namespace

store::Change conclude(Task& task, store::WallTime now) {
  const Job& job = *task.job;
  store::Change change{job.row, std::nullopt, std::move(task.events)};
  store::Instance& row = change.instance;
  Progress progress = task.progress;
  row.state = store::State::waiting;
  row.not_before = 0;
  --row.attempts;

  if (task.steps_done > 0) {
    row.step = task.step;
    row.error.clear();
    progress = {};
    // A restart runs the earlier steps again, so their success says nothing of the one that killed.
    if (row.recovery != store::Recovery::restart) row.attempts = 0;
    const bool same = task.document.data() == job.document->data() &&
                      task.document.size() == job.document->size();
    if (!same) change.document = task.document;
  }
  if (task.failure) {
    record_failure(task, row, progress, now);
  } else if (progress.in_fault) {
    halt(row, progress);
  } else if (!job.process->has(row.step)) {
    row.state = store::State::completed;
  }
  row.context = progress.failures == 0 && !progress.in_fault ? std::string() : encode(progress);
  return change;
}

}  // namespace covey::scheduler
