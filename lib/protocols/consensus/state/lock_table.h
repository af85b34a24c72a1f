#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "consensus/types.h"

namespace covey::raft {

/// The replicated locks: for each, its holder and those who wait, in the order of their coming.
/// It knows no time. The leader watches the leases, and ends them through the log.
class LockTable {
 public:
  struct Place {
    std::string lock;
    std::list<wire::Claim>::iterator claim;
  };

  wire::Outcome acquire(const wire::Operation& operation, std::uint64_t revision);
  wire::Outcome renew(const wire::Operation& operation, std::uint64_t revision);
  /// RELEASE and EXPIRE. The claims that get a lock by it are added to `granted`.
  wire::Outcome end(const wire::Operation& operation, std::uint64_t revision,
                    std::vector<wire::Claim>& granted);
  wire::Outcome holder(const std::string& lock) const;
  /// By their ids.
  const std::map<std::uint64_t, Place>& claims() const { return places_; }

  void save(wire::State& state) const;
  /// Requires an empty table.
  void load(const wire::State& state);

 private:
  wire::Claim& add(const std::string& lock, const wire::Claim& claim);

  std::map<std::string, std::list<wire::Claim>> locks_;  ///< No list is empty.
  std::map<std::uint64_t, Place> places_;
};

}  // namespace covey::raft
