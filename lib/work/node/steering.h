#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cluster/cluster.h"
#include "covey/node.h"
#include "node/event_loop.h"
#include "node/token.h"

namespace covey::node {

/// The pause or the resumption of a queue.
struct Pause {
  /// Throws `ConfigError` if there is no such queue.
  Pause(int number, store::WallTime end, bool on_all_nodes = false);

  int queue;
  store::WallTime until;  ///< Zero resumes the queue.
  bool everywhere;        ///< It is for the whole cluster.
};

/// A change to a running node.
struct Order {
  std::map<std::string, std::string> settings;
  std::optional<Pause> pause;
};

/// Carries orders to the nodes that they are for. Each node is first asked for its clock, and its
/// order is valid only briefly by that clock. So a node that is frozen or cut off cannot make a
/// change after it has been reported as not made. Thread-safe.
class Steering {
 public:
  using Settings = std::map<std::string, std::string>;

  /// `obey` carries out an order here, or throws. It may block. A node that has tokens obeys
  /// another only if the two have an admin's token in common.
  Steering(cluster::Cluster& cluster, runtime::WorkerPool& pool, const LiveTokens& tokens,
           std::function<void(const Order&)> obey, std::function<Settings()> changeable);

  /// Sends the order to `target`, which is as for `Node::configure`. If this node is a target and
  /// cannot carry the order out, the error is thrown and no other node gets the order.
  std::vector<Steered> give(const Order& order, const std::string& target);
  /// See `Node::tuning`.
  Settings tuning(const std::string& node);

 private:
  /// Returns the reply to another node's inquiry or order.
  std::string receive(const std::string& data) const;
  /// Returns the other nodes that `target` names, or throws if it names an unknown one.
  std::vector<std::string> others_among(const std::string& target) const;

  cluster::Cluster& cluster_;
  const LiveTokens& tokens_;
  const std::function<void(const Order&)> obey_;
  const std::function<Settings()> changeable_;
};

}  // namespace covey::node
