#pragma once

#include "covey/protocol.h"

namespace covey {

/// DISCARD: drops frames at random, for trying faults.
LayerType discard_layer();

}  // namespace covey
