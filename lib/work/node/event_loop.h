#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "cluster/cluster.h"
#include "node/state_machines.h"
#include "runtime/worker_pool.h"

namespace covey::node {

/// The host of a real node: it runs the state machines on a thread of its own, with the system's
/// clocks, the two channels, the store and the worker pool. Thread-safe.
class EventLoop final : private runtime::Host {
 public:
  using Scheduler = scheduler::Scheduler;

  /// Listens to `cluster`, which must not be connected yet. `on_end` is called once `ended` holds,
  /// perhaps twice.
  EventLoop(StateMachines::Options options, cluster::Cluster& cluster, store::Store& store,
            LogSink log, runtime::Action on_end);
  ~EventLoop() override { stop(); }
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  /// Starts the thread. Does nothing a second time, or after `stop`.
  void start();
  /// Cancels the running steps and jobs, waits for them, and gives up the lease. Do not call it
  /// from two threads at once.
  void stop();

  /// Has the loop call `event`.
  void post(std::function<void(Scheduler&)> event);
  /// Each of these calls `visit` between two rounds of the loop, and returns its result.
  template <typename Visit>
  auto with_scheduler(Visit visit) {
    const std::lock_guard lock(machines_mutex_);
    return visit(machines_.scheduler);
  }
  template <typename Visit>
  auto with_agents(Visit visit) {
    const std::lock_guard lock(machines_mutex_);
    return visit(machines_.agents);
  }
  template <typename Visit>
  auto with_sources(Visit visit) {
    const std::lock_guard lock(machines_mutex_);
    return visit(machines_.sources);
  }
  /// Makes the loop run its next round at once.
  void wake() {
    events_->push([] {});
  }
  /// Waits until `ready` holds, which is asked after each round, or the loop has ended. Returns
  /// false at the deadline.
  bool wait(const std::function<bool(Scheduler&)>& ready, TimePoint deadline = TimePoint::max());
  /// The same, until the store has the rules of the node's intakes and schedules. A node that is
  /// not open runs none, so nothing is waited for.
  bool wait_for_sources(TimePoint deadline) {
    const auto declared = [this](Scheduler& scheduler) {
      return scheduler.phase() != Scheduler::Phase::open || machines_.sources.declared();
    };
    return wait(declared, deadline);
  }

  /// The state machines have stopped, and have nothing left to send.
  bool ended() const { return ended_; }
  /// Why they stopped without being asked to, or empty.
  std::string failure();
  std::shared_ptr<const process::Catalog> catalog() {
    return with_scheduler(
        [](Scheduler& scheduler) { return scheduler.definitions().versions.catalog(); });
  }
  runtime::WorkerPool& pool() { return pool_; }
  /// This is the pool's sequence for changes to the node's settings. The lower numbers belong to
  /// the store's lanes.
  static constexpr int steering_sequence = runtime::ordered_lanes;

 private:
  /// Holds the events that other threads send to the loop. An abandoned task may still push one
  /// after the loop is gone.
  class Events {
   public:
    void push(runtime::Action event);
    /// Waits for an event until the deadline. Returns false once closed.
    bool take(std::vector<runtime::Action>& events, TimePoint deadline);
    void close();

   private:
    std::mutex mutex_;
    std::condition_variable pushed_;
    std::vector<runtime::Action> events_;
    bool closed_ = false;
  };

  TimePoint now() const override { return Clock::now(); }
  void run_together(const std::vector<runtime::Action>& actions) const override {
    pool_.run_together(actions);
  }
  store::WallTime wall_time() const override { return store::wall_time(); }
  std::int64_t random() override { return static_cast<std::int64_t>(random_() >> 1 | 1); }
  void log(LogLevel level, const std::string& text) override { log_(level, text); }
  void after(Duration delay, runtime::Action action) override {
    timers_.emplace(now() + delay, std::move(action));
  }
  void announce(std::string data) override { cluster_.announce(runtime::Topic::scheduler, data); }
  void send(runtime::Topic topic, const std::string& node, std::string data) override;
  void admit(const std::vector<std::string>& holders) override { cluster_.admit(holders); }
  void with_store(runtime::Lane lane, runtime::StoreCall call, runtime::StoreDone done) override;
  void execute(runtime::Action work, runtime::Action done, runtime::AtStop at_stop) override;

  void listen();
  void run();
  /// Returns when the next round is due.
  TimePoint round(std::vector<runtime::Action>& events);
  void flush_outboxes();

  cluster::Cluster& cluster_;
  store::Store& store_;
  const LogSink log_;
  const runtime::Action on_end_;
  const std::shared_ptr<Events> events_ = std::make_shared<Events>();
  runtime::WorkerPool pool_{steering_sequence + 1};

  std::mutex machines_mutex_;  ///< Guards the members from here to `broken_`.
  std::condition_variable advanced_;
  std::mt19937_64 random_;
  std::multimap<TimePoint, runtime::Action> timers_;
  /// By node: the messages that wait for room in its send window.
  std::map<std::string, std::deque<std::pair<runtime::Topic, std::string>>> outboxes_;
  StateMachines machines_;
  std::string broken_;  ///< What the state machines threw, such as a broken invariant.

  std::atomic<bool> ended_{false};
  std::mutex life_mutex_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace covey::node
