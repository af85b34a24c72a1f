#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "consensus/claims.h"
#include "consensus/raft.h"
#include "covey/channel.h"

namespace covey::coordination {

/// What coordination needs of its channel.
struct ChannelHooks {
  /// These two are thread-safe.
  std::function<void(Event)> post;
  std::function<bool()> on_loop;
  /// These two are for the loop only. The first runs an action as one of the channel's callbacks.
  std::function<void(std::function<void()> action, std::size_t bytes)> enqueue;
  std::function<void(ErrorReport)> report;
};

/// Carries calls from any thread to the RAFT layer, for as long as the channel is open.
class Calls {
 public:
  using Action = std::function<void(const raft::Parts&)>;
  using Start = std::function<void(const raft::Parts&, raft::Client::Done)>;

  explicit Calls(ChannelHooks hooks) : hooks_(std::move(hooks)) {}

  /// Only for use inside an action, which shows that the channel exists.
  const ChannelHooks& hooks() const { return hooks_; }
  /// Does nothing once the channel has closed.
  void post(Action action);
  void report(ErrorReport error);
  /// Whether the caller would hold up the loop, or the state machine, by waiting for it.
  bool would_deadlock();
  /// Starts something on the loop, and waits for its outcome.
  raft::wire::Outcome await(Start start, TimePoint deadline = TimePoint::max());
  /// Wakes all who wait.
  void close();

  std::atomic<std::size_t> watches = 0;  ///< How many the channel has.

 private:
  struct Waiter {
    std::condition_variable woken;
    std::optional<raft::wire::Outcome> outcome;
  };

  const ChannelHooks hooks_;
  std::mutex mutex_;
  bool closed_ = false;
  std::set<Waiter*> waiters_;
};

/// Throws `CoordinationError` if the outcome is a failure. `what` names the operation.
void throw_if_failed(const raft::wire::Outcome& outcome, std::string_view what);

}  // namespace covey::coordination
