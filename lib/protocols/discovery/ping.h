#pragma once

#include "covey/protocol.h"

namespace covey {

/// PING: asks by the transport's multicast.
LayerType ping_layer();

}  // namespace covey
