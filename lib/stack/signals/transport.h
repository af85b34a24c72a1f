#pragma once

#include <optional>
#include <string>

#include "covey/endpoint.h"
#include "covey/view.h"

// The signals that go to and from the bottom of the stack: discovery and the transport.
namespace covey {

/// Down, to discovery: another member listens here.
struct Introduce {
  Endpoint peer;
};

/// Down: passed on by each reliable layer once all that it was given has been acknowledged.
struct Drain {};

/// Up, from the transport: `Drain` has come all the way down.
struct Drained {};

/// Down: the time for `Drain` is over. Each reliable layer reports what it has not delivered.
struct DrainExpired {};

/// Up, from discovery or the transport: the search for a group is still under way, so a joiner
/// should not found one yet.
struct Searching {
  /// If set, why discovery cannot tell whether there is a group. A joiner then waits for as long as
  /// the signal is repeated; otherwise it waits only a few seconds. An empty text says that
  /// the obstacle has gone.
  std::optional<std::string> obstacle;
};

/// Up: there are members that this one cannot talk to.
struct Mismatch {
  std::string cause;
  /// The evidence was not authenticated by ENCRYPT or AUTH, so an outsider could have forged it.
  bool forgeable = false;
  bool logged = false;
};

}  // namespace covey
