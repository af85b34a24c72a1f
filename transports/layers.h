#pragma once

#include <vector>

#include "covey/protocol.h"

namespace covey {

/// UDP, TCP, TUNNEL and SHARED_LOOPBACK.
std::vector<LayerType> transport_layers();

}  // namespace covey
