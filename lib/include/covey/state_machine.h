#pragma once

#include <string>
#include <string_view>

#include "covey/export.h"

namespace covey {

/// An application's own replicated state, for a stack with RAFT. Each voter has one, which must be
/// empty when its channel opens. All of them get the same commands in the same order, and again
/// after a restart. The calls come one at a time, on threads of the channel's own, and may not use
/// the channel.
///
/// A result may depend only on the state and the command: not on time, chance or the machine.
/// Report a bad command in the result. An exception fails the channel, as its state may now differ
/// from the other voters'.
class COVEY_API StateMachine {
 public:
  virtual ~StateMachine() = default;

  /// Must be equal at all voters, and stay the same once a command has been applied. A log that was
  /// written for one name is refused by a machine of another.
  virtual std::string name() const = 0;
  virtual std::string apply(std::string_view command) = 0;
  /// Runs at the leader only.
  virtual std::string query(std::string_view question) const = 0;
  /// The whole state, in at most 1 GiB.
  virtual std::string snapshot() const = 0;
  /// Replaces the whole state.
  virtual void restore(std::string_view snapshot) = 0;
};

}  // namespace covey
