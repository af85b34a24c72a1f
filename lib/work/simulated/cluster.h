#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "simulated_work/broker.h"
#include "simulated_work/file_system.h"
#include "simulated_work/node.h"
#include "simulated_work/shared_store.h"

namespace covey::sim {

/// What the simulation saw of one instance.
struct Record {
  struct Start {
    std::string node;
    std::string step;
    TimePoint time;
    int attempt = 1;
    const Node* by = nullptr;  ///< Tells the runs of one node apart.
  };
  TimePoint submitted;
  std::vector<Start> starts;
  std::vector<std::string> steps;  ///< Those of its process when it was submitted.
  int queue = 0;
};

/// A process whose steps pass their document on.
process::ProcessDefinition plain_process(const std::string& name, int steps = 1);

/// Nodes on a virtual clock, with one store or with one each. The channels are reduced to
/// what they promise: views, and ordered messages with a delay. One seed gives one run.
class Cluster {
 public:
  explicit Cluster(std::uint64_t seed = 1);

  /// Starts a node from `settings`, `catalog` and `agents` as they now are. The reference lasts.
  Node& add(const std::string& name);
  /// Adds `n1` to `nCOUNT`, and runs until they know each other.
  void start(int count);
  void kill(Node& node);
  /// The latest run of the node of this name, or null.
  Node* find(const std::string& name);
  Node& operator[](const std::string& name) { return *latest_.at(name); }
  std::vector<Node*> joined();
  /// Every run of every node, dead ones included.
  std::list<Node>& nodes() { return nodes_; }

  /// Adds the node to the channels' view, as its oldest or its newest member.
  void connect(Node& node, bool oldest = false);
  /// Takes the node out of the others' view, without telling it. Its messages are lost.
  void disconnect(Node& node);
  bool connected(const Node& node) const;
  /// The connected nodes, oldest first.
  const std::vector<Node*>& members() const { return members_; }

  /// Stores instances whose steps each take `step_time`, and tells their node.
  std::vector<InstanceId> submit(Node& node, const std::string& process, Duration step_time,
                                 int count = 1, const std::string& order_key = {});
  /// False if the time runs out first.
  bool run_until(const std::function<bool()>& condition, Duration limit = std::chrono::minutes(5));
  /// Runs until no instance is waiting or running.
  bool run_out(Duration limit = std::chrono::minutes(5));
  std::int64_t count(store::State state);
  std::uint64_t moves() const;
  store::WallTime wall_time() const;
  /// What a node that starts now sees of `file_system`, or of its own if it has one.
  std::shared_ptr<intake::Files> files_for(Node& node);
  std::map<std::string, int> starts_by_node() const;

  Timeline time;
  scheduler::Settings settings;
  /// If set, it gives each node's site by its name, in place of the one in `settings`.
  std::function<std::string(const std::string& node)> site_of;
  Duration wall_clock_offset{};  ///< Added to `time` for every node's wall clock.
  process::Catalog catalog{{"work", plain_process("work")}};
  /// Written in C++. A job's data is its time in microseconds.
  std::vector<agents::AgentSettings> agents;
  intake::Settings sources;
  FileSystem file_system{time};
  std::map<std::string, FileSystem> own_file_systems;  ///< By node.
  /// Is called before each of a node's calls on a file system. It may kill the node, or throw.
  std::function<void(Node&, const char* call, const intake::Path&)> before_file_call;
  std::list<store::Store> stores;  ///< The first is the shared one.
  SharedStore& database;           ///< The backend of the shared store.
  /// The queue of every agent whose `queue` names a broker.
  const std::shared_ptr<BrokerQueue> broker = std::make_shared<BrokerQueue>();
  std::map<InstanceId, Record> records;
  /// By key: when each run of a job began that went on to succeed.
  std::map<std::string, std::vector<TimePoint>> job_runs;

  Duration message_delay = std::chrono::microseconds(200);
  Duration load_delay = std::chrono::microseconds(200);
  Duration store_delay = std::chrono::milliseconds(1);
  bool store_up = true;
  /// Says whether a message from one scheduler to another is lost.
  std::function<bool(const std::string& from, const std::string& to, const scheduler::PeerMessage&)>
      loses;

 private:
  void install_views();

  std::list<Node> nodes_;
  std::vector<Node*> members_;
  std::map<std::string, Node*> latest_;
};

}  // namespace covey::sim
