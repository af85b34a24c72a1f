#include "scheduler/queues/step_dispatcher.h"

#include <fmt/core.h>

#include <unordered_set>
#include <utility>

#include "base/invariant.h"
#include "scheduler/recovery/control.h"

namespace covey::scheduler {
namespace {

/// Instances share a task group while their steps should take no longer than this together.
constexpr Duration shared_group_time = std::chrono::milliseconds(1);
/// This limits the documents of a task group, which are all in memory at once.
constexpr std::int64_t shared_group_bytes = 4 << 20;
constexpr Duration stalled_group_time = std::chrono::milliseconds(50);
constexpr Duration last_attempt_pause = std::chrono::milliseconds(100);
constexpr Duration longest_commit_delay = std::chrono::milliseconds(10);

}  // namespace

int StepDispatcher::acquire_thread() {
  try {
    return table_.queues.acquire_thread(host_.now());
  } catch (...) {
    policy_faults_.report_exception();
    return 0;
  }
}

void StepDispatcher::dispatch() {
  while (const int queue = acquire_thread()) {
    invariant(table_.queues.front(queue) != nullptr,
              "only a queue with waiting instances gets a thread");
    const auto thread = threads_.insert(threads_.end(), Thread{queue, host_.now()});
    fill(thread);
    if (thread->uncommitted == 0) launch(thread);
  }
}

LocalInstance* StepDispatcher::first_unlimited(int queue) {
  while (LocalInstance* instance = table_.queues.front(queue)) {
    std::string limit = instance->cancelled ? "" : limiter_.known_obstacle(*instance);
    if (limit.empty()) return instance;
    table_.queues.pop(queue);
    store::Change change{.instance = instance->row, .limits = std::move(limit)};
    change.instance.state = store::State::limited;
    table_.commit_and_release(*instance, std::move(change));
  }
  return nullptr;
}

void StepDispatcher::fill(ThreadRef thread) {
  Duration planned{};
  std::int64_t bytes = 0;
  while (LocalInstance* instance = first_unlimited(thread->queue)) {
    planned += quick(*instance).value_or(2 * shared_group_time);
    bytes += instance->row.document_bytes + store::attached_bytes(instance->row);
    if (thread->instances > 0 &&
        (planned > shared_group_time || bytes > shared_group_bytes ||
         std::cmp_greater_equal(thread->instances, settings_.start_batch))) {
      return;
    }
    table_.queues.pop(thread->queue);
    if (instance->cancelled) {
      table_.forget(*instance);
      continue;
    }
    // Instances on their last attempt run one at a time. If one crashes the node, the others then
    // do not lose their last attempt with it.
    if (instance->row.attempts > 0 && instance->row.attempts + 1 >= settings_.max_interruptions) {
      if (last_attempt_ != 0) {
        table_.delay(*instance, last_attempt_pause);
        planned = {};
        continue;
      }
      last_attempt_ = instance->row.id;
    }
    ++thread->instances;
    ++table_.counters.started;
    instance->cycle_began = host_.now();
    instance->cycle_steps = instance->moves = 0;
    instance->first_cycle = instance->row.position.empty();
    start(thread, *instance, {instance->row});
  }
}

std::optional<Duration> StepDispatcher::quick(const LocalInstance& instance) const {
  const auto found = typical_.find(instance.process->steps[instance.step].id);
  if (found == typical_.end() || instance.row.attempts > 0 || !instance.row.error.empty())
    return {};
  return found->second.mean;
}

int StepDispatcher::steps_left(const LocalInstance& instance) const {
  const QueueSettings& limits = settings_.queues.of(instance.row.queue);
  int steps = limits.cycle_steps;
  if (instance.first_cycle && limits.first_cycle_steps > 0) {
    // A short first cycle is for the sake of those behind. Without any, it would only cost a
    // commit.
    const bool alone = table_.queues.waiting(instance.row.queue) == 0;
    steps = alone ? std::max(steps, limits.first_cycle_steps) : limits.first_cycle_steps;
  }
  return steps - instance.cycle_steps;
}

void StepDispatcher::start(ThreadRef thread, LocalInstance& instance, store::Change change) {
  change.instance.state = store::State::running;
  change.instance.version = instance.version->version;
  ++change.instance.attempts;
  if (limiter_.step_limits())
    change.limits = limiter_.limits_of(bind(change.instance), change.instance);
  ++thread->uncommitted;
  const store::InstanceId id = instance.row.id;
  const int weight = instance.row.weight;
  table_.queues.add_running_weight(weight);
  table_.commit(
      instance, std::move(change), true, [this, thread, id, weight](LocalInstance* started) {
        table_.queues.add_running_weight(-weight);
        const bool limited = started != nullptr && started->row.state == store::State::limited;
        if (limited) limiter_.refused(started->row);
        if (started != nullptr && !limited && started->document && started->has_attachments()) {
          begin(thread, *started);
        } else {
          // The start was refused or put off, or the document is missing. In the last case the row
          // has changed since, or `audit` will recover it.
          if (started != nullptr) table_.forget(*started);
          if (last_attempt_ == id) last_attempt_ = 0;
        }
        if (--thread->uncommitted == 0) launch(thread);
      });
}

/// The queue may have closed while the start was on its way to the store, and a reload may have
/// changed the step's pin since the instance got its thread.
void StepDispatcher::begin(ThreadRef thread, LocalInstance& instance) {
  table_.rebind(instance);
  if (settings_.queues.of(instance.row.queue).stopped() || !instance.can_run() ||
      limiter_.is_paused(instance.row))
    return undo_start(instance);
  set_running(instance, true);
  thread->ready.push_back(prepare(instance));
}

void StepDispatcher::undo_start(LocalInstance& instance) {
  if (last_attempt_ == instance.row.id) last_attempt_ = 0;
  store::Change change{instance.row};
  change.instance.state = store::State::waiting;
  --change.instance.attempts;
  table_.commit_and_release(instance, std::move(change));
}

process::Task StepDispatcher::prepare(LocalInstance& instance) const {
  const QueueSettings& limits = settings_.queues.of(instance.row.queue);
  invariant(instance.row.state == store::State::running && instance.row.owner == settings_.node,
            "a step runs only once its start is committed");
  const TimePoint now = host_.now();
  Task task{.row = &instance.row,
            .process = instance.version.get(),
            .cancelled = &instance.cancelled,
            .library = instance.library,
            .document = *instance.document,
            .attachments = instance.attachments,
            .steps_allowed = instance.version->save_each_step ? 1 : steps_left(instance),
            .time_allowed = limits.cycle_time - (now - instance.cycle_began),
            .wall_time = host_.wall_time(),
            .prepared = now,
            .limits = limiter_.step_limits()};
  describe_node(task);
  return task;
}

void StepDispatcher::launch(ThreadRef thread) {
  if (thread->ready.empty()) {
    if (thread->group) {
      const TimePoint now = host_.now();
      table_.queues.record_run(thread->queue, now - thread->since, thread->instances, now);
    }
    table_.queues.release_thread(thread->queue);
    threads_.erase(thread);
    return;
  }
  const LocalInstance& first = *table_.find(thread->ready.front().row->id);
  const auto known = typical_.find(first.process->steps[first.step].id);
  if (thread->ready.size() == 1 && known != typical_.end()) thread->expected = known->second;
  thread->group =
      std::make_shared<TaskGroup>(settings_.node, host_, std::exchange(thread->ready, {}));
  thread->group_began = host_.now();
  host_.execute([group = thread->group] { group->run(); }, [this, thread] { finished(thread); },
                runtime::AtStop::wait);
}

/// Threads that have once missed each other's commit end one commit apart, so the wait must be a
/// little longer than a commit to bring them together again. It is only for a step whose runs are
/// so alike that it will probably end in that time.
std::optional<TimePoint> StepDispatcher::worth_waiting(const Thread& thread, TimePoint since,
                                                       TimePoint now) const {
  if (!thread.expected) return std::nullopt;
  const auto [mean, deviation] = *thread.expected;
  const Duration patience =
      std::min({3 * table_.commits.typical_time() / 2, mean / 4, longest_commit_delay});
  const TimePoint due = thread.group_began + mean;
  const TimePoint limit = std::min(since, due) + patience;
  if (deviation >= patience || due > limit || now >= limit) return std::nullopt;
  return limit;
}

void StepDispatcher::flush_commits() {
  const std::optional<TimePoint> since = table_.commits.ready_since();
  if (!since) return table_.commits.flush();
  const TimePoint now = host_.now();
  for (const Thread& thread : threads_) {
    const std::optional<TimePoint> limit = worth_waiting(thread, *since, now);
    if (!limit) continue;
    if (flush_timer_ > now && flush_timer_ <= *limit) return;
    flush_timer_ = *limit;
    return host_.after(*limit - now, [] {});  // Any event makes the scheduler advance.
  }
  table_.commits.flush();
}

void StepDispatcher::finished(ThreadRef thread) {
  thread->expected.reset();
  for (Task& task : thread->group->collect()) settle(task, thread);
  if (thread->uncommitted == 0) launch(thread);
}

void StepDispatcher::settle(Task& task, std::optional<ThreadRef> thread) {
  LocalInstance& instance = *table_.find(task.row->id);
  const StepDefinition& step = instance.process->steps[instance.step];
  task.obstacle ? obstacles_.report(*task.obstacle) : obstacles_.ran(step.program);
  if (step.in_process && !task.obstacle) {
    StepTime& time =
        typical_.try_emplace(step.id, StepTime{task.took, task.took / 2}).first->second;
    time.deviation += (std::chrono::abs(task.took - time.mean) - time.deviation) / 4;
    time.mean += (task.took - time.mean) / 8;
  }
  set_running(instance, false);
  instance.cycle_steps += task.steps_done;
  store::Change change = std::move(task.change);
  task.document = {};
  task.attachments.clear();
  const store::Instance& row = change.instance;
  table_.counters.retried += task.failed && row.not_before != 0 ? 1 : 0;
  if (task.failed) ++table_.counters.by_process[row.process].failed_steps;

  const QueueSettings& limits = settings_.queues.of(row.queue);
  const bool goes_on = thread && task.next != nullptr && !task.failed && !task.obstacle &&
                       !winding_down_ && !limits.stopped() && !limiter_.is_paused(row) &&
                       !instance.cancelled && steps_left(instance) > 0 &&
                       !table_.queues.owes_thread(row.queue) &&
                       host_.now() - instance.cycle_began < limits.cycle_time;
  // Instances that shared a task group go on together only to a step that is quick as well.
  const auto next = goes_on ? typical_.find(task.next->id) : typical_.end();
  const bool next_is_quick = next != typical_.end() && next->second.mean < shared_group_time / 10;
  if (goes_on && ((*thread)->instances == 1 || next_is_quick)) {
    return start(*thread, instance, std::move(change));
  }
  if (last_attempt_ == row.id) last_attempt_ = 0;
  table_.commit_and_release(instance, std::move(change));
}

void StepDispatcher::set_running(LocalInstance& instance, bool running) {
  instance.running = running;
  table_.queues.add_running_weight(running ? instance.row.weight : -instance.row.weight);
}

void StepDispatcher::tick() {
  const TimePoint now = host_.now();
  PerQueue<std::pair<Duration, std::int64_t>> ages;
  for (Thread& thread : threads_) {
    ages.of(thread.queue).first += now - thread.since;
    ages.of(thread.queue).second += static_cast<std::int64_t>(thread.instances);
    if (!thread.group || thread.instances == 1 || now - thread.group_began < stalled_group_time)
      continue;
    for (Task& task : thread.group->recall()) {
      LocalInstance& instance = *table_.find(task.row->id);
      set_running(instance, false);
      undo_start(instance);
    }
    for (Task& task : thread.group->collect()) settle(task, std::nullopt);
  }
  for (int queue = 1; queue <= queue_count; ++queue) {
    const auto& [age, instances] = ages.of(queue);
    table_.queues.set_running_age(queue, instances == 0 ? Duration{} : age / instances);
  }
}

void StepDispatcher::audit(const std::vector<store::Instance>& running) {
  std::unordered_set<store::InstanceId> listed;
  for (const store::Instance& row : running) {
    listed.insert(row.id);
    if (table_.find(row.id) != nullptr) continue;
    const std::string cause =
        fmt::format("node {} lost contact with the store while a step ran", row.owner);
    table_.commits.add(recover(row, settings_.max_interruptions, cause), false,
                       [this, cause](const store::Outcome& outcome, auto&) {
                         if (!outcome.applied()) return;
                         ++table_.counters.taken_over;
                         host_.log(LogLevel::info, fmt::format("recovered instance {}: {}",
                                                               outcome.instance.id, cause));
                       });
  }
  table_.declined.drop_unless([&](store::InstanceId id) { return listed.contains(id); });
  table_.for_each([&](LocalInstance& instance) {
    if (instance.running && !listed.contains(instance.row.id)) instance.cancelled = true;
  });
}

}  // namespace covey::scheduler
