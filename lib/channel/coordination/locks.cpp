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
  std::unique_lock lock(locks_->mutex_);
  changed_.wait(lock, [&] { return phase_ != Phase::waiting; });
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
  locks_->changed_.wait(lock, [&] { return locks_->calling_ != this || locks_->on_own_thread(); });
  if (before == Phase::released || before == Phase::failed) return;
  // The thread of the callbacks must not wait, or another lock's loss would be told late.
  const bool may_wait = before != Phase::lost && !locks_->on_own_thread();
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
  const CloseWait wait(this);
  std::unique_lock lock(mutex_);
  if (wait.would_deadlock() || on_own_thread()) return;
  changed_.wait(lock, [&] { return calling_ == nullptr; });
}

void Locks::serve() {
  pthread_setname_np(pthread_self(), "covey-locks");
  Guard guard(mutex_);
  while (!silent_) {
    TimePoint next = TimePoint::max();
    bool called = false;
    // A callback may add and remove claims.
    for (const auto& claim : std::vector(with_callbacks_.begin(), with_callbacks_.end())) {
      called |= !silent_ && serve_claim(claim, guard, next);
    }
    if (!called && !silent_) changed_.wait_until(guard, next);
  }
}

bool Locks::serve_claim(const std::shared_ptr<Claim>& claim, Guard& guard, TimePoint& next) {
  using Phase = Claim::Phase;
  const Claim::Terms& terms = claim->terms_;
  claim->check_lease();
  if (claim->phase_ == Phase::lost && std::exchange(claim->told_granted_, false)) {
    call(*claim, guard, terms.options.on_lost);
    return true;
  }
  if (claim->phase_ == Phase::held) next = std::min(next, claim->grant_.until);
  if (!terms.on_granted || ended_) return false;
  if (claim->phase_ == Phase::held && !std::exchange(claim->told_granted_, true)) {
    call(*claim, guard, std::bind_front(terms.on_granted, claim->grant_.token));
    return true;
  }
  if (claim->phase_ != Phase::lost && claim->phase_ != Phase::failed) return false;
  if (Clock::now() < claim->retry_at_) {
    next = std::min(next, claim->retry_at_);
    return false;
  }
  if (claim->phase_ == Phase::failed) {
    const std::string text = fmt::format("the candidacy for {} failed, and is tried again: {}",
                                         config::excerpt(terms.lock), claim->failure_.reason());
    calls_->report({text, std::make_exception_ptr(Error(text))});
  }
  claim->send();
  return false;
}

void Locks::call(const Claim& claim, Guard& guard, const std::function<void()>& callback) {
  if (!callback) return;
  calling_ = &claim;
  guard.unlock();
  try {
    const CallbackScope scope(this);
    callback();
  } catch (...) {
    calls_->report({"a lock's callback threw: " + text_of(std::current_exception()),
                    std::current_exception()});
  }
  guard.lock();
  calling_ = nullptr;
  changed_.notify_all();
}

}  // namespace covey::coordination
