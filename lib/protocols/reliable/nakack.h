#pragma once

#include "covey/protocol.h"

namespace covey {

/// NAKACK: reliable, ordered, flow-controlled multicast.
LayerType nakack_layer();

}  // namespace covey
