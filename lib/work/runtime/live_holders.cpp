#include "runtime/live_holders.h"

#include <utility>

namespace covey::runtime {

void LiveHolders::observe(const std::vector<store::Lease>& leases, const std::string& own,
                          TimePoint now) {
  std::map<std::string, store::Lease> unchanged;
  for (const store::Lease& lease : leases) {
    const auto earlier = unchanged_.find(lease.holder);
    const bool same = !first_look_ || (earlier != unchanged_.end() && earlier->second == lease);
    if (same && lease.holder != own) unchanged.emplace(lease.holder, lease);
  }
  unchanged_ = std::move(unchanged);
  latest_ = leases;
  if (!first_look_) first_look_ = now;
  settled_ = unchanged_.empty() || now - *first_look_ > 2 * store::longest_renewal_interval;
}

std::vector<std::string> LiveHolders::holders() const {
  std::vector<std::string> live;
  for (const store::Lease& lease : latest_) {
    if (!unchanged_.contains(lease.holder)) live.push_back(lease.holder);
  }
  return live;
}

}  // namespace covey::runtime
