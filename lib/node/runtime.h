#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "cluster/cluster.h"
#include "node/thread_pool.h"
#include "scheduler/core.h"

namespace covey::node {

/// Runs a scheduler on real threads, channels and a store. Thread-safe.
class Runtime final : private scheduler::Host {
 public:
  using Core = scheduler::Core;

  /// Listens to `cluster`, which must not be connected yet. `on_end` is called once `ended`
  /// holds, perhaps twice.
  Runtime(scheduler::Settings settings, scheduler::Catalog catalog, const std::string& holder,
          cluster::Cluster& cluster, store::Store& store, LogSink log,
          std::function<void()> on_end);
  ~Runtime() override { stop(); }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Starts the loop. Does nothing a second time, or after `stop`.
  void start();
  /// Cancels the running steps, waits for them, and gives up the lease. Not from two threads at
  /// once.
  void stop();

  /// Has the loop call `event`.
  void post(std::function<void(Core&)> event);
  /// Calls `visit` between two rounds of the loop, and returns its result.
  template <typename Visit>
  auto with_core(Visit visit) {
    const std::lock_guard lock(core_mutex_);
    return visit(core_);
  }
  /// Waits until `ready` holds, which is asked after each round, or the scheduler has ended.
  /// Returns false at the deadline.
  bool wait(const std::function<bool(Core&)>& ready, TimePoint deadline = TimePoint::max());
  /// The scheduler has stopped, and has nothing left to send.
  bool ended() const { return ended_; }
  /// It never changes, so reading it takes no lock.
  const scheduler::Catalog& catalog() const { return core_.catalog(); }

 private:
  TimePoint now() const override { return Clock::now(); }
  store::WallTime wall_time() const override { return store::wall_time(); }
  void log(LogLevel level, const std::string& text) override;
  void announce(std::string data) override;
  void send(const std::string& peer, std::string data) override;
  void admit(const std::vector<std::string>& holders) override { cluster_.admit(holders); }
  void with_store(scheduler::Lane lane, scheduler::StoreCall call,
                  scheduler::StoreDone done) override;
  void execute(std::shared_ptr<scheduler::Turn> turn, std::function<void()> done) override;

  cluster::Listener listener();
  void loop();
  bool round(std::vector<std::function<void(Core&)>>& events);
  void flush_outboxes();

  cluster::Cluster& cluster_;
  store::Store& store_;
  const LogSink log_;
  const std::function<void()> on_end_;

  std::mutex core_mutex_;
  std::condition_variable advanced_;
  Core core_;
  std::map<std::string, std::deque<std::string>> outboxes_;  ///< Waiting for room in a window.
  std::atomic<bool> ended_{false};

  std::mutex events_mutex_;
  std::condition_variable posted_;
  std::vector<std::function<void(Core&)>> events_;
  bool stopping_ = false;

  std::array<ThreadPool, scheduler::lane_count> lanes_{
      {{"covey-commits", 1}, {"covey-lease", 1}, {"covey-chores", 1}}};
  ThreadPool workers_{"covey-worker", SIZE_MAX};  ///< The scheduler limits them.
  std::thread loop_;
};

}  // namespace covey::node
