#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/node_status.h"
#include "scheduler/settings.h"

namespace covey::scheduler {

struct QueueLoad {
  std::int64_t backlog = 0;  ///< Waiting processes, less the threads that are free for them.
  int threads = 1;           ///< That the queue can count on.
  double run_seconds = 0;    ///< How long a process keeps a thread. Zero until measured.
  std::int64_t waiting = 0;
  int running = 0;
  std::int64_t room = 0;  ///< How many more it would take from peers.
  bool paused = false;
};

/// What a node announces about itself.
struct Load {
  std::uint64_t sequence = 0;
  NodeState state = NodeState::active;  ///< Never `suspect`, which is for others to say.
  std::string reason;
  std::string site;
  bool by_weight = false;
  int threads = 0;
  std::int64_t weight = 0;
  std::int64_t completed = 0;
  PerQueue<QueueLoad> queues;
  std::optional<std::vector<StepId>> runnable_steps;  ///< Absent if unchanged.
  std::map<std::string, std::uint64_t> handed_to;     ///< Travels only beside the runnable_steps.
};

/// What one process would face on one node.
struct QueuePosition {
  std::int64_t backlog = 0;
  int threads = 1;
  double run_seconds = 0;
  std::int64_t node_weight = 0;
};

QueuePosition position_in(const Load& load, int queue);

/// The load factor: the seconds that the process can expect to wait, zero if a thread is free.
/// A node that has measured no run time is taken to be like the one that measured `other_run`.
double expected_wait(const QueuePosition& position, double other_run = 0);

/// `(own - other) / own` in percent, of weights or of expected waits. Zero if `own` is idle.
double imbalance(const QueuePosition& own, const QueuePosition& other, bool by_weight);

/// Whether peers that know `told` should hear of `now` before the next regular announcement.
bool large_change(const Load& told, const Load& now);

NodeStatus describe(const std::string& name, const Load& load);

}  // namespace covey::scheduler
