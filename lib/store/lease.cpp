#include "store/lease.h"

#include <utility>

namespace covey::store {

std::vector<Lease> LeaseWatch::observe(const std::vector<Lease>& leases, TimePoint now) {
  if (now - std::exchange(last_, now) > lease_ / 2) reset();
  std::map<std::string, Sighting> seen;
  std::vector<Lease> expired;
  for (const Lease& lease : leases) {
    if (lease.holder.empty()) continue;
    const auto earlier = seen_.find(lease.name);
    const bool unchanged = earlier != seen_.end() && earlier->second.lease == lease;
    const TimePoint since = unchanged ? earlier->second.since : now;
    seen[lease.name] = {lease, since};
    if (now - since >= lease_) expired.push_back(lease);
  }
  seen_ = std::move(seen);
  return expired;
}

}  // namespace covey::store
