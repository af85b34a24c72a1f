#pragma once

#include <list>
#include <map>
#include <memory>

#include "process/task.h"
#include "scheduler/obstacles.h"
#include "scheduler/policy_faults.h"
#include "scheduler/queues/instance_table.h"
#include "scheduler/queues/limiter.h"

namespace covey::scheduler {

/// Passes instances from the queues to the workers, and commits their results. A step begins
/// only after its start is committed, and a thread begins its next step only after the last
/// result is committed.
class StepDispatcher {
 public:
  StepDispatcher(const Settings& settings, InstanceTable& table, Obstacles& obstacles,
                 Limiter& limiter, PolicyFaults& policy_faults, Host& host)
      : settings_(settings),
        table_(table),
        obstacles_(obstacles),
        limiter_(limiter),
        policy_faults_(policy_faults),
        host_(host) {}

  /// Gives free threads to waiting instances.
  void dispatch();
  /// Starts the next transaction, unless a running step is about to end. Its result would have to
  /// wait for that transaction and then for its own, so the two share one instead.
  void flush_commits();
  /// From now on an instance gives up its thread after its current step.
  void wind_down() { winding_down_ = true; }
  /// Takes back the instances whose task group is held up by a slow step.
  void tick();
  /// Compares the instances that run here with the rows that the store lists as running here. Stops
  /// the steps whose rows have been terminated or taken over, and recovers the rows that nothing
  /// here is running.
  void audit(const std::vector<store::Instance>& running);
  /// Forgets how long steps take, since they may be other steps now.
  void forget_times() { typical_.clear(); }
  bool idle() const { return threads_.empty(); }

  /// Sets what a task is to know of the peers and the queues.
  std::function<void(process::Task&)> describe_node;
  std::function<Binding(const store::Instance&)> bind;

 private:
  using Task = process::Task;
  using TaskGroup = process::TaskGroup;

  /// Moving averages of how long a step takes, and of how far its runs are from that.
  struct StepTime {
    Duration mean{};
    Duration deviation{};
  };

  /// A worker thread, from the moment that a queue gets it.
  struct Thread {
    int queue = 0;
    TimePoint since;
    std::size_t instances = 0;
    std::size_t uncommitted = 0;
    std::vector<Task> ready;
    std::shared_ptr<TaskGroup> group;
    TimePoint group_began;
    std::optional<StepTime> expected;  ///< Set while it runs one step whose time is known.
  };
  using ThreadRef = std::list<Thread>::iterator;

  int acquire_thread();
  void fill(ThreadRef thread);
  /// Leaves the queue's first instances to the store, for as long as they would have to wait there.
  LocalInstance* first_unlimited(int queue);
  /// How long the instance's next step should take, if it is known to be quick.
  std::optional<Duration> quick(const LocalInstance& instance) const;
  /// How many more steps the instance may run before it gives up its thread.
  int steps_left(const LocalInstance& instance) const;
  void start(ThreadRef thread, LocalInstance& instance, store::Change change);
  /// Readies an instance whose start is committed, unless its step may no longer run here.
  void begin(ThreadRef thread, LocalInstance& instance);
  /// Queues an instance again whose step has not begun. That uses up no attempt.
  void undo_start(LocalInstance& instance);
  Task prepare(LocalInstance& instance) const;
  void launch(ThreadRef thread);
  /// Until when a change that was added at `since` may wait for this thread's result.
  std::optional<TimePoint> worth_waiting(const Thread& thread, TimePoint since,
                                         TimePoint now) const;
  void finished(ThreadRef thread);
  /// Commits a task's result. If `thread` is set, the instance may go on to its next step there.
  void settle(Task& task, std::optional<ThreadRef> thread);
  void set_running(LocalInstance& instance, bool running);

  const Settings& settings_;
  InstanceTable& table_;
  Obstacles& obstacles_;
  Limiter& limiter_;
  PolicyFaults& policy_faults_;
  Host& host_;
  std::list<Thread> threads_;
  std::map<StepId, StepTime> typical_;
  TimePoint flush_timer_;  ///< When the latest timer for `flush_commits` goes off.
  /// The one running instance that is on its last attempt, and so may be the cause of crashes.
  store::InstanceId last_attempt_ = 0;
  bool winding_down_ = false;
};

}  // namespace covey::scheduler
