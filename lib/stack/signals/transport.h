#pragma once

#include <string>

#include "covey/endpoint.h"
#include "covey/view.h"

// What the application and the layers signal to the bottom of the stack.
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

/// Up, from discovery or the transport: the search for a group has yet to reach all that it will.
struct Searching {};

/// Up: there are members that this one cannot talk to.
struct Mismatch {
  std::string cause;
  bool forgeable = false;  ///< The signs of it did not pass ENCRYPT or AUTH.
  bool logged = false;
};

}  // namespace covey
