#pragma once

#include <string>

#include "covey/batch.h"

// What FORK and the channel signal to each other. A fork's batches travel between the two as
// signals, so that the layers above FORK, which serve the main channel, never take them for its
// own.
namespace covey {

/// Either way: messages of a fork. They come up whether or not this member has opened it.
struct ForkBatch {
  std::string fork;
  Batch batch;
  /// Going down: the receiver does not queue it for its application, so it needs no credit.
  bool needs_no_credit = false;
};

/// Up: what `Flow` is to the main channel.
struct ForkFlow {
  std::string fork;
  Flow flow;
};

/// Down: what `Pause` is to the main channel.
struct ForkPause {
  std::string fork;
  bool paused = true;
};

/// Down: the application has closed the fork, after its last batch.
struct ForkClosed {
  std::string fork;
};

}  // namespace covey
