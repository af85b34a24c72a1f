#pragma once

#include <cstdint>

#include "covey/bytes.h"

// What STATE_TRANSFER and RELAY2 signal to each other, each as the `value` of a `Signal`.
namespace covey {

/// RELAY2's own part of a state. Down at the provider, in answer to a transfer's first
/// `StateWanted`; up at the joiner, before the first `StateReceived`.
struct StateAnnex {
  std::uint64_t transfer = 0;
  Bytes bytes;
};

/// Down: keep back all multicasts, because this member's state is about to be replaced.
struct BeginReplacement {};

/// Up: the answer. If it is granted, one `EndReplacement` must follow.
struct ReplacementBegun {
  bool granted = false;
};

/// Down: what has become of this member's state.
struct EndReplacement {
  enum class Outcome {
    replaced,   ///< The other members are to take it over.
    untouched,  ///< Nothing has changed.
    spoiled,    ///< The application failed to take the new state, so it needs the others'.
  };

  Outcome outcome = Outcome::untouched;
};

}  // namespace covey
