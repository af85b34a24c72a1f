#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "covey/agent.h"
#include "covey/log.h"
#include "store/store.h"

namespace covey::cluster {
class Cluster;
}

namespace covey::agents {

struct EngineOptions {
  std::vector<AgentSettings> agents;
  store::Options store;
  Duration lease = std::chrono::seconds(6);
  LogSink log;
};

/// Runs one node's agents. Thread-safe. Without agents it has no thread and touches no table.
class Engine final : public Agents {
 public:
  /// Creates the agents' tables if need be, and listens to the cluster, which must not yet be
  /// connected, and must be closed before this is destroyed.
  Engine(EngineOptions options, cluster::Cluster& cluster, store::Store& store);
  /// Calls `stop`.
  ~Engine() override;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Call it once the cluster is connected and the node's name is its own.
  void start();
  /// A throttled node takes no job and no lock. It goes on fetching for a lock that it has.
  void set_throttled(bool throttled);
  /// Waits for the running jobs, gives the others back and frees this node's locks.
  void drain();
  /// The same, but cancels the running jobs first. It also hurries a `drain` on another thread.
  void stop();

  std::vector<AgentStatus> status() const override;
  AgentStatus status(const std::string& id) const override;
  std::int64_t trigger(const std::string& id) override;
  void set_paused(const std::string& id, bool paused) override;
  std::vector<DeadLetter> dead_letters(const std::string& id, const std::string& after,
                                       std::size_t limit) override;
  std::int64_t replay(const std::string& id, const std::vector<std::string>& keys) override;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey::agents
