#include "scheduler/runner.h"

#include <fmt/core.h>

#include <unordered_set>
#include <utility>

#include "scheduler/outcome.h"
#include "store/control.h"

namespace covey::scheduler {
namespace {

/// Jobs share a turn while their steps should take no longer than this together.
constexpr Duration shared_turn_time = std::chrono::milliseconds(1);
/// Their documents are all in memory at once.
constexpr std::int64_t shared_turn_bytes = 4 << 20;
constexpr Duration stalled_turn_time = std::chrono::milliseconds(50);
constexpr Duration risky_job_pause = std::chrono::milliseconds(100);

}  // namespace

int Runner::acquire_thread() {
  std::string what;
  try {
    return table_.queues.acquire_thread(host_.now());
  } catch (const std::exception& error) {
    what = error.what();
  } catch (...) {
    what = "something other than a std::exception";
  }
  if (!std::exchange(policy_reported_, true)) {
    host_.log(LogLevel::error, fmt::format("the scheduling policy threw: {}", what));
  }
  return 0;
}

void Runner::dispatch() {
  while (const int queue = acquire_thread()) {
    const auto thread = threads_.insert(threads_.end(), Thread{queue, host_.now()});
    fill(thread);
    if (thread->uncommitted == 0) launch(thread);
  }
}

void Runner::fill(ThreadRef thread) {
  Duration planned{};
  std::int64_t bytes = 0;
  while (Job* job = table_.queues.front(thread->queue)) {
    planned += quick(*job).value_or(2 * shared_turn_time);
    bytes += job->row.document_bytes;
    if (thread->jobs > 0 && (planned > shared_turn_time || bytes > shared_turn_bytes ||
                             std::cmp_greater_equal(thread->jobs, settings_.start_batch))) {
      return;
    }
    table_.queues.pop(thread->queue);
    if (job->cancelled) {
      table_.forget(*job);
      continue;
    }
    // Jobs on their last attempt run one at a time, so that one which kills its node does not get
    // the others parked with it.
    if (job->row.attempts > 0 && job->row.attempts + 1 >= settings_.max_interruptions) {
      if (risky_ != 0) {
        table_.delay(*job, risky_job_pause);
        planned = {};
        continue;
      }
      risky_ = job->row.id;
    }
    ++thread->jobs;
    ++table_.counters.started;
    job->cycle_began = host_.now();
    job->cycle_steps = 0;
    start(thread, *job, {job->row});
  }
}

std::optional<Duration> Runner::quick(const Job& job) const {
  const auto found = typical_.find(&job.process->steps[job.row.step]);
  if (found == typical_.end() || job.row.attempts > 0 || !job.row.context.empty()) return {};
  return found->second;
}

void Runner::start(ThreadRef thread, Job& job, store::Change change) {
  change.instance.state = store::State::running;
  ++change.instance.attempts;
  ++thread->uncommitted;
  const store::InstanceId id = job.row.id;
  const int weight = job.row.weight;
  table_.queues.add_running_weight(weight);
  table_.commit(job, std::move(change), true, [this, thread, id, weight](Job* started) {
    table_.queues.add_running_weight(-weight);
    if (started != nullptr && started->document) {
      set_running(*started, true);
      thread->ready.push_back(prepare(*started));
    } else {
      // Without its document the row has been changed since, or the audit will recover it.
      if (started != nullptr) table_.forget(*started);
      if (risky_ == id) risky_ = 0;
    }
    if (--thread->uncommitted == 0) launch(thread);
  });
}

Task Runner::prepare(Job& job) const {
  const QueueSettings& limits = settings_.queues.of(job.row.queue);
  Task task{&job, decode_progress(job.row.context), job.row.step, *job.document};
  // The on-fault step may have been taken out of the definition since.
  if (!job.process->steps[task.step].on_fault) task.progress.in_fault = false;
  if (!job.process->save_each_step) task.steps_allowed = limits.cycle_steps - job.cycle_steps;
  task.time_allowed = limits.cycle_time - (host_.now() - job.cycle_began);
  if (job.guest) task.document_limit = max_travelling_bytes;
  return task;
}

void Runner::launch(ThreadRef thread) {
  if (thread->ready.empty()) {
    if (thread->turn) {
      const TimePoint now = host_.now();
      table_.queues.record_run(thread->queue, now - thread->since, thread->jobs, now);
    }
    table_.queues.release_thread(thread->queue);
    threads_.erase(thread);
    return;
  }
  thread->turn = std::make_shared<Turn>(settings_.node, std::exchange(thread->ready, {}));
  thread->turn_began = host_.now();
  host_.execute(thread->turn, [this, thread] { finished(thread); });
}

void Runner::finished(ThreadRef thread) {
  for (Task& task : thread->turn->collect()) settle(task, thread);
  if (thread->uncommitted == 0) launch(thread);
}

void Runner::settle(Task& task, std::optional<ThreadRef> thread) {
  Job& job = *task.job;
  const StepDefinition& step = job.process->steps[job.row.step];
  if (step.in_process) {
    Duration& typical = typical_.try_emplace(&step, task.took).first->second;
    typical += (task.took - typical) / 8;
  }
  set_running(job, false);
  job.cycle_steps += task.steps_done;
  store::Change change = conclude(task, host_.wall_time());
  task.document = {};
  const store::Instance& row = change.instance;
  table_.counters.retried += row.not_before != 0 ? 1 : 0;

  const QueueSettings& limits = settings_.queues.of(row.queue);
  const bool goes_on = thread && row.state == store::State::waiting && !task.failure &&
                       !winding_down_ && !limits.paused && !job.cancelled &&
                       job.cycle_steps < limits.cycle_steps &&
                       host_.now() - job.cycle_began < limits.cycle_time &&
                       job.process->stays(row.step, settings_.node);
  // Jobs that shared a turn go on together only to a step that is quick as well.
  const auto next = goes_on ? typical_.find(&job.process->steps[row.step]) : typical_.end();
  const bool next_is_quick = next != typical_.end() && next->second < shared_turn_time / 10;
  if (goes_on && ((*thread)->jobs == 1 || next_is_quick)) {
    return start(*thread, job, std::move(change));
  }
  if (risky_ == row.id) risky_ = 0;
  table_.commit_and_release(job, std::move(change));
}

void Runner::set_running(Job& job, bool running) {
  job.running = running;
  table_.queues.add_running_weight(running ? job.row.weight : -job.row.weight);
}

void Runner::tick() {
  const TimePoint now = host_.now();
  PerQueue<std::pair<Duration, std::int64_t>> ages;
  for (Thread& thread : threads_) {
    ages.of(thread.queue).first += now - thread.since;
    ages.of(thread.queue).second += static_cast<std::int64_t>(thread.jobs);
    if (!thread.turn || thread.jobs == 1 || now - thread.turn_began < stalled_turn_time) continue;
    for (Task& task : thread.turn->recall()) {
      set_running(*task.job, false);
      store::Change change{task.job->row};
      change.instance.state = store::State::waiting;
      --change.instance.attempts;
      table_.commit_and_release(*task.job, std::move(change));
    }
    for (Task& task : thread.turn->collect()) settle(task, std::nullopt);
  }
  for (int queue = 1; queue <= queue_count; ++queue) {
    const auto& [age, jobs] = ages.of(queue);
    table_.queues.set_running_age(queue, jobs == 0 ? Duration{} : age / jobs);
  }
}

void Runner::audit(const std::vector<store::Instance>& running) {
  std::unordered_set<store::InstanceId> listed;
  for (const store::Instance& row : running) {
    listed.insert(row.id);
    if (table_.find(row.id) != nullptr) continue;
    table_.journal.add(store::recover(row, settings_.max_interruptions), false,
                       [](auto&, auto&) {});
  }
  table_.for_each([&](Job& job) {
    if (job.running && !job.guest && !listed.contains(job.row.id)) job.cancelled = true;
  });
}

}  // namespace covey::scheduler
