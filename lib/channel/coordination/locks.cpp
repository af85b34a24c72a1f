#include "channel/coordination/locks.h"

#include <fmt/core.h>
#include <pthread.h>

#include "channel/callbacks.h"
#include "channel/deadline.h"
#include "channel/waits.h"
#include "config/text.h"
#include "consensus/operations.h"

namespace covey::coordination {
namespace {

constexpr Duration longest_unlock = std::chrono::seconds(2);
constexpr Duration candidacy_retry = std::chrono::seconds(1);

thread_local Claim* elected_here = nullptr;

}  // namespace

void Claim::send() {
  phase_ = Phase::waiting;
  if (locks_->ended_) {
    failure_ = raft::make_failure(raft::wire::Outcome::CLOSED);
    return enter(Phase::failed);
  }
  const auto earlier = std::exchange(handle_, ++locks_->last_handle_);
  const auto report = [self = shared_from_this(), handle = handle_](const raft::ClaimReport& news) {
    const std::lock_guard lock(self->locks_->mutex_);
    if (self->handle_ == handle) self->take(news);
  };
  const raft::ClaimRequest request{terms_.lock, terms_.options.value, terms_.options.lease,
                                   terms_.wait, terms_.wait_until,    terms_.deadline,
                                   report};
  locks_->calls_->post([earlier, handle = handle_, request](const raft::Parts& parts) {
    parts.claims.release(earlier);
    parts.claims.open(handle, request);
  });
}

void Claim::take(const raft::ClaimReport& report) {
  using Kind = raft::ClaimReport::Kind;
  check_lease();
  if (phase_ != Phase::waiting && phase_ != Phase::held) return;
  if (report.kind == Kind::held) {
    grant_ = {report.token, report.until};
    if (phase_ == Phase::waiting) enter(Phase::held);
    return;
  }
  failure_ = report.failure;
  if (report.kind == Kind::taken) failure_.Clear();
  enter(report.kind == Kind::lost ? Phase::lost : Phase::failed);
}

void Claim::check_lease() {
  if (phase_ == Phase::held && Clock::now() >= grant_.until) enter(Phase::lost);
}

void Claim::enter(Phase phase) {
  phase_ = phase;
  // A new claim releases the old, so a deposed leader first has the rest of its lease to stop.
  retry_at_ = Clock::now() + (phase == Phase::lost ? terms_.options.lease / 10 : candidacy_retry);
  changed_.notify_all();
  if (terms_.on_granted || terms_.options.on_lost) locks_->changed_.notify_all();
}

std::uint64_t Claim::await_grant() {
  const std::stop_token& stop = terms_.options.stop;
  const std::stop_callback wake(stop, [this] {
    const std::lock_guard lock(locks_->mutex_);
    changed_.notify_all();
  });
  std::unique_lock lock(locks_->mutex_);
  changed_.wait(lock, [&] { return phase_ != Phase::waiting || stop.stop_requested(); });
  if (phase_ == Phase::waiting) return 0;
  if (phase_ != Phase::failed) {
    told_granted_ = true;
    enter(phase_);
    return grant_.token;
  }
  throw_if_failed(failure_, "locking " + config::excerpt(terms_.lock));
  return 0;
}

Claim::Grant Claim::grant() {
  const std::lock_guard lock(locks_->mutex_);
  check_lease();
  return phase_ == Phase::held ? grant_ : Grant{};
}

bool Claim::await_loss(TimePoint deadline) {
  std::unique_lock lock(locks_->mutex_);
  for (check_lease(); phase_ == Phase::held && Clock::now() < deadline; check_lease()) {
    changed_.wait_until(lock, std::min(deadline, TimePoint(grant_.until)));
  }
  return phase_ != Phase::held;
}

void Claim::release() {
  std::unique_lock lock(locks_->mutex_);
  const Phase before = phase_;
  enter(Phase::released);
  locks_->claims_.erase(shared_from_this());
  locks_->with_callbacks_.erase(shared_from_this());
  locks_->await_callback(shared_from_this(), lock);
  if (before == Phase::released || before == Phase::failed) return;
  const bool may_wait = before != Phase::lost;
  const auto release = [handle = handle_](const raft::Parts& parts, raft::Client::Done done) {
    parts.claims.release(handle, [done = std::move(done)] { done({}); });
  };
  lock.unlock();
  Calls& calls = *locks_->calls_;
  calls.await(release,
              deadline_after(may_wait && !calls.would_deadlock() ? longest_unlock : Duration{}));
}

Locks::~Locks() {
  if (thread_.joinable()) thread_.detach();
}

std::shared_ptr<Claim> Locks::open(Claim::Terms terms) {
  const bool has_callbacks = terms.on_granted || terms.options.on_lost;
  auto claim = std::make_shared<Claim>(shared_from_this(), std::move(terms));
  const std::lock_guard lock(mutex_);
  if (has_callbacks && !ended_ && !thread_.joinable()) {
    thread_ = std::thread([self = shared_from_this()] { self->serve(); });
  }
  if (!ended_) claims_.insert(claim);
  if (!ended_ && has_callbacks) with_callbacks_.insert(claim);
  claim->send();
  return claim;
}

void Locks::end(bool tell) {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  silent_ |= !tell;
  for (const auto& claim : claims_) {
    if (claim->phase_ == Claim::Phase::held) claim->enter(Claim::Phase::lost);
    if (claim->phase_ == Claim::Phase::waiting) claim->send();
  }
  changed_.notify_all();
}

void Locks::await_idle() {
  Guard guard(mutex_);
  for (const auto& claim : std::set(calling_)) await_callback(claim, guard);
}

void Locks::await_callback(const std::shared_ptr<Claim>& claim, Guard& guard) {
  if (!calling_.contains(claim)) return;
  const CloseWait wait(claim.get());
  if (!wait.would_deadlock()) changed_.wait(guard, [&] { return !calling_.contains(claim); });
}

TimePoint Locks::end_of_lead_here() {
  return elected_here != nullptr ? elected_here->grant().until : TimePoint::max();
}

void Locks::serve() {
  pthread_setname_np(pthread_self(), "covey-locks");
  Guard guard(mutex_);
  while (!silent_) {
    TimePoint next = TimePoint::max();
    for (const auto& claim : with_callbacks_) serve_claim(claim, next);
    changed_.wait_until(guard, next);
  }
}

void Locks::serve_claim(const std::shared_ptr<Claim>& claim, TimePoint& next) {
  using Phase = Claim::Phase;
  const Claim::Terms& terms = claim->terms_;
  claim->check_lease();
  const bool loss_due = claim->phase_ == Phase::lost && claim->told_granted_;
  if (claim->phase_ == Phase::held) next = std::min(next, claim->grant_.until);
  if (calling_.contains(claim)) {
    // A tenth of the lease is left at the loss.
    if (!loss_due || claim->told_late_) return;
    if (Clock::now() < claim->retry_at_) return void(next = std::min(next, claim->retry_at_));
    claim->told_late_ = true;
    return report(
        fmt::format("another member may lead {} now, but on_deposed waits for on_elected "
                    "to return",
                    config::excerpt(terms.lock)));
  }
  if (loss_due) {
    claim->told_granted_ = claim->told_late_ = false;
    if (terms.options.on_lost) return start_callback(claim, terms.options.on_lost);
  }
  if (!terms.on_granted || ended_) return;
  if (claim->phase_ == Phase::lost || claim->phase_ == Phase::failed) stand_again(*claim, next);
  if (claim->phase_ != Phase::held || std::exchange(claim->told_granted_, true)) return;
  start_callback(claim, [elected = claim.get(), token = claim->grant_.token] {
    elected_here = elected;
    elected->terms_.on_granted(token);
  });
}

void Locks::stand_again(Claim& claim, TimePoint& next) {
  if (Clock::now() < claim.retry_at_) return void(next = std::min(next, claim.retry_at_));
  if (claim.phase_ == Claim::Phase::failed) {
    report(fmt::format("the candidacy for {} failed, and is tried again: {}",
                       config::excerpt(claim.terms_.lock), claim.failure_.reason()));
  }
  claim.send();
}

void Locks::start_callback(const std::shared_ptr<Claim>& claim, std::function<void()> callback) {
  try {
    std::thread(&Locks::run_callback, shared_from_this(), claim, std::move(callback)).detach();
    calling_.insert(claim);
  } catch (const std::system_error& error) {
    report(fmt::format("no thread could be started for a callback of the lock {}: {}",
                       config::excerpt(claim->terms_.lock), error.what()));
  }
}

void Locks::run_callback(const std::shared_ptr<Claim>& claim,
                         const std::function<void()>& callback) {
  try {
    const CallbackScope scope(claim.get());
    callback();
  } catch (...) {
    calls_->report({"a lock's callback threw: " + text_of(std::current_exception()),
                    std::current_exception()});
  }
  const std::lock_guard lock(mutex_);
  calling_.erase(claim);
  changed_.notify_all();
}

void Locks::report(const std::string& text) {
  calls_->report({text, std::make_exception_ptr(Error(text))});
}

}  // namespace covey::coordination
