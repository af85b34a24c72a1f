#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/clock.h"

namespace covey::store {

/// Proof of holding a lease. The store refuses it once the lease has changed hands.
struct Fence {
  std::string name;
  std::int64_t token = 0;
};

/// A name that one holder has at a time: `node/NAME` or `agent/ID`.
struct Lease {
  std::string name;
  std::string holder;         ///< Unique to one run of one process. Empty while the lease is free.
  std::int64_t token = 0;     ///< Rises whenever the holder changes.
  std::int64_t renewals = 0;  ///< Rises whenever the holder renews.

  Fence fence() const { return {name, token}; }
  bool operator==(const Lease&) const = default;
};

inline std::string node_lease(const std::string& node) {
  return "node/" + node;
}

/// Decides when leases have expired, without comparing any two machines' clocks. Not thread-safe.
class LeaseWatch {
 public:
  explicit LeaseWatch(Duration lease) : lease_(lease) {}

  /// Returns the held leases that have been seen unchanged for a full lease. Call it at least
  /// three times a lease, each time right after a write of your own (a renewal, or an `acquire`)
  /// went through: only then could the others have renewed too. A gap of over half a lease starts
  /// every wait afresh, since the store or this process may have been away.
  std::vector<Lease> observe(const std::vector<Lease>& leases, TimePoint now);
  /// Starts every wait afresh. Call it whenever the store was unreachable.
  void reset() { seen_.clear(); }

 private:
  struct Sighting {
    Lease lease;
    TimePoint since;
  };

  Duration lease_;
  TimePoint last_{};
  std::map<std::string, Sighting> seen_;
};

}  // namespace covey::store
