#pragma once

#include "covey/protocol.h"

namespace covey {

/// STATE_TRANSFER: a joiner gets the application's state, then exactly the multicasts after it.
LayerType state_transfer_layer();

}  // namespace covey
