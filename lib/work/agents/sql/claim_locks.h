#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace covey::agents {

/// Shared locks in a jobs' database, each on a pair of numbers: an agent's and a cluster's. They
/// need no table and no privilege, and end with this object or its process. Not thread-safe. Calls
/// throw `store::Unreachable`.
class ClaimLocks {
 public:
  /// Both numbers are below this.
  static constexpr std::int64_t range = std::int64_t{1} << 31;

  static constexpr std::chrono::seconds renewal_interval{5};

  virtual ~ClaimLocks() = default;

  /// False once the locks may have been lost.
  virtual bool intact() = 0;
  /// Call this every `renewal_interval`. The locks may be free for a moment meanwhile.
  virtual void renew() = 0;
  virtual void lock(std::int64_t agent, std::int64_t cluster) = 0;
  virtual void unlock(std::int64_t agent, std::int64_t cluster) = 0;
  /// Whether anyone has locked this agent with another cluster's number.
  virtual bool has_rival(std::int64_t agent, std::int64_t cluster) = 0;
};

std::unique_ptr<ClaimLocks> open_claim_locks(const std::string& url);

/// A number below `ClaimLocks::range`, the same in every release.
std::int64_t claim_number(const std::string& text);

}  // namespace covey::agents
