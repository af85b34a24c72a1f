#pragma once

#include <array>
#include <memory>
#include <set>

#include "node/state_machines.h"
#include "simulated/timeline.h"
#include "store/memory/cluster_memory.h"

namespace covey::sim {

class Cluster;

/// One run of one node: the real state machines, on the cluster's virtual clock, network and store.
class Node final : private runtime::Host, private store::PeerLink {
 public:
  using Scheduler = scheduler::Scheduler;

  /// Takes its settings, processes and agents from the cluster.
  Node(Cluster& cluster, const std::string& name, int run);

  /// Runs the event on the node's loop after the delay, unless the node is dead by then.
  void post(Duration delay, runtime::Action event);
  const std::string& name() const { return name_; }
  /// It has connected its channels, and is alive.
  bool joined() const { return joined_ && process->alive; }
  /// Takes the cluster's `catalog` and `sources` as they now are.
  void reload();
  /// Makes the work that is running take this much longer.
  void stall(Duration time) { work_time_ += time; }
  /// Tells the state machines who the members of the channels now are.
  void install_view(std::vector<Node*> members);

 private:
  Cluster& cluster_;
  const std::string name_;
  const std::string holder_;

 public:
  const std::shared_ptr<Process> process = std::make_shared<Process>();
  node::StateMachines machines;
  Scheduler& scheduler = machines.scheduler;
  store::Store* store = nullptr;
  bool store_reachable = true;
  /// Whether its calls that are on their way to the store wait while it is frozen.
  bool freezes_calls = false;
  bool short_of_descriptors = false;  ///< If set, no step can begin.
  double slowness = 1;                ///< Multiplies the time of every step and job.
  Duration clock_error{};             ///< How far its wall clock is ahead of the others.
  std::vector<std::string> log_lines;
  bool stopped_with_warning = false;
  /// The most unordered calls that it has had on their way to the store and back at one time.
  int most_unordered_calls = 0;

 private:
  TimePoint now() const override;
  store::WallTime wall_time() const override;
  std::int64_t random() override;
  void log(LogLevel level, const std::string& text) override;
  void after(Duration delay, runtime::Action action) override { post(delay, std::move(action)); }
  void announce(std::string data) override;
  void send(runtime::Topic topic, const std::string& node, std::string data) override;
  void admit(const std::vector<std::string>& holders) override;
  void with_store(runtime::Lane lane, runtime::StoreCall call, runtime::StoreDone done) override;
  void execute(runtime::Action work, runtime::Action done, runtime::AtStop at_stop) override;

  std::vector<std::string> members() const override;
  std::string request(const std::string& node, const std::string& data) override;
  void notify(const std::string& node, const std::string& data) override;

  node::StateMachines::Options machine_options();
  process::Catalog timed_catalog();
  void time_step(process::StepDefinition& step);
  void time_jobs(agents::AgentSettings& agent);
  /// Lets as many microseconds pass in the running work as the text begins with.
  void spend(std::string_view text);
  void handle(const runtime::Action& event);
  void tick();
  bool admits(const Node& other) const;
  /// The node of this name, if this one's messages reach it.
  Node* reachable(const std::string& node);
  runtime::StoreResult call_store(const runtime::StoreCall& call);

  store::ClusterMemory* memory_ = nullptr;  ///< The store's backend, if no store is shared.
  std::vector<Node*> view_;
  std::set<std::string> admitted_;
  int unordered_calls_ = 0;
  bool joined_ = false;
  bool warned_ = false;  ///< During the event that is being handled.
  /// Work runs at once, and its result waits. This is the virtual time that it has taken so far.
  Duration work_time_{};
  std::array<TimePoint, runtime::ordered_lanes> lane_free_{};
};

}  // namespace covey::sim
