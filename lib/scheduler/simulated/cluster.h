#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "simulated_scheduler/node.h"

namespace covey::sim {

/// What the simulation saw of one instance.
struct Record {
  struct Start {
    std::string node;
    std::string step;
    TimePoint time;
    int attempt = 1;
  };
  TimePoint submitted;
  std::vector<Start> starts;
};

/// A process whose steps pass their document on.
scheduler::ProcessDefinition plain_process(const std::string& name, int steps = 1);

/// Schedulers on a virtual clock, with one store or with one each. The channels are reduced to
/// what they promise: views, and ordered messages with a delay. One seed gives one run.
class Cluster {
 public:
  explicit Cluster(std::uint64_t seed = 1);

  /// Starts a node from `settings` and `catalog` as they now are. The reference lasts.
  Node& add(const std::string& name);
  /// Adds `n1` to `nCOUNT`, and runs until they know each other.
  void start(int count);
  void kill(Node& node);
  /// The latest run of the node of this name, or null.
  Node* find(const std::string& name);
  Node& operator[](const std::string& name) { return *latest_.at(name); }
  std::vector<Node*> joined();
  void install_views(const std::vector<std::string>& departed);

  /// Stores instances whose steps each take `step_time`, and tells their node.
  std::vector<InstanceId> submit(Node& node, const std::string& process, Duration step_time,
                                 int count = 1);
  /// False if the time runs out first.
  bool run_until(const std::function<bool()>& condition, Duration limit = std::chrono::minutes(5));
  /// Runs until no instance is waiting or running.
  bool run_out(Duration limit = std::chrono::minutes(5));
  std::int64_t count(store::State state);
  std::uint64_t moves() const;
  std::map<std::string, int> starts_by_node() const;

  Timeline time;
  scheduler::Settings settings;
  scheduler::Catalog catalog{{"work", plain_process("work")}};
  std::list<store::Store> stores;  ///< The first is the shared one.
  std::map<InstanceId, Record> records;

  Duration message_delay = std::chrono::microseconds(200);
  Duration load_delay = std::chrono::microseconds(200);
  Duration store_delay = std::chrono::milliseconds(1);
  bool store_up = true;
  double lost_replies = 0;  ///< The share of commits that take effect but report failure.
  /// Says whether a message of the distribution channel is lost.
  std::function<bool(const std::string& from, const std::string& to, const scheduler::PeerMessage&)>
      loses;

 private:
  std::list<Node> nodes_;
  std::map<std::string, Node*> latest_;
};

}  // namespace covey::sim
