#pragma once

#include "covey/protocol.h"

namespace covey {

/// DELAY: holds frames back, for trying faults.
LayerType delay_layer();

}  // namespace covey
