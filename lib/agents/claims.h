#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "agents/claim_locks.h"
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
  /// Until `set_cluster`, this node shares its claims with no other.
  explicit Claims(std::string url);

  /// `cluster` is the same for the nodes that may share claims. Those that were made under another
  /// name are given up. Never waits for the database.
  void set_cluster(const std::string& cluster);
  /// Takes the claim unless it is held, waiting a moment for a rival to go. Throws `ClaimRefused`
  /// or `store::Unreachable`.
  void require(const std::string& agent);
  void release(const std::string& agent);

 private:
  bool try_require(const std::string& agent);
  bool take(const std::string& agent);
  void reset();

  const std::string url_;
  std::atomic<std::int64_t> wanted_cluster_;
  std::mutex mutex_;
  std::unique_ptr<ClaimLocks> locks_;
  std::int64_t cluster_ = 0;
  std::set<std::string> held_;
};

}  // namespace covey::agents
