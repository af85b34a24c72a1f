#include "covey/coordination.h"

#include <fmt/core.h>

#include <algorithm>

#include "channel/coordination/gateway.h"
#include "channel/coordination/locks.h"
#include "channel/coordination/watcher.h"
#include "channel/deadline.h"
#include "consensus/operations.h"

namespace covey {
namespace {

using coordination::Claim;
using coordination::Gateway;
using raft::make_operation;
using raft::wire::Operation;
using raft::wire::Outcome;

void refuse_if(const std::string& fault, std::string_view what) {
  if (!fault.empty())
    coordination::throw_if_failed(raft::make_failure(Outcome::REFUSED, fault), what);
}

void check_may_wait(const Gateway& gateway, std::string_view what) {
  if (!gateway.calls()->would_deadlock()) return;
  refuse_if("it would wait for its own thread, which is the loop's or the state machine's", what);
}

Outcome perform(const Gateway& gateway, Duration timeout, std::string_view what,
                Operation operation) {
  refuse_if(raft::fault_in(operation), what);
  check_may_wait(gateway, what);
  // The outage that ends a lead would otherwise keep `on_elected` waiting, and so delay
  // `on_deposed`.
  const TimePoint deadline =
      std::min(deadline_after(timeout), coordination::Locks::end_of_lead_here());
  Outcome outcome =
      gateway.calls()->await([sent = std::make_shared<Operation>(std::move(operation)), deadline](
                                 const raft::Parts& parts, raft::Client::Done done) {
        parts.claims.client().submit(std::move(*sent), deadline, std::move(done));
      });
  coordination::throw_if_failed(outcome, what);
  return outcome;
}

Operation with_value(Operation operation, std::optional<std::string_view> value) {
  if (value) operation.set_value(std::string(*value));
  return operation;
}

Operation with_number(Operation operation, std::int64_t number) {
  operation.set_number(number);
  return operation;
}

std::shared_ptr<Claim> open_claim(const Gateway& gateway, Claim::Terms terms) {
  refuse_if(raft::fault_in_claim(terms.lock, terms.options.value, terms.options.lease), "the lock");
  if (!terms.on_granted) check_may_wait(gateway, "the lock");
  return gateway.locks().open(std::move(terms));
}

}  // namespace

Lock& Lock::operator=(Lock&& other) noexcept {
  if (this == &other) return *this;
  unlock();
  claim_ = std::move(other.claim_);
  token_ = other.token_;
  return *this;
}

TimePoint Lock::valid_until() const {
  return claim_ ? claim_->grant().until : TimePoint{};
}

bool Lock::await_loss(Duration timeout) const {
  return !claim_ || std::shared_ptr(claim_)->await_loss(deadline_after(timeout));
}

void Lock::unlock() noexcept {
  if (claim_) std::shared_ptr(claim_)->release();
}

Election& Election::operator=(Election&& other) noexcept {
  if (this == &other) return *this;
  resign();
  claim_ = std::move(other.claim_);
  return *this;
}

std::uint64_t Election::token() const {
  return claim_ ? claim_->grant().token : 0;
}

void Election::resign() noexcept {
  if (claim_) std::shared_ptr(claim_)->release();
}

Watch& Watch::operator=(Watch&& other) noexcept {
  if (this == &other) return *this;
  cancel();
  watcher_ = std::move(other.watcher_);
  return *this;
}

void Watch::cancel() noexcept {
  if (watcher_) std::shared_ptr(watcher_)->cancel();
}

Lock Coordination::lock(std::string_view name, LockOptions options) const {
  if (auto lock = try_lock(name, Duration::max(), std::move(options))) return std::move(*lock);
  throw CoordinationError(CoordinationError::Kind::unavailable,
                          "the wait for the lock was stopped");
}

std::optional<Lock> Coordination::try_lock(std::string_view name, Duration wait,
                                           LockOptions options) const {
  const bool queues = wait > Duration{};
  // It owns the claim from the start, so that the claim is released if waiting throws.
  Lock lock(open_claim(*gateway_, {std::string(name), std::move(options), queues,
                                   deadline_after(queues ? wait : Duration{}),
                                   deadline_after(std::max(wait, timeout_))}),
            0);
  lock.token_ = lock.claim_->await_grant();
  return lock.token_ != 0 ? std::optional(std::move(lock)) : std::nullopt;
}

Election Coordination::campaign(std::string_view name, ElectionOptions options) const {
  if (!options.on_elected) options.on_elected = [](std::uint64_t /*token*/) {};
  return Election(open_claim(*gateway_, {.lock = std::string(name),
                                         .options = {options.lease, std::move(options.value),
                                                     std::move(options.on_deposed)},
                                         .on_granted = std::move(options.on_elected)}));
}

std::optional<Holder> Coordination::holder(std::string_view name) const {
  const Outcome outcome =
      perform(*gateway_, timeout_, "holder", make_operation(Operation::HOLDER, name));
  if (outcome.claims().empty()) return {};
  const raft::wire::Claim& claim = outcome.claims(0);
  return Holder{MemberId{claim.member()}, claim.member_name(), claim.value(), claim.token()};
}

std::int64_t Coordination::add(std::string_view counter, std::int64_t amount) const {
  return perform(*gateway_, timeout_, "add",
                 with_number(make_operation(Operation::ADD, counter), amount))
      .number();
}

std::int64_t Coordination::count(std::string_view counter) const {
  return perform(*gateway_, timeout_, "count", make_operation(Operation::COUNT, counter)).number();
}

bool Coordination::compare_and_set(std::string_view counter, std::int64_t expected,
                                   std::int64_t value) const {
  Operation operation = with_number(make_operation(Operation::SWAP_NUMBER, counter), value);
  operation.set_expected_number(expected);
  return perform(*gateway_, timeout_, "compare-and-set", std::move(operation)).done();
}

void Coordination::put(std::string_view key, std::string_view value) const {
  perform(*gateway_, timeout_, "put", with_value(make_operation(Operation::PUT, key), value));
}

std::optional<std::string> Coordination::get(std::string_view key) const {
  Outcome outcome = perform(*gateway_, timeout_, "get", make_operation(Operation::GET, key));
  return outcome.has_value() ? std::optional(std::move(*outcome.mutable_value())) : std::nullopt;
}

bool Coordination::remove(std::string_view key) const {
  return perform(*gateway_, timeout_, "remove", make_operation(Operation::PUT, key)).done();
}

bool Coordination::compare_and_swap(std::string_view key, std::optional<std::string_view> expected,
                                    std::optional<std::string_view> value) const {
  Operation operation = with_value(make_operation(Operation::SWAP, key), value);
  if (expected) operation.set_expected(std::string(*expected));
  return perform(*gateway_, timeout_, "compare-and-swap", std::move(operation)).done();
}

std::map<std::string, std::string> Coordination::list(std::string_view prefix) const {
  Outcome outcome =
      perform(*gateway_, timeout_, "list", make_operation(Operation::CHANGES, prefix));
  std::map<std::string, std::string> values;
  for (raft::wire::Change& item : *outcome.mutable_changes()) {
    values.emplace_hint(values.end(), item.key(), std::move(*item.mutable_value()));
  }
  return values;
}

Watch Coordination::watch(std::string_view prefix,
                          std::function<void(const MapUpdate&)> on_update) const {
  refuse_if(on_update ? "" : "it has no callback", "watch");
  auto watcher = std::make_shared<coordination::Watcher>(gateway_->calls(), std::string(prefix),
                                                         std::move(on_update));
  watcher->start(perform(*gateway_, timeout_, "watch", make_operation(Operation::CHANGES, prefix)));
  return Watch(std::move(watcher));
}

std::string Coordination::execute(std::string_view command) const {
  return perform(*gateway_, timeout_, "the command",
                 with_value(make_operation(Operation::COMMAND), command))
      .value();
}

std::string Coordination::query(std::string_view question) const {
  return perform(*gateway_, timeout_, "the query",
                 with_value(make_operation(Operation::QUERY), question))
      .value();
}

std::vector<Voter> Coordination::voters() const {
  const Outcome outcome =
      perform(*gateway_, timeout_, "listing the voters", make_operation(Operation::VOTERS));
  std::vector<Voter> voters;
  for (const raft::wire::Voter& voter : outcome.voters().list()) {
    voters.push_back({voter.name(), voter.log() != 0,
                      std::ranges::count(outcome.present(), voter.name()) > 0,
                      voter.name() == outcome.value()});
  }
  return voters;
}

void Coordination::add_voter(std::string_view name) const {
  perform(*gateway_, timeout_, "adding the voter", make_operation(Operation::ADD_VOTER, name));
}

void Coordination::remove_voter(std::string_view name) const {
  // The leader cannot tell a misspelt name from a repeat of a removal that has succeeded.
  if (std::ranges::count(voters(), name, &Voter::name) == 0) {
    refuse_if(fmt::format("{} is no voter", name), "removing the voter");
  }
  perform(*gateway_, timeout_, "removing the voter", make_operation(Operation::REMOVE_VOTER, name));
}

}  // namespace covey
