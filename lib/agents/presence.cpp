#include "agents/presence.h"

#include <fmt/core.h>

#include <set>

namespace covey::agents {
namespace {

constexpr std::string_view presence_prefix = "agents/";

}  // namespace

Presence::Presence(Tables& tables, Duration lease, LogSink log)
    : tables_(tables), log_(std::move(log)), length_(lease), watch_(lease) {
  tick();
  thread_ = std::thread([this] {
    for (bell_.wait(watch_.interval()); !ending_; bell_.wait(watch_.interval())) tick();
  });
}

void Presence::end() {
  if (ending_.exchange(true)) return;
  bell_.ring();
  thread_.join();
  try {
    if (fence_) tables_.store.release(*fence_);
  } catch (const Error& error) {
    if (log_) log_(LogLevel::debug, fmt::format("agents: left to expire: {}", error.what()));
  }
}

void Presence::tick() {
  try {
    renew();
    if (held_) reap();
  } catch (const Error&) {
    watch_.reset();  // Each agent reports the store's absence itself.
  }
}

void Presence::renew() {
  if (fence_ && tables_.store.renew(*fence_)) return;
  held_ = false;
  const std::string name = std::string(presence_prefix) + node_of(tables_.holder);
  store::Lease lease = tables_.store.acquire(name, tables_.holder, {}, length_);
  // A starting node has won its name, so whoever had it before is dead.
  if (!fence_ && lease.holder != tables_.holder) {
    lease = tables_.store.acquire(name, tables_.holder, lease, length_);
  }
  if (lease.holder != tables_.holder) return;
  fence_ = lease.fence();
  held_ = true;
}

void Presence::reap() {
  std::vector<store::Lease> nodes;
  std::vector<store::Lease> locks;
  std::set<std::string> live;
  for (store::Lease& lease : tables_.store.leases("agent")) {
    const bool node = lease.name.starts_with(presence_prefix);
    if (node) live.insert(lease.holder);
    (node ? nodes : locks).push_back(std::move(lease));
  }
  for (const store::Lease& expired : watch_.observe(nodes, Clock::now())) {
    if (tables_.store.revoke(expired)) live.erase(expired.holder);
  }
  for (const store::Lease& lock : locks) {
    if (live.contains(lock.holder) || !tables_.store.revoke(lock) || !log_) continue;
    log_(LogLevel::warning, fmt::format("freed the lock {}, since {} no longer renews it",
                                        lock.name, node_of(lock.holder)));
  }
}

}  // namespace covey::agents
