#include "agents/sql/claims.h"

#include <fmt/core.h>

#include <random>
#include <thread>

#include "store/sql/url.h"

namespace covey::agents {
namespace {

/// When the store's server restarts, the cluster's name changes, and its nodes learn the new name
/// up to a second apart. Until then each sees the others as another cluster, so it waits this long.
constexpr Duration rival_patience = std::chrono::milliseconds(2500);

std::int64_t agent_number(const std::string& agent) {
  return claim_number("covey agent " + agent);
}

}  // namespace

void Claims::set_cluster(const std::string& agent, const std::string& cluster) {
  {
    const std::lock_guard lock(names_mutex_);
    clusters_[agent] = claim_number(cluster);
  }
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) drop_if_renamed(agent);
}

std::int64_t Claims::cluster_of(const std::string& agent) {
  const std::lock_guard lock(names_mutex_);
  return clusters_.at(agent);
}

void Claims::drop_if_renamed(const std::string& agent) {
  const auto held = held_.find(agent);
  if (held != held_.end() && held->second != cluster_of(agent)) reset();
}

void Claims::require(const std::string& agent) {
  for (const TimePoint end = Clock::now() + rival_patience; Clock::now() < end;) {
    if (try_require(agent)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(50 + std::random_device()() % 100));
  }
  throw ClaimRefused(fmt::format(
      "another cluster runs agent {} against {}, so this one does not. Nodes that are to share the "
      "jobs need one store.url (for SQLite, the same file, whatever their working directories); "
      "agents with different jobs need different ids",
      agent, store::sql::location_of(url_)));
}

bool Claims::try_require(const std::string& agent) {
  const std::lock_guard lock(mutex_);
  drop_if_renamed(agent);
  if (locks_ && !locks_->intact()) reset();
  try {
    return checked_.contains(agent) || take(agent);
  } catch (const Error&) {
    reset();
    throw;
  }
}

// The second check finds another cluster that locked at the same moment. Both may then back off.
bool Claims::take(const std::string& agent) {
  if (!locks_) locks_ = open_claim_locks(url_);
  const std::int64_t number = agent_number(agent);
  const std::int64_t cluster = cluster_of(agent);
  if (!held_.contains(agent)) {
    if (locks_->has_rival(number, cluster)) return false;
    locks_->lock(number, cluster);
    held_.emplace(agent, cluster);
  }
  if (!locks_->has_rival(number, cluster)) return checked_.insert(agent).second;
  locks_->unlock(number, held_.extract(agent).mapped());
  checked_.clear();
  return false;
}

void Claims::renew() {
  const std::lock_guard lock(mutex_);
  if (held_.empty()) return reset();
  checked_.clear();
  try {
    locks_->renew();
  } catch (const Error&) {
    reset();
  }
}

void Claims::reset() {
  locks_.reset();
  held_.clear();
  checked_.clear();
}

}  // namespace covey::agents
