#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "agents/sql/claim_locks.h"
#include "covey/error.h"

namespace covey::agents {

/// Another cluster runs the agent against the same database.
class ClaimRefused : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// A claim is the right to run an agent against one database. The nodes of one cluster share it,
/// and it keeps all other clusters out. This holds one node's claims on one database. Thread-safe.
class Claims {
 public:
  explicit Claims(std::string url) : url_(std::move(url)) {}

  /// Sets the cluster name under which the agent is claimed. Nodes with the same name share the
  /// claim. A claim under another name is given up. Never waits for the database.
  void set_cluster(const std::string& agent, const std::string& cluster);
  /// Takes the claim unless this node has it, and waits briefly if another cluster does. Throws
  /// `ClaimRefused` or `store::Unreachable`.
  void require(const std::string& agent);
  /// Call this every `ClaimLocks::renewal_interval`. A claim that is lost is taken again when it is
  /// next required.
  void renew();

 private:
  std::int64_t cluster_of(const std::string& agent);
  bool try_require(const std::string& agent);
  bool take(const std::string& agent);
  /// Gives up the agent's claim if the cluster's name has changed. The other agents' claims are
  /// given up with it, and are taken again when they are next required.
  void drop_if_renamed(const std::string& agent);
  void reset();

  const std::string url_;
  std::mutex names_mutex_;
  std::map<std::string, std::int64_t> clusters_;  ///< By agent.
  std::mutex mutex_;
  std::unique_ptr<ClaimLocks> locks_;
  std::map<std::string, std::int64_t> held_;  ///< The cluster's number in each agent's claim.
  /// The agents for which no other cluster was found since the locks were last free for a moment.
  std::set<std::string> checked_;
};

}  // namespace covey::agents
