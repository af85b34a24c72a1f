#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "cluster/cluster.h"
#include "covey/node.h"
#include "store/store.h"

namespace covey::node {

/// Knows the nodes that have gone without stopping. A shared store lists each node from its start
/// to its orderly stop, so the list outlasts those that saw a node go. Without one, and while it is
/// away, this node's own views tell. Thread-safe.
class MissingNodes {
 public:
  /// No more nodes are listed. Those without a lease that started longest ago make room.
  static constexpr std::size_t most_listed = 1024;

  MissingNodes(cluster::Cluster& cluster, store::Store& store, std::string site)
      : cluster_(cluster), store_(store), site_(std::move(site)) {}

  /// Lists this node, and begins to follow the others. Call it once the node has joined.
  void start();
  /// Stops following. Takes this node off the list if its stop is `orderly`.
  void stop(bool orderly);

  /// Fills `status.missing` from the rest of the status.
  void describe(ClusterStatus& status);
  /// See `Node::forget_node`.
  bool forget(const std::string& name);

 private:
  struct Departure {
    WallTime time;
    std::string reason;
  };
  struct Absentee {
    std::string site;
    std::int64_t renewals = -1;  ///< Of its lease, or -1 if it has none.
    bool renews = false;
    bool confirmed = false;  ///< It was absent at two looks in a row, so it is not just starting.
  };

  void follow(const std::stop_token& stop);
  /// Compares the store's list with the view.
  void look();
  void list_this_node();
  /// These need the lock.
  void note_views(const std::vector<ViewRecord>& views);
  std::map<std::string, MissingNode> missing() const;

  cluster::Cluster& cluster_;
  store::Store& store_;
  const std::string site_;

  std::mutex mutex_;
  std::vector<std::string> members_;  ///< Of the load channel.
  std::map<std::string, Departure> departures_;
  std::map<std::string, Absentee> absentees_;
  std::pair<WallTime, std::uint64_t> last_view_;  ///< The time and number of the last one noted.
  std::mutex life_mutex_;
  bool stopped_ = false;
  std::jthread thread_;
};

/// Completes the outcomes of a change that was meant for all nodes with those that it missed.
void add_unreached(std::vector<Steered>& outcomes, const ClusterStatus& status);

}  // namespace covey::node
