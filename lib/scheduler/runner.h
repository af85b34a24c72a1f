#pragma once

#include <list>
#include <map>
#include <memory>

#include "scheduler/job_table.h"
#include "scheduler/turn.h"

namespace covey::scheduler {

/// Takes jobs from the queues to the workers and back. No step begins before the commit that says
/// so, and no thread begins another before the last one's result is committed.
class Runner {
 public:
  Runner(const Settings& settings, JobTable& table, Host& host)
      : settings_(settings), table_(table), host_(host) {}

  /// Gives free threads to waiting jobs.
  void dispatch();
  /// From now on a process gives up its thread after its current step.
  void wind_down() { winding_down_ = true; }
  /// Frees the jobs that share a turn with one that has turned out slow.
  void tick();
  /// Compares what runs here with the rows that the store says do. Stops the steps whose rows have
  /// been terminated or taken, and recovers the rows that nothing here is running.
  void audit(const std::vector<store::Instance>& running);
  bool idle() const { return threads_.empty(); }

 private:
  /// A worker thread, from the moment that a queue gets it.
  struct Thread {
    int queue = 0;
    TimePoint since;
    std::size_t jobs = 0;
    std::size_t uncommitted = 0;
    std::vector<Task> ready;
    std::shared_ptr<Turn> turn;
    TimePoint turn_began;
  };
  using ThreadRef = std::list<Thread>::iterator;

  int acquire_thread();
  void fill(ThreadRef thread);
  /// How long the job's next step should take, if it is known to be quick.
  std::optional<Duration> quick(const Job& job) const;
  void start(ThreadRef thread, Job& job, store::Change change);
  Task prepare(Job& job) const;
  void launch(ThreadRef thread);
  void finished(ThreadRef thread);
  /// The job may go on to its next step if it is given the thread.
  void settle(Task& task, std::optional<ThreadRef> thread);
  void set_running(Job& job, bool running);

  const Settings& settings_;
  JobTable& table_;
  Host& host_;
  std::list<Thread> threads_;
  std::map<const StepDefinition*, Duration> typical_;
  store::InstanceId risky_ = 0;  ///< The one running job that is under suspicion of killing nodes.
  bool winding_down_ = false;
  bool policy_reported_ = false;
};

}  // namespace covey::scheduler
