#pragma once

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

}  // namespace covey
