#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/export.h"
#include "covey/scheduling.h"
#include "covey/step.h"

// Plain values that describe a cluster as one node sees it.
namespace covey {

enum class NodeState {
  active,
  throttled,  ///< It takes no new work: a plug-in says so, or its store is unreachable.
  suspect,    ///< It refused a handoff, did not answer one, or has fallen silent.
  draining,
};

COVEY_API std::string_view to_string(NodeState state);

struct QueueStatus {
  std::int64_t waiting = 0;
  int running = 0;
  double load_factor = 0;  ///< The seconds that a new instance can expect to wait.
  /// The threads that it can count on while the other queues stay as busy.
  int threads = 0;
  bool paused = false;
  /// Outside the queue's time windows, such as `closed until Monday 22:00`. Otherwise empty.
  std::string closed;
  std::optional<WallTime> opens;  ///< Set while it is closed, unless it never opens.
  /// Why it starts nothing now, such as `paused` or `throttled`. Empty if it starts work.
  std::string held;
  /// Like `load_factor`, but with the time until a closed queue opens. Absent while nobody can
  /// tell when the queue will start work again.
  std::optional<double> expected_wait;
};

struct NodeStatus {
  std::string name;
  std::string site;
  NodeState state = NodeState::active;
  std::string reason;  ///< Why it is not active.
  bool by_weight = false;
  int threads = 0;
  /// The total weight of its running instances, and of those in queues that start work.
  std::int64_t weight = 0;
  std::int64_t completed = 0;  ///< Instances that it has finished since it started.
  std::array<QueueStatus, queue_count> queues{};
  /// The instances that it has handed over since it started, by receiver. May be seconds old.
  std::map<std::string, std::uint64_t> handed_to;
};

/// A node that has gone from the view without stopping.
struct MissingNode {
  std::string name;
  std::string site;
  bool running = false;  ///< It still renews its lease, so only the network is between the two.
  std::string reason;
  std::optional<WallTime> since;  ///< Set if the reporting node saw it go.
  std::int64_t stuck = 0;         ///< The stuck instances whose pin names it.
};

/// Instances that wait at a step which no node in view can run.
struct StuckWork {
  std::string process;
  std::string step;
  std::int64_t count = 0;
  bool at_least = false;  ///< There may be more than were counted.
  std::string pin;        ///< The step's mandatory nodes, separated by commas.
  std::string reason;
};

struct ViewRecord {
  WallTime time;
  std::string channel;  ///< `load` or `distribution`.
  std::uint64_t number = 0;
  std::vector<std::string> members;  ///< The coordinator first.
  std::vector<std::string> joined;
  std::map<std::string, std::string> departed;  ///< With the reason for each.
};

struct ProcessInfo {
  std::string name;
  std::vector<std::string> steps;
  int queue = 0;
  int weight = 0;
  std::string recovery;
};

struct ClusterStatus {
  std::string node;               ///< The node that made this report.
  std::string store;              ///< The store's location, without its password.
  std::vector<NodeStatus> nodes;  ///< By name, this node included.
  std::vector<std::string> warnings;
  std::vector<ViewRecord> views;  ///< The last hundred, oldest first.
  /// This node's own counters, which only rise. They are the scheduler's, and the layers' under the
  /// names `load.LAYER.name` and `distribution.LAYER.name`.
  std::map<std::string, std::uint64_t> counters;
  std::uint64_t stranded = 0;        ///< Instances here that no node in view can run.
  std::uint64_t in_memory = 0;       ///< Instances here that are held in memory.
  std::vector<MissingNode> missing;  ///< By name.
  std::vector<StuckWork> stuck;      ///< On all nodes in view, as they counted it seconds ago.
  /// The agents that this node lacks, each with the nodes that have workers for it.
  std::map<std::string, std::vector<std::string>> agents_elsewhere;
};

}  // namespace covey
