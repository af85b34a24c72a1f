#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "covey/node_status.h"
#include "scheduler/settings.h"

namespace covey::scheduler {

struct QueueLoad {
  std::int64_t backlog = 0;  ///< Waiting instances, less the threads that are free for them.
  int threads = 1;           ///< How many threads the queue can count on.
  double run_seconds = 0;    ///< How long an instance keeps a thread. Zero until measured.
  std::int64_t waiting = 0;
  int running = 0;
  std::int64_t room = 0;  ///< How many more instances it would take from peers.
  bool paused = false;
  std::optional<Closure> closed;
  bool threadless = false;  ///< See `is_threadless`.
};

/// Says that a node's settings bind some steps of one process to a set of nodes.
struct Pin {
  std::string process;
  std::vector<std::string> steps;
  runtime::NodeSet nodes;
  bool mandatory = false;

  bool operator==(const Pin&) const = default;
};

/// What a node announces about itself.
struct Load {
  std::uint64_t sequence = 0;
  NodeState state = NodeState::active;  ///< Never `suspect`: only peers judge that.
  std::string reason;
  std::string site;
  bool by_weight = false;
  int threads = 0;
  std::int64_t weight = 0;
  std::int64_t completed = 0;
  PerQueue<QueueLoad> queues;
  std::optional<std::vector<StepId>> runnable_steps;  ///< Absent if unchanged.
  /// These are sent only together with `runnable_steps`.
  std::map<std::string, std::uint64_t> handed_to;
  std::vector<Pin> pins;
  std::vector<StuckWork> stuck;
  /// With memory stores: the versions of the instances that wait for another node to run them.
  std::set<store::VersionId> stranded_versions;
};

/// Describes the load that one instance would meet on one node.
struct QueuePosition {
  std::int64_t backlog = 0;
  int threads = 1;
  double run_seconds = 0;
  std::int64_t node_weight = 0;
};

QueuePosition position_in(const Load& load, int queue);

/// Returns the load factor: the seconds that an instance can expect to wait, or zero if a thread is
/// free. If the node has measured no run time, `other_run` is used instead.
double expected_wait(const QueuePosition& position, double other_run = 0);

/// `(own - other) / own` in percent, of weights or of expected waits. Zero if `own` is idle.
double imbalance(const QueuePosition& own, const QueuePosition& other, bool by_weight);

/// Whether peers that know `told` should hear of `now` before the next regular announcement.
bool large_change(const Load& told, const Load& now);

/// The `QueueStatus::held` of a queue that `is_threadless`.
inline constexpr std::string_view threadless_hold = "without threads";
/// Whether the settings leave the queue no thread, even on an idle node.
bool is_threadless(const Settings& settings, int queue);

NodeStatus describe(const std::string& name, const Load& load, store::WallTime now);

}  // namespace covey::scheduler
