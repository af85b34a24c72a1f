#pragma once

#include <cstdint>
#include <string>

#include "covey/bytes.h"

// What the channel and the upper layers signal to each other.
namespace covey {

/// Up: the group will not have this member. `connect` fails with the reason.
struct JoinRefused {
  std::string reason;
};

/// Down, before `Connect`: the application gives and takes state.
struct KeepState {};

/// Up: the application is to answer with one `StateGiven`. A new `transfer` starts a new state.
struct StateWanted {
  std::uint64_t transfer = 0;
};

/// Down: the next part of the state, or word that the application could not give it.
struct StateGiven {
  std::uint64_t transfer = 0;
  Bytes part;
  bool last = false;
  bool failed = false;
};

/// Up: the transfer under way ended early.
struct StateUnwanted {};

/// Up: the next part of the state that this member takes over.
struct StateReceived {
  Bytes part;
  bool first = false;
  bool last = false;
};

/// Up: this member's state is the group's from here on, or has ceased to be.
struct StateCurrent {
  bool current = true;
};

}  // namespace covey
