#include "channel/coordination/calls.h"

#include <fmt/core.h>

#include "channel/coordination/guarded_machine.h"
#include "consensus/operations.h"
#include "covey/coordination.h"

namespace covey::coordination {

using raft::wire::Outcome;

void Calls::post(Action action) {
  const std::lock_guard lock(mutex_);
  if (!closed_) hooks_.post(Signal{raft::Call{std::move(action)}});
}

void Calls::report(ErrorReport error) {
  post([this, error = std::move(error)](const raft::Parts& /*parts*/) { hooks_.report(error); });
}

bool Calls::would_deadlock() {
  const std::lock_guard lock(mutex_);
  return !closed_ && (hooks_.on_loop() || GuardedMachine::running_here());
}

Outcome Calls::await(Start start, TimePoint deadline) {
  const auto waiter = std::make_shared<Waiter>();
  // The channel keeps this object for as long as its stack runs.
  post([this, waiter, start = std::move(start)](const raft::Parts& parts) {
    start(parts, [this, waiter](Outcome&& outcome) {
      {
        const std::lock_guard lock(mutex_);
        waiter->outcome = std::move(outcome);
      }
      waiter->woken.notify_one();
    });
  });
  std::unique_lock lock(mutex_);
  waiters_.insert(waiter.get());
  waiter->woken.wait_until(lock, deadline, [&] { return waiter->outcome || closed_; });
  waiters_.erase(waiter.get());
  if (waiter->outcome) return std::move(*waiter->outcome);
  return raft::make_failure(closed_ ? Outcome::CLOSED : Outcome::UNCERTAIN);
}

void Calls::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (Waiter* waiter : waiters_) waiter->woken.notify_one();
}

void throw_if_failed(const Outcome& outcome, std::string_view what) {
  using Kind = CoordinationError::Kind;
  const std::string& reason = outcome.reason();
  switch (outcome.failure()) {
    case Outcome::NONE:
      return;
    case Outcome::REFUSED:
      throw CoordinationError(Kind::refused, fmt::format("{} was refused: {}", what, reason));
    case Outcome::UNAVAILABLE:
      throw CoordinationError(Kind::unavailable, fmt::format("{} was not done: {}", what, reason));
    case Outcome::CLOSED:
      throw CoordinationError(Kind::closed,
                              fmt::format("{} has no result: the channel has closed", what));
    default:
      throw CoordinationError(Kind::uncertain,
                              fmt::format("{} may or may not have been done: {}", what, reason));
  }
}

}  // namespace covey::coordination
