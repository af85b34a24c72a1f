#pragma once

#include <functional>
#include <string>

#include "covey/protocol.h"
#include "stack/host.h"

namespace covey {

/// What built-in layers may use beyond the public `Environment`.
class StackEnvironment : public Environment {
 public:
  /// Every environment that a stack hands out is one of these.
  static StackEnvironment& of(Environment& environment) {
    return static_cast<StackEnvironment&>(environment);
  }

  /// For side sockets and child stacks, whose callbacks must go through `enter`.
  virtual Host& host() = 0;
  /// Runs `action` as this layer: at once, or as soon as the layer is not in the middle of a call.
  virtual void enter(std::function<void()> action) = 0;
  virtual const ResolvedStack& resolved() const = 0;
  /// Valid from `Protocol::start` on.
  virtual const WireInfo& wire() const = 0;
  /// The handler from `StackIdentity`, which may be empty.
  virtual const std::function<void(const Endpoint&)>& on_other_cluster() const = 0;
  /// Adds to what views say of this member. Only before `Connect` has reached GMS.
  virtual void advertise(const std::string& key, std::string value) = 0;
};

}  // namespace covey
