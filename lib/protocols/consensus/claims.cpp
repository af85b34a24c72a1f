#include "consensus/claims.h"

#include "consensus/operations.h"

namespace covey::raft {
namespace {

constexpr int renewals_per_lease = 5;
/// A lock is not handed to the application with less than this part of its lease left.
constexpr int least_share_left = 3;

}  // namespace

Claims::Claims(Environment& environment, Peers& peers)
    : environment_(environment), client_(environment, peers, *this) {}

void Claims::open(Handle handle, ClaimRequest request) {
  claims_[handle].request = std::move(request);
  acquire(handle);
}

/// A claim that has lapsed while it waited is made anew, at the back of the queue.
void Claims::acquire(Handle handle) {
  Claim& claim = claims_.at(handle);
  handles_.erase(claim.id);
  claim = {std::move(claim.request), environment_.random() | 1};
  handles_[claim.id] = handle;

  wire::Operation operation = make_operation(wire::Operation::ACQUIRE, claim.request.lock);
  operation.set_wait(claim.request.wait);
  wire::Claim& sent = *operation.add_claims();
  sent.set_id(claim.id);
  sent.set_member(static_cast<std::uint64_t>(environment_.self().id));
  sent.set_member_name(environment_.self().name);
  sent.set_value(claim.request.value);
  sent.set_lease_ms(std::chrono::ceil<std::chrono::milliseconds>(claim.request.lease).count());
  claim.acquiring =
      client_.submit(std::move(operation), claim.request.deadline,
                     [this, handle, now = environment_.now()](wire::Outcome&& outcome) {
                       take_acquired(handle, now, std::move(outcome));
                     });
}

void Claims::take_acquired(Handle handle, TimePoint sent, wire::Outcome&& outcome) {
  const auto entry = claims_.find(handle);
  if (entry == claims_.end()) return;
  Claim& claim = entry->second;
  claim.acquiring = 0;
  if (outcome.failure() != wire::Outcome::NONE) {
    // Whatever became of the request, the caller does not have the lock.
    if (outcome.failure() == wire::Outcome::UNCERTAIN)
      outcome.set_failure(wire::Outcome::UNAVAILABLE);
    return give_up(handle, {.kind = ClaimReport::Kind::failed, .failure = std::move(outcome)});
  }
  if (!outcome.claims().empty()) return confirm(claim, sent, outcome.claims(0).token());
  handles_.erase(claim.id);
  claims_.extract(entry).mapped().request.report({ClaimReport::Kind::taken});
}

void Claims::confirm(Claim& claim, TimePoint sent, std::uint64_t token) {
  // A holder that may have seen its lease run out must not get it back.
  if (claim.told && environment_.now() >= claim.until) return lose(claim);
  claim.until = sent + claim.request.lease * 9 / 10;
  claim.renew_at = sent + claim.request.lease / renewals_per_lease;
  claim.token = std::max(claim.token, token);
  tell_if_held(claim);
  schedule(claim);
}

void Claims::tell_if_held(Claim& claim) {
  if (claim.token == 0) return;
  claim.told |= claim.until - environment_.now() >= claim.request.lease / least_share_left;
  if (claim.told) claim.request.report({ClaimReport::Kind::held, claim.token, claim.until});
}

void Claims::granted(const wire::Claim& granted) {
  const auto handle = handles_.find(granted.id());
  if (handle == handles_.end()) return;
  Claim& claim = claims_.at(handle->second);
  if (claim.told) return;
  claim.token = granted.token();
  tell_if_held(claim);
  schedule(claim);
}

void Claims::leader_changed() {
  for (auto& [handle, claim] : claims_) {
    if (claim.acquiring != 0 || claim.lost) continue;
    claim.renew_at = environment_.now();
    schedule(claim);
  }
}

/// The claim is left to expire, so that the holder has the rest of the lease in which to stop.
void Claims::lose(Claim& claim) {
  claim.lost = true;
  handles_.erase(claim.id);
  ++environment_.counter("locks_lost");
  claim.request.report({.kind = ClaimReport::Kind::lost,
                        .failure = make_failure(wire::Outcome::UNAVAILABLE, client_.trouble())});
}

void Claims::give_up(Handle handle, const ClaimReport& report) {
  const auto tell = claims_.at(handle).request.report;
  release(handle);
  tell(report);
}

/// Only a claim that the voters have lately confirmed shows that another has the lock.
bool Claims::is_queued(const Claim& claim) const {
  return claim.token == 0 && environment_.now() < claim.until;
}

TimePoint Claims::give_up_at(const Claim& claim) const {
  return is_queued(claim) ? claim.request.wait_until : claim.request.deadline;
}

void Claims::schedule(const Claim& claim) {
  if (claim.acquiring != 0 || claim.lost) return;
  const TimePoint now = environment_.now();
  TimePoint due = claim.told ? claim.until : give_up_at(claim);
  if (!renewing_) due = std::min(due, claim.renew_at);
  timer_.start_within(std::clamp(due, now, now + claim.request.lease) - now);
}

void Claims::check() {
  const TimePoint now = environment_.now();
  std::vector<Handle> overdue;
  for (auto& [handle, claim] : claims_) {
    if (claim.acquiring != 0 || claim.lost) continue;
    if (claim.told && now >= claim.until) lose(claim);
    if (!claim.told && now >= give_up_at(claim)) overdue.push_back(handle);
  }
  for (const Handle handle : overdue) {
    const bool taken = is_queued(claims_.at(handle));
    give_up(handle, {.kind = taken ? ClaimReport::Kind::taken : ClaimReport::Kind::failed,
                     .failure = make_failure(wire::Outcome::UNAVAILABLE, client_.trouble())});
  }
  if (!renewing_) renew_due();
  for (const auto& [handle, claim] : claims_) schedule(claim);
}

/// One request renews all that are due, or soon will be.
void Claims::renew_due() {
  const TimePoint now = environment_.now();
  wire::Operation operation = make_operation(wire::Operation::RENEW);
  std::vector<std::uint64_t> ids;
  Duration shortest = longest_lease;
  for (const auto& [handle, claim] : claims_) {
    const Duration lease = claim.request.lease;
    if (claim.lost || claim.renew_at > now + lease / (2 * renewals_per_lease)) continue;
    ids.push_back(claim.id);
    operation.add_claims()->set_id(claim.id);
    shortest = std::min(shortest, lease);
  }
  if (ids.empty()) return;
  renewing_ = true;
  client_.submit(std::move(operation), now + shortest,
                 [this, ids, now](wire::Outcome&& outcome) { take_renewed(ids, now, outcome); });
}

void Claims::take_renewed(const std::vector<std::uint64_t>& ids, TimePoint sent,
                          const wire::Outcome& outcome) {
  renewing_ = false;
  timer_.start({});
  if (outcome.failure() != wire::Outcome::NONE) return;
  std::map<std::uint64_t, std::uint64_t> tokens;
  for (const wire::Claim& alive : outcome.claims()) tokens[alive.id()] = alive.token();
  for (const std::uint64_t id : ids) {
    const auto handle = handles_.find(id);
    if (handle == handles_.end()) continue;
    Claim& claim = claims_.at(handle->second);
    if (tokens.contains(id)) {
      confirm(claim, sent, tokens[id]);
    } else if (claim.told) {
      lose(claim);
    } else {
      acquire(handle->second);
    }
  }
}

void Claims::release(Handle handle, std::function<void()> done) {
  const auto entry = claims_.extract(handle);
  if (!entry) return done ? done() : void();
  const Claim& claim = entry.mapped();
  handles_.erase(claim.id);
  client_.cancel(claim.acquiring);
  wire::Operation operation = make_operation(wire::Operation::RELEASE);
  operation.add_claims()->set_id(claim.id);
  ++releasing_;
  client_.submit(std::move(operation), environment_.now() + claim.request.lease,
                 [this, done = std::move(done)](wire::Outcome&& /*outcome*/) {
                   if (done) done();
                   if (--releasing_ == 0 && after_releases_) std::exchange(after_releases_, {})();
                 });
}

void Claims::release_all() {
  while (!claims_.empty()) release(claims_.begin()->first);
}

void Claims::after_releases(std::function<void()> action) {
  if (releasing_ == 0) return action();
  after_releases_ = std::move(action);
}

}  // namespace covey::raft
