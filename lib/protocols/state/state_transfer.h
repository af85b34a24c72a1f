#pragma once

#include "covey/protocol.h"

namespace covey {

/// A signal up: this multicast is not delivered, because the state that came contains it.
struct CoveredByState {
  Batch batch;
};

/// STATE_TRANSFER: a joiner gets the application's state, then exactly the multicasts after it.
LayerType state_transfer_layer();

}  // namespace covey
