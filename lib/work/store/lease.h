#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/expiry_watch.h"
#include "covey/clock.h"

namespace covey::store {

/// What this release's nodes can do. It rises with each release that adds something which all nodes
/// must have before any uses it, and is recorded with every lease.
inline constexpr std::int64_t feature_level = 2;
inline constexpr Duration default_lease_length = std::chrono::seconds(6);
/// A holder renews at least this often, however long its lease is. Others can then tell within a
/// second that it is alive, and the holder notices as quickly if its store has been restored.
inline constexpr Duration longest_renewal_interval = std::chrono::milliseconds(500);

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
  Duration length{};          ///< Chosen by the holder. Zero in a store that is `outdated`.
  std::int64_t level = 0;     ///< The holder's `feature_level`.

  Fence fence() const { return {name, token}; }
  bool operator==(const Lease&) const = default;
};

inline std::string node_lease(const std::string& node) {
  return "node/" + node;
}

/// Decides when the store's leases have expired. Not thread-safe.
class LeaseWatch {
 public:
  explicit LeaseWatch(Duration own_length) : own_length_(own_length), shortest_(own_length) {}

  /// Returns the held leases that have been seen unchanged for their whole length. Call it every
  /// `interval`, right after a successful renewal or `acquire`, which shows that the others could
  /// have renewed too.
  std::vector<Lease> observe(const std::vector<Lease>& leases, TimePoint now);
  /// Starts every wait afresh. Call it whenever the store was unreachable.
  void reset() { watch_.reset(); }
  /// How often to renew and to observe: often enough for the shortest lease in sight.
  Duration interval() const;

 private:
  Duration own_length_;
  Duration shortest_;
  ExpiryWatch<std::string, Lease> watch_;
};

}  // namespace covey::store
