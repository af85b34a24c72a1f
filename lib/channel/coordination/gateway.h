#pragma once

#include <memory>

#include "covey/channel.h"
#include "covey/state_machine.h"
#include "stack/resolve.h"

namespace covey::coordination {

class Calls;
class GuardedMachine;
class Locks;
struct ChannelHooks;

/// Whether the stack names a member of that name as a voter.
bool is_voter(const ResolvedStack& stack, const std::string& name);
/// Throws `ConfigError` for options that do not fit the stack's RAFT, or its lack of one.
void check_options(const ChannelOptions& options, const ResolvedStack& stack);

/// What a channel with RAFT shares with its `Coordination` objects, which may outlive it.
/// Thread-safe.
class Gateway {
 public:
  /// Sends the layer its state machine, which may be null.
  Gateway(ChannelHooks hooks, std::shared_ptr<StateMachine> machine);

  const std::shared_ptr<Calls>& calls() const { return calls_; }
  Locks& locks() const { return *locks_; }

  /// The application is closing the channel, and so gives its locks up.
  void close();
  /// The channel has stopped. Its locks are left to expire, as their holders may still be at work.
  void stop(bool tell_holders);
  /// Once the stack is gone: waits for the application's code that is still running.
  void await_idle();

 private:
  const std::shared_ptr<Calls> calls_;
  const std::shared_ptr<Locks> locks_;
  const std::shared_ptr<GuardedMachine> machine_;
};

}  // namespace covey::coordination
