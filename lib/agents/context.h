#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "agents/bell.h"
#include "agents/messages.h"
#include "agents/settings.h"
#include "cluster/cluster.h"

namespace covey::agents {

/// What the parts of one agent on one node share. Thread-safe.
struct Context {
  const AgentSettings settings;
  cluster::Cluster& cluster;
  const LogSink sink;
  /// Wakes the thread that follows the agent's state and, with the lock, drives its passes.
  const std::shared_ptr<Bell> bell = std::make_shared<Bell>();

  std::atomic<bool> state_changed = false;  ///< The ledger is worth reading now.
  std::atomic<bool> leaving = false;        ///< The node drains or stops.
  std::atomic<bool> cancelled = false;      ///< It does not wait for running jobs.

  /// Has the lock holder, which may be this node, end the passes that the objection applies to.
  void object(const State& state, const Objection& objection) const {
    send(state.holder, objection);
  }

  const std::string& node() const { return cluster.node(); }

  void log(LogLevel level, std::string_view text) const {
    if (sink) sink(level, "agent " + settings.id + ": " + std::string(text));
  }
  bool send(const std::string& to, const Body& body, Duration patience = {}) const {
    return cluster.send(cluster::Topic::agents, to, encode(settings.id, body), patience) ==
           Status::ok;
  }
  Reply request(const std::string& to, const Body& body) const {
    return cluster.request(cluster::Topic::agents, to, encode(settings.id, body),
                           std::chrono::seconds(2));
  }
  void nudge_others(Nudge nudge) const {
    cluster.multicast(cluster::Topic::agents, encode(settings.id, nudge));
  }
};

}  // namespace covey::agents
