#include "consensus/state/lock_table.h"

#include <fmt/core.h>

#include <set>

#include "consensus/operations.h"

namespace covey::raft {
namespace {

void report_claim(const wire::Claim& claim, wire::Outcome& outcome) {
  wire::Claim& reported = *outcome.add_claims();
  reported.set_id(claim.id());
  reported.set_token(claim.token());
}

}  // namespace

wire::Claim& LockTable::add(const std::string& lock, const wire::Claim& claim) {
  auto& queue = locks_[lock];
  places_[claim.id()] = {lock, queue.insert(queue.end(), claim)};
  return queue.back();
}

wire::Outcome LockTable::acquire(const wire::Operation& operation, std::uint64_t revision) {
  const bool taken = locks_.contains(operation.name());
  if (taken && !operation.wait()) return {};
  if (places_.size() >= max_claims || places_.contains(operation.claims(0).id())) {
    return make_failure(wire::Outcome::REFUSED,
                        fmt::format("at most {} locks can be held or awaited at once", max_claims));
  }
  wire::Claim& claim = add(operation.name(), operation.claims(0));
  claim.set_renewed(revision);
  claim.set_token(taken ? 0 : revision);
  wire::Outcome outcome;
  report_claim(claim, outcome);
  return outcome;
}

wire::Outcome LockTable::renew(const wire::Operation& operation, std::uint64_t revision) {
  wire::Outcome outcome;
  for (const wire::Claim& named : operation.claims()) {
    const auto place = places_.find(named.id());
    if (place == places_.end()) continue;
    place->second.claim->set_renewed(revision);
    report_claim(*place->second.claim, outcome);
  }
  return outcome;
}

wire::Outcome LockTable::end(const wire::Operation& operation, std::uint64_t revision,
                             std::vector<wire::Claim>& granted) {
  const bool expires = operation.kind() == wire::Operation::EXPIRE;
  std::set<std::string> changed;
  for (const wire::Claim& named : operation.claims()) {
    const auto place = places_.find(named.id());
    if (place == places_.end()) continue;
    // A renewal may have been committed after the leader last looked.
    if (expires && place->second.claim->renewed() != named.renewed()) continue;
    changed.insert(place->second.lock);
    locks_.at(place->second.lock).erase(place->second.claim);
    places_.erase(place);
  }
  for (const std::string& lock : changed) {
    auto& queue = locks_.at(lock);
    if (queue.empty()) {
      locks_.erase(lock);
    } else if (queue.front().token() == 0) {
      queue.front().set_token(revision);
      granted.push_back(queue.front());
    }
  }
  return {};
}

wire::Outcome LockTable::holder(const std::string& lock) const {
  wire::Outcome outcome;
  if (const auto found = locks_.find(lock); found != locks_.end()) {
    *outcome.add_claims() = found->second.front();
  }
  return outcome;
}

void LockTable::save(wire::State& state) const {
  for (const auto& [name, queue] : locks_) {
    wire::State::Lock& saved = *state.add_locks();
    saved.set_name(name);
    saved.mutable_claims()->Add(queue.begin(), queue.end());
  }
}

void LockTable::load(const wire::State& state) {
  for (const wire::State::Lock& saved : state.locks()) {
    for (const wire::Claim& claim : saved.claims()) add(saved.name(), claim);
  }
}

}  // namespace covey::raft
