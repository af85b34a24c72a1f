#include "process/task.h"

#include <algorithm>
#include <list>

#include "process/instance_data.h"
#include "process/step_run.h"
#include "process/task_result.h"

namespace covey::process {
namespace {

/// Activities other than operations run in portions, between which the clock is read.
constexpr int activities_per_portion = 64;
/// After this long without an operation the instance is saved, and others may have the thread.
constexpr Duration longest_without_operation = std::chrono::milliseconds(100);
/// For a clock that stands still while a task runs, as the simulator's does.
constexpr int most_portions = 1000;
constexpr std::size_t most_at_once = 16;

class TaskRun {
 public:
  TaskRun(Task& task, const std::string& node, const runtime::WorkerHost& host)
      : task_(task),
        node_(node),
        host_(host),
        began_(host.now()),
        result_{decode_position(task.row->position), task.document, task.row->attributes},
        data_(load_data()),
        interpreter_(*task.process, task.library.get(), result_.position, data_.get(),
                     task.row->error, result_.events) {}

  void run() {
    bool goes_on = advance();
    while (goes_on) {
      const std::vector<Branch> branches = next_operations();
      if (branches.empty()) break;
      goes_on = call(branches);
      goes_on = advance() && goes_on && may_go_on();
    }
    for (store::Event& event : result_.events) event.node = node_;
    result_.now = now();
    task_.change = change_for(task_, interpreter_, data_.get(), std::move(result_));
    task_.took = host_.now() - began_;
  }

 private:
  store::WallTime now() const {
    return task_.wall_time + (host_.now() - task_.prepared) / std::chrono::milliseconds(1);
  }

  std::unique_ptr<InstanceData> load_data() const {
    if (!task_.process->flow) return nullptr;
    return std::make_unique<InstanceData>(
        *task_.row, task_.document, task_.attachments,
        InstanceData::Sources{[this] { return now(); },
                              std::bind_front(&Library::property, task_.library.get()),
                              task_.library->builds_code()});
  }

  /// Returns false if it has given up before every branch was at an operation.
  bool advance() {
    const TimePoint limit = data_ ? host_.now() + longest_without_operation : TimePoint();
    for (int portions = 0; portions < most_portions; ++portions) {
      const int done = interpreter_.advance(activities_per_portion);
      moved_ = moved_ || done > 0;
      if (done < activities_per_portion) return true;
      if (*task_.cancelled || host_.now() >= limit || data_->has_grown()) break;
    }
    // The instance has used up its turn.
    task_.steps_done = std::max(task_.steps_done, 1);
    result_.yields = true;
    return false;
  }

  bool may_go_on() const {
    return task_.row->limits.empty() && task_.steps_done < task_.steps_allowed &&
           host_.now() - began_ < task_.time_allowed && !*task_.cancelled &&
           !(data_ && data_->has_grown());
  }

  /// Returns one quick operation, or all the others that are ready, which then run side by side.
  std::vector<Branch> next_operations() {
    std::vector<Branch> branches = interpreter_.ready(now());
    // The scheduler has chosen this node for the place at which the instance was saved.
    std::erase_if(branches, [&](const Branch& each) {
      const ProcessDefinition& process = interpreter_.process_of(each);
      return !(moved_ ? process.stays(each.position->step) : process.can_run(each.position->step));
    });
    if (task_.limits) leave_out_limited(branches);
    if (branches.empty()) return branches;
    if (interpreter_.step_of(branches.front()).is_quick()) return {branches.front()};
    // After a crash, the saved position must name the operation that may have had effects.
    if (moved_ && task_.process->save_each_step) return {};
    std::erase_if(branches,
                  [&](const Branch& each) { return interpreter_.step_of(each).is_quick(); });
    branches.resize(std::min(branches.size(), most_at_once));
    return branches;
  }

  void leave_out_limited(std::vector<Branch>& branches) const {
    std::string admitted = moved_ ? "" : task_.row->limits;
    std::erase_if(branches, [&](const Branch& each) {
      const std::string limits = limits_of(task_.limits.get(), interpreter_.step_of(each));
      if (limits.empty() || limits != admitted) return !limits.empty();
      admitted.clear();
      return false;
    });
  }

  StepContext context() const {
    const store::Instance& row = *task_.row;
    return {.instance = row.id,
            .node = node_,
            .process = row.process,
            .attempt = task_.steps_done == 0 ? row.attempts : 1,
            .document = result_.document,
            .stop = task_.cancelled,
            .submitted = WallTime(std::chrono::milliseconds(row.submitted)),
            .label = row.label,
            .order_key = row.order_key};
  }

  /// Returns whether the instance may go on before a commit.
  bool call(const std::vector<Branch>& branches) {
    moved_ = true;
    if (branches.size() == 1) {
      StepRun run(task_, interpreter_, branches.front(), context(), data_.get(),
                  result_.attributes);
      run.call(host_);
      return finish(run, branches.front());
    }
    std::list<StepRun> runs;
    std::vector<runtime::Action> calls;
    for (const Branch& branch : branches) {
      StepRun& run = runs.emplace_back(task_, interpreter_, branch, context(), data_.get(),
                                       result_.attributes);
      calls.emplace_back([&] { run.call(host_); });
    }
    host_.run_together(calls);
    bool goes_on = true;
    auto branch = branches.begin();
    for (StepRun& run : runs) goes_on = finish(run, *branch++) && goes_on;
    return goes_on;
  }

  bool finish(StepRun& run, const Branch& branch) {
    const bool was_on_fault = branch.position->in_fault;
    const std::size_t place = result_.events.size();
    if (std::optional<store::Event> event = run.finish(interpreter_, now()))
      result_.events.insert(result_.events.begin() + static_cast<std::ptrdiff_t>(place),
                            std::move(*event));
    if (run.obstacle) task_.obstacle = std::move(run.obstacle);
    task_.failed = task_.failed || run.failure;
    // A list of steps has no attachment but a signal, and keeps that until its step has succeeded.
    if (!data_ && run.has_taken_signal) result_.took_signal = true;
    if (task_.obstacle || run.failure || interpreter_.halt()) return false;
    ++task_.steps_done;
    result_.document = std::move(run.document);
    // Only a quick operation has effects, and that runs alone.
    if (run.must_save) result_.effects = std::move(run.effects);
    return !run.must_save && !was_on_fault;
  }

  Task& task_;
  const std::string& node_;
  const runtime::WorkerHost& host_;
  const TimePoint began_;
  TaskResult result_;
  const std::unique_ptr<InstanceData> data_;
  Interpreter interpreter_;
  bool moved_ = false;
};

}  // namespace

std::string limits_of(const StepLimits* limits, const StepDefinition& step) {
  if (limits == nullptr || step.is_control || step.is_quick()) return {};
  const auto found = limits->find(step.name);
  return found == limits->end() ? "" : found->second;
}

void perform(Task& task, const std::string& node, const runtime::WorkerHost& host) {
  try {
    TaskRun(task, node, host).run();
  } catch (const std::exception& error) {
    task.failed = true;
    task.next = nullptr;
    task.change = halt_unchanged(*task.row, node, error.what());
  }
}

}  // namespace covey::process
