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
void halt(store::Instance& row, Position& position) {
  row.state = store::State::halted;
  row.attempts = 0;
  position = {position.step};
}

void record_failure(const Task& task, store::Instance& row, Position& position,
                    store::WallTime now) {
  const StepDefinition& failed = task.process->steps[task.step];
  const StepDefinition& ran = position.in_fault ? *failed.on_fault : failed;
  if (!position.in_fault) row.error = *task.failure;
  if (++position.failures <= ran.retries && !task.failure_is_final) {
    row.not_before = now + retry_delay(ran, position.failures).count();
  } else if (position.in_fault) {
    row.error += "; then on-fault " + *task.failure;
    halt(row, position);
  } else if (failed.on_fault) {
    position = {.step = position.step, .in_fault = true};
  } else {
    halt(row, position);
  }
}

}  // namespace

store::Change change_for(Task& task, store::WallTime now) {
  store::Change change{*task.row, std::nullopt, std::move(task.events)};
  store::Instance& row = change.instance;
  Position position = task.position;
  row.state = store::State::waiting;
  row.not_before = 0;
  --row.attempts;

  if (task.steps_done > 0) {
    position = {task.step};
    row.error.clear();
    // With `restart` recovery the earlier steps run again after a crash. Their success must not
    // reset the count, or a later step could crash nodes for ever.
    if (row.recovery != store::Recovery::restart) row.attempts = 0;
    const bool same =
        task.document.data() == task.input.data() && task.document.size() == task.input.size();
    if (!same) change.document = task.document;
  }
  if (task.failure) {
    record_failure(task, row, position, now);
  } else if (position.in_fault && !task.obstacle) {
    halt(row, position);
  } else if (!task.process->has(position.step)) {
    row.state = store::State::completed;
  }
  row.position = encode(position);
  return change;
}

}  // namespace covey::process
