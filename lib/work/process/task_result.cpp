#include "process/task_result.h"

#include <algorithm>

namespace covey::process {
namespace {

constexpr std::chrono::milliseconds longest_retry_delay = std::chrono::minutes(10);

/// Returns the pause before a retry, which doubles with each failure.
std::chrono::milliseconds retry_delay(const StepDefinition& step, int failures) {
  const auto first = std::chrono::ceil<std::chrono::milliseconds>(step.retry_delay);
  const auto doubled = first * (std::int64_t{1} << std::min(failures - 1, 20));
  return std::min(doubled, std::max(first, longest_retry_delay));
}

/// The instance stays at the failed step with that step's input, so that `resume` runs it again.
void halt(store::Instance& row, RetryState& retry) {
  row.state = store::State::halted;
  row.attempts = 0;
  retry = {};
}

void record_failure(const Task& task, store::Instance& row, RetryState& retry,
                    store::WallTime now) {
  const StepDefinition& failed = task.process->steps[task.step];
  const StepDefinition& ran = retry.in_fault ? *failed.on_fault : failed;
  if (!retry.in_fault) row.error = *task.failure;
  if (++retry.failures <= ran.retries) {
    row.not_before = now + retry_delay(ran, retry.failures).count();
  } else if (retry.in_fault) {
    row.error += "; then on-fault " + *task.failure;
    halt(row, retry);
  } else if (failed.on_fault) {
    retry = {.failures = 0, .in_fault = true};
  } else {
    halt(row, retry);
  }
}

}  // namespace

store::Change change_for(Task& task, store::WallTime now) {
  store::Change change{*task.row, std::nullopt, std::move(task.events)};
  store::Instance& row = change.instance;
  RetryState retry = task.retry;
  row.state = store::State::waiting;
  row.not_before = 0;
  --row.attempts;

  if (task.steps_done > 0) {
    row.step = task.step;
    row.error.clear();
    retry = {};
    // With `restart` recovery the earlier steps run again after a crash. Their success must not
    // reset the count, or a later step could crash nodes for ever.
    if (row.recovery != store::Recovery::restart) row.attempts = 0;
    const bool same =
        task.document.data() == task.input.data() && task.document.size() == task.input.size();
    if (!same) change.document = task.document;
  }
  if (task.failure) {
    record_failure(task, row, retry, now);
  } else if (retry.in_fault) {
    halt(row, retry);
  } else if (!task.process->has(row.step)) {
    row.state = store::State::completed;
  }
  row.context = retry.failures == 0 && !retry.in_fault ? std::string() : encode(retry);
  return change;
}

}  // namespace covey::process
