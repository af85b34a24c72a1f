#pragma once

#include <list>
#include <set>
#include <string>

#include "simulated_work/cluster.h"

namespace covey::sim {

/// Does to a cluster what the seed chooses: kills, drains, freezes, network cuts, throttling,
/// closed queues, slow nodes, a lack of descriptors, lost messages, and outages of the store. Every
/// fault but a kill ends by itself.
class WorkFaults {
 public:
  /// Starts the faults that last for the whole run.
  explicit WorkFaults(Cluster& cluster);

  void inject();
  /// Starts a node for each one that has drained. Call it often.
  void replace_drained();
  /// Ends the faults that last for the whole run.
  void heal();
  /// Whether a fault has yet to end.
  bool active() const { return active_ > 0; }

  /// The nodes that ended without draining.
  std::set<const Node*> killed;
  struct ClosedQueue {
    const Node* node = nullptr;
    int queue = 0;
    TimePoint from;
    TimePoint until = TimePoint::max();
  };
  std::list<ClosedQueue> closed_queues;

 private:
  /// Runs `undo` after a time that the seed chooses.
  void later(Node* node, const std::string& what, runtime::Action undo);
  void upset_broker();
  void close_queue(Node& node);
  void kill(Node& node);
  void freeze(Node& node);
  void cut_off(Node& node);
  void rejoin(Node& node);

  Cluster& cluster_;
  Timeline& time_;
  int active_ = 0;
  std::set<const Node*> affected_;  ///< A node has one fault at a time.
  std::vector<Node*> draining_;
};

}  // namespace covey::sim
