#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agents/messages.h"
#include "runtime/host.h"
#include "runtime/node_set.h"

namespace covey::agents {

/// Knows which nodes of the view take each agent's jobs, from the reports that they exchange.
class WorkerRoster {
 public:
  WorkerRoster(runtime::Host& host, std::string self) : host_(host), self_(std::move(self)) {}

  /// Sends this node's report to the other members if it has changed, and now and then anyway.
  void publish(WorkerReport own, const std::vector<std::string>& members);
  void receive(const std::string& from, WorkerReport report);
  void on_view(const std::vector<std::string>& members);
  /// Whether any report has changed since the last call.
  bool take_change() { return std::exchange(changed_, false); }

  /// Says why no node takes the agent's jobs. Empty if one does, or if none has workers for it.
  std::string refusal(const std::string& agent) const;
  /// If every node that takes the agent's jobs has a fault, returns one of those.
  std::string trouble(const std::string& agent) const;
  bool has_workers(const std::string& agent) const;
  std::vector<runtime::LiveNode> nodes() const;
  /// For each agent, the nodes that have workers for it.
  std::map<std::string, std::vector<std::string>> nodes_by_agent() const;

 private:
  runtime::Host& host_;
  const std::string self_;
  std::map<std::string, WorkerReport> reports_;  ///< By node, this one included.
  TimePoint next_send_;
  bool changed_ = false;
};

}  // namespace covey::agents
