#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "agents/sql/claim_locks.h"
#include "covey/error.h"

namespace covey::agents {

/// Another cluster runs the agent against the same database.
class ClaimRefused : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// This node's claims to run agents against one jobs' database. The nodes of one cluster share a
/// claim, and keep all others from it. Thread-safe.
class Claims {
 public:
  explicit Claims(std::string url) : url_(std::move(url)) {}

  /// `cluster` is the same for the nodes that may share the agent's claim. A claim under another
  /// name is given up. Never waits for the database.
  void set_cluster(const std::string& agent, const std::string& cluster);
  /// Takes the claim unless it is held, waiting a moment for a rival to go. Throws `ClaimRefused`
  /// or `store::Unreachable`.
  void require(const std::string& agent);

 private:
  std::int64_t cluster_of(const std::string& agent);
  bool try_require(const std::string& agent);
  bool take(const std::string& agent);
  /// The other agents' claims go with it, and are taken again when they are next required.
  void drop_if_renamed(const std::string& agent);
  void reset();

  const std::string url_;
  std::mutex names_mutex_;
  std::map<std::string, std::int64_t> clusters_;  ///< By agent.
  std::mutex mutex_;
  std::unique_ptr<ClaimLocks> locks_;
  std::map<std::string, std::int64_t> held_;  ///< The cluster's number in each agent's claim.
};

}  // namespace covey::agents
