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

/// Carries orders to the nodes that they are for. Thread-safe.
class Steering {
 public:
  /// `obey` carries out an order here, or throws. It may block. A node that has tokens obeys
  /// another only if the two have an admin's token in common.
  Steering(cluster::Cluster& cluster, runtime::WorkerPool& pool, const LiveTokens& tokens,
           std::function<void(const Order&)> obey);

  /// Sends the order to `target`, which is as for `Node::configure`. If this node is a target and
  /// cannot carry the order out, the error is thrown and no other node gets the order.
  std::vector<Steered> give(const Order& order, const std::string& target);

 private:
  /// Carries out another node's order. Returns the error's text, or an empty text on success.
  std::string receive(const std::string& data) const;

  cluster::Cluster& cluster_;
  const LiveTokens& tokens_;
  const std::function<void(const Order&)> obey_;
};

}  // namespace covey::node
