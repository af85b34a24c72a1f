#include "store/lease.h"

#include <algorithm>
#include <utility>

namespace covey::store {

std::vector<Lease> LeaseWatch::observe(const std::vector<Lease>& leases, TimePoint now) {
  const Duration gap = now - std::exchange(last_, now);
  std::map<std::string, Sighting> seen;
  std::vector<Lease> expired;
  shortest_ = own_length_;
  for (const Lease& lease : leases) {
    if (lease.holder.empty()) continue;
    // If a lease's length is unknown, assume a long one.
    const Duration length = lease.length != Duration::zero()
                                ? lease.length
                                : 2 * std::max(own_length_, default_lease_length);
    shortest_ = std::min(shortest_, length);
    const auto earlier = seen_.find(lease.name);
    const bool unchanged = earlier != seen_.end() && earlier->second.lease == lease;
    const TimePoint since = unchanged && gap <= length / 2 ? earlier->second.since : now;
    seen[lease.name] = {lease, since};
    if (now - since >= length) expired.push_back(lease);
  }
  seen_ = std::move(seen);
  return expired;
}

Duration LeaseWatch::interval() const {
  constexpr int renewals_per_lease = 12;
  return std::min(shortest_ / renewals_per_lease, longest_renewal_interval);
}

}  // namespace covey::store
