#include "agents/claims.h"

#include <fmt/core.h>

#include <thread>

#include "agents/tables.h"
#include "store/sql/url.h"

namespace covey::agents {
namespace {

/// When a store's server restarts, its cluster's name changes, and the nodes learn of that up to a
/// second apart. Until then they take each other for rivals.
constexpr Duration rival_patience = std::chrono::milliseconds(2500);

std::int64_t agent_number(const std::string& agent) {
  return claim_number("covey agent " + agent);
}

}  // namespace

Claims::Claims(std::string url)
    : url_(std::move(url)), wanted_cluster_(random_id() % ClaimLocks::range) {}

void Claims::set_cluster(const std::string& cluster) {
  wanted_cluster_ = claim_number(cluster);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && cluster_ != wanted_cluster_) reset();
}

void Claims::require(const std::string& agent) {
  for (const TimePoint end = Clock::now() + rival_patience; Clock::now() < end;) {
    if (try_require(agent)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(50 + random_id() % 100));
  }
  throw ClaimRefused(fmt::format(
      "another cluster runs agent {} against {}, so this one does not. Nodes that are to share the "
      "jobs need one store.url (for SQLite, the same file, whatever their working directories); "
      "agents with different jobs need different ids",
      agent, store::sql::location_of(url_)));
}

bool Claims::try_require(const std::string& agent) {
  const std::lock_guard lock(mutex_);
  if (cluster_ != wanted_cluster_ || (locks_ && !locks_->intact())) reset();
  try {
    return held_.contains(agent) || take(agent);
  } catch (const Error&) {
    reset();
    throw;
  }
}

// The second look finds a rival that locked at the same moment. Both may then give way.
bool Claims::take(const std::string& agent) {
  if (!locks_) locks_ = open_claim_locks(url_);
  const std::int64_t number = agent_number(agent);
  if (locks_->has_rival(number, cluster_)) return false;
  locks_->lock(number, cluster_);
  if (!locks_->has_rival(number, cluster_)) return held_.insert(agent).second;
  locks_->unlock(number, cluster_);
  return false;
}

void Claims::release(const std::string& agent) {
  const std::lock_guard lock(mutex_);
  if (held_.erase(agent) == 0) return;
  try {
    locks_->unlock(agent_number(agent), cluster_);
  } catch (const Error&) {
    reset();
  }
}

void Claims::reset() {
  locks_.reset();
  held_.clear();
  cluster_ = wanted_cluster_;
}

}  // namespace covey::agents
