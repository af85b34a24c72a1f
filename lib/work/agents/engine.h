#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agents/local_agent.h"

namespace covey::agents {

class Claims;

struct EngineOptions {
  /// Each has been opened in the store, by `Store::open_agent`.
  std::vector<AgentSettings> agents;
  std::string store_url = "memory";
  std::string identity;  ///< The store's.
  bool store_outlives_node = true;
};

/// One node's agents, as a state machine with no thread, clock or socket of its own. Its host feeds
/// it events and calls `advance` after them, and at least every few milliseconds.
class Engine {
 public:
  Engine(const EngineOptions& options, const runtime::LeaseKeeper& lease, runtime::Host& host);

  void advance(Mode mode);
  void on_message(const std::string& from, std::string_view data);
  /// The members of the distribution channel, this node included.
  void on_view(std::vector<std::string> members) { node_.members = std::move(members); }
  /// Tells every running job and getJobs to stop, since the node will not wait for them.
  void cancel_all();

  /// Whether every agent has done what `Mode::draining` asks.
  bool drained() const;
  /// In order of id.
  std::vector<AgentStatus> status() const;
  /// Throws `ConfigError` if this node has no such agent.
  LocalAgent& find(const std::string& id);

 private:
  void read_fingerprint();

  Surroundings node_;
  std::map<std::string, LocalAgent> agents_;
  /// For each agent with SQL, if the store's fingerprint is its cluster's name in the jobs'
  /// database.
  std::map<std::string, std::shared_ptr<Claims>> claims_;
  runtime::Calls calls_;
  bool has_fingerprint_ = false;
  TimePoint next_fingerprint_;
};

}  // namespace covey::agents
