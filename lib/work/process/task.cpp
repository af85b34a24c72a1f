#include "process/task.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/command.h"
#include "runtime/environment_fault.h"

namespace covey::process {
namespace {

struct StepResult {
  Bytes document;
  std::optional<std::string> error;
  std::string detail;
  std::optional<Obstacle> obstacle;
  bool final = false;
};

StepResult call_service(const StepDefinition& step, const StepContext& context) {
  try {
    return {step.service(context)};
  } catch (const runtime::MissingProgram& fault) {
    return {.obstacle = Obstacle{fault.what(), step.program, fault.pause}};
  } catch (const runtime::EnvironmentFault& fault) {
    return {.obstacle = Obstacle{fault.what()}};
  } catch (const runtime::FinalFailure& failure) {
    return {.error = failure.what(), .detail = failure.detail, .final = true};
  } catch (const runtime::CommandFailure& failure) {
    return {{}, failure.what(), failure.detail};
  } catch (const std::exception& error) {
    return {{}, error.what()};
  } catch (...) {
    return {{}, "it threw something other than a std::exception"};
  }
}

}  // namespace

void TaskGroup::run() {
  for (std::size_t next = begun_++; next < tasks_.size(); next = begun_++) {
    perform(tasks_[next]);
    finished_.store(next + 1, std::memory_order_release);
  }
}

std::span<Task> TaskGroup::collect() {
  const std::size_t from = collected_;
  collected_ = finished_.load(std::memory_order_acquire);
  return std::span(tasks_).subspan(from, collected_ - from);
}

std::span<Task> TaskGroup::recall() {
  return std::span(tasks_).subspan(std::min(begun_.exchange(tasks_.size()), tasks_.size()));
}

void TaskGroup::perform(Task& task) const {
  const ProcessDefinition& process = *task.process;
  const StepDefinition& first = process.steps[task.step];
  const int attempt = task.row->attempts + task.position.failures;
  if (task.position.in_fault) {
    const Bytes input = task.document;
    if (!perform_step(task, *first.on_fault, attempt)) return;
    if (first.continue_after_fault) {
      task.step = first.next;
      ++task.steps_done;
    } else {
      task.document = input;
    }
    return;
  }
  while (perform_step(task, process.steps[task.step], task.steps_done == 0 ? attempt : 1)) {
    task.step = process.steps[task.step].next;
    if (++task.steps_done >= task.steps_allowed || task.took >= task.time_allowed ||
        !process.stays(task.step) || *task.cancelled) {
      return;
    }
  }
}

bool TaskGroup::perform_step(Task& task, const StepDefinition& step, int attempt) const {
  const store::Instance& row = *task.row;
  const TimePoint began = host_.now();
  StepContext context{row.id, node_, row.process, step.name, attempt, {}, task.document};
  if (task.position.in_fault) context.error = row.error;
  if (step.timeout > Duration::zero()) context.deadline = began + step.timeout;
  context.stop = task.cancelled;
  context.submitted = WallTime(std::chrono::milliseconds(row.submitted));
  context.position = task.step;

  StepResult result = call_service(step, context);
  task.obstacle = std::move(result.obstacle);
  if (task.obstacle) return false;
  const TimePoint ended = host_.now();
  const bool late = ended >= context.deadline;
  if (late) {
    result.error =
        fmt::format("timed out after {} ms", step.timeout / std::chrono::milliseconds(1));
  } else if (result.document.size() > store::max_document_bytes) {
    result.error =
        fmt::format("its result is over the limit of {} MB", store::max_document_bytes >> 20);
  }
  task.took += ended - began;
  store::Event& event = task.events.emplace_back();
  event.node = node_;
  event.step = step.name;
  event.microseconds = (ended - began) / std::chrono::microseconds(1);
  if (!result.error) {
    event.outcome = "ok";
    task.document = std::move(result.document);
    return true;
  }
  result.error->resize(std::min(result.error->size(), runtime::kept_error_bytes));
  event.outcome = late ? "timed out" : "failed";
  event.detail = result.detail.empty() ? *result.error : std::move(result.detail);
  task.failure = fmt::format("step {}: {}", step.name, *result.error);
  task.failure_is_final = result.final;
  return false;
}

}  // namespace covey::process
