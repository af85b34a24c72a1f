#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "covey/node_status.h"

namespace covey {

/// Describes a throttle's own node at the time of one check. A plain value.
struct NodeSnapshot {
  NodeStatus status;         ///< Its name, site, threads and queues, as in `covey status`.
  int running = 0;           ///< The instances that hold a thread, in all queues.
  std::int64_t waiting = 0;  ///< The instances that wait for one.
  /// Every setting in force, as `Node::settings` gives it. Secrets are masked, so a plug-in takes
  /// its own from `PluginContext::settings`.
  std::map<std::string, std::string> settings;
};

/// Decides whether its node takes new work. A node does so only while all its plug-ins agree.
/// Each is called on a thread of its own: once before the node's first load announcement, and then
/// every `jppf.node.throttling.check.period` ms. One that throws or hangs is reported, and counts
/// as refusing until it answers again.
class ThrottlingPlugin {
 public:
  virtual ~ThrottlingPlugin() = default;

  virtual bool accepts_new_jobs() = 0;
  /// Asked after each refusal, for `covey status` and the log.
  virtual std::string reason() const { return {}; }
  /// Called just before each `accepts_new_jobs`. Copy what the decision needs.
  virtual void observe_node(const NodeSnapshot& /*node*/) {}
};

}  // namespace covey
