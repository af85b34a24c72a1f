#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "scheduler/distribution/load.h"
#include "scheduler/queues/local_instance.h"
#include "scheduler/settings.h"

namespace covey::scheduler {

/// The nine queues, and the count of the threads that each holds. The policy picks among the
/// queues; the limits on threads are kept here, whatever the policy.
class RunQueues {
 public:
  explicit RunQueues(const Settings& settings);

  void push(LocalInstance& instance, TimePoint now);
  /// Null if the queue is empty.
  LocalInstance* front(int queue) const;
  void pop(int queue);
  const std::deque<LocalInstance*>& instances(int queue) const {
    return queues_.of(queue).instances;
  }
  /// Visits the queue from its end, and removes the instances for which `take` returns true. `last`
  /// is the load that a new instance would meet. `take` is given that load without the visited
  /// instance and those already removed.
  void take_from_back(int queue, const std::function<bool(LocalInstance&, QueuePosition)>& take,
                      QueuePosition last);

  /// Gives a free thread to the queue that the policy picks. Returns 0 if none is given.
  int acquire_thread(TimePoint now);
  void release_thread(int queue);
  /// Whether this queue holds a thread that `MinPoolSize` keeps for another, which now needs it.
  bool owes_thread(int queue) const;
  /// Records that `instances` instances shared one thread for `time` in all.
  void record_run(int queue, Duration time, std::size_t instances, TimePoint now);
  /// Sets how long the running instances have run on average. This reveals a slowdown before any of
  /// them has ended.
  void set_running_age(int queue, Duration age) { queues_.of(queue).running_age = age; }
  void add_running_weight(int weight) { running_weight_ += weight; }

  std::int64_t waiting(int queue) const { return std::ssize(queues_.of(queue).instances); }
  bool empty() const;
  int busy_threads() const { return busy_; }
  /// Leaves out what waits in a paused or closed queue, since that delays nothing else.
  std::int64_t weight() const;
  /// Returns the queue's load. The caller must fill in `room`.
  QueueLoad load(int queue, TimePoint now) const;

 private:
  struct Queue {
    std::deque<LocalInstance*> instances;
    std::int64_t weight = 0;  ///< Of those that wait.
    int running = 0;
    TimePoint served;
    double mean_run = 0;
    int samples = 0;
    TimePoint sampled;
    Duration running_age{};
  };

  /// The threads that are kept for the queue, and that it does not hold. A closed one keeps none.
  int unused_minimum(int queue) const;
  /// The waiting instances that need nothing but a thread.
  std::int64_t ready(int queue) const;
  int free_threads(int queue) const;
  int fair_threads(int queue) const;
  double run_seconds(int queue, TimePoint now) const;

  const Settings& settings_;
  std::shared_ptr<SchedulingPolicy> fair_share_;
  std::shared_ptr<SchedulingPolicy> policy_;
  PerQueue<Queue> queues_;
  int busy_ = 0;
  std::int64_t running_weight_ = 0;
};

}  // namespace covey::scheduler
