#pragma once

#include <array>
#include <memory>
#include <set>

#include "scheduler/core.h"
#include "simulated/timeline.h"

namespace covey::sim {

class Cluster;

/// One run of one node: the real scheduler, on the cluster's virtual clock, network and store.
class Node final : private scheduler::Host {
 public:
  using Core = scheduler::Core;

  Node(Cluster& cluster, scheduler::Settings settings, const scheduler::Catalog& catalog,
       const std::string& holder);

  /// Runs the event on the node's loop after the delay, unless the node is dead by then.
  void after(Duration delay, std::function<void(Core&)> event);
  const std::string& name() const { return core.settings().node; }
  /// It is in the channels' views.
  bool joined() const { return joined_ && process->alive; }
  /// Tells the scheduler, after the delay, who its peers then are and who has left.
  void install_view(Duration delay, std::vector<std::string> departed);

  const std::shared_ptr<Process> process = std::make_shared<Process>();
  Core core;
  store::Store* store = nullptr;
  bool store_reachable = true;
  double slowness = 1;  ///< Multiplies the time of every step.
  std::vector<std::string> log_lines;

 private:
  TimePoint now() const override;
  store::WallTime wall_time() const override;
  void log(LogLevel level, const std::string& text) override;
  void announce(std::string data) override;
  void send(const std::string& peer, std::string data) override;
  void admit(const std::vector<std::string>& holders) override;
  void with_store(scheduler::Lane lane, scheduler::StoreCall call,
                  scheduler::StoreDone done) override;
  void execute(std::shared_ptr<scheduler::Turn> turn, std::function<void()> done) override;

  scheduler::Catalog timed(scheduler::Catalog catalog);
  void tick();
  bool admits(const Node& other) const;

  Cluster& cluster_;
  const std::string holder_;
  std::set<std::string> admitted_;
  bool joined_ = false;
  Duration turn_time_{};  ///< Of the steps of the turn that is being run.
  std::array<TimePoint, scheduler::lane_count> lane_free_{};
};

}  // namespace covey::sim
