#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agents/local_agent.h"
#include "agents/worker_roster.h"

namespace covey::agents {

class JobsDatabase;

struct EngineOptions {
  /// Each agent must already have been opened with `Store::open_agent`.
  std::vector<AgentSettings> agents;
  std::string store_url = "memory";
  std::string identity;  ///< The identity of the store.
  bool store_outlives_node = true;
  std::shared_ptr<Broker> broker = amqp_broker();
};

/// One node's agents, as a state machine with no thread, clock or socket of its own. Its host feeds
/// it events and calls `advance` after them, and at least every few milliseconds.
class Engine {
 public:
  Engine(const EngineOptions& options, const std::string& site, const runtime::LeaseKeeper& lease,
         runtime::Host& host);

  /// `throttled` says why, if the node takes no new work.
  void advance(bool draining, const std::optional<std::string>& throttled);
  void on_message(const std::string& from, std::string_view data);
  /// The members of the distribution channel, this node included.
  void on_view(std::vector<std::string> members);
  /// Tells every running job and getJobs to stop, since the node will not wait for them.
  void cancel_all();
  /// Call this last, once the worker threads have ended. It reports their results and gives the
  /// other jobs back, partly by messages and partly by the returned call to the store.
  runtime::StoreCall stop();

  /// Whether every agent has done what `Mode::draining` asks.
  bool drained() const;
  /// Returns each agent's status, in order of id.
  std::vector<AgentStatus> status() const;
  /// Names the entries of each `agent.ID.nodes` that match no running node.
  std::vector<std::string> warnings() const;
  /// See `ClusterStatus::agents_elsewhere`.
  std::map<std::string, std::vector<std::string>> agents_elsewhere() const;
  /// Throws `ConfigError` if this node has no such agent.
  LocalAgent& find(const std::string& id);

 private:
  struct Database {
    Database(const std::string& url, runtime::StoreCallQueue& queue);

    const std::shared_ptr<JobsDatabase> shared;
    runtime::Calls renewals;
    TimePoint next_renewal;
  };

  void report_workers(Mode mode, const std::optional<std::string>& throttled);
  void read_fingerprint();
  void renew_claims();

  LocalNode node_;
  WorkerRoster roster_{node_.host, node_.lease.node()};
  Mode reported_mode_ = Mode::working;
  TimePoint next_report_;
  std::map<std::string, LocalAgent> agents_;
  std::map<std::string, Database> databases_;  ///< By URL.
  /// The database of each SQL agent whose claim names the cluster by the store's fingerprint. It is
  /// empty with a memory store.
  std::map<std::string, std::shared_ptr<JobsDatabase>> fingerprinted_;
  runtime::Calls calls_;
  bool has_fingerprint_ = false;
  TimePoint next_fingerprint_;
};

}  // namespace covey::agents
