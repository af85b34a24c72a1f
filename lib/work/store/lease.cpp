#include "store/lease.h"

#include <algorithm>
#include <utility>

namespace covey::store {

std::vector<Lease> LeaseWatch::observe(const std::vector<Lease>& leases, TimePoint now) {
  watch_.begin_round(now);
  std::vector<Lease> expired;
  shortest_ = own_length_;
  for (const Lease& lease : leases) {
    if (lease.holder.empty()) continue;
    // If a lease's length is unknown, assume a long one.
    const Duration length = lease.length != Duration::zero()
                                ? lease.length
                                : 2 * std::max(own_length_, default_lease_length);
    shortest_ = std::min(shortest_, length);
    if (watch_.has_expired(lease.name, lease, length)) expired.push_back(lease);
  }
  return expired;
}

Duration LeaseWatch::interval() const {
  constexpr int renewals_per_lease = 12;
  return std::min(shortest_ / renewals_per_lease, longest_renewal_interval);
}

}  // namespace covey::store
