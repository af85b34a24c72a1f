#pragma once

#include "covey/protocol.h"

namespace covey {

/// TCPGOSSIP: learns of other members through routers, and then speaks to them directly.
LayerType tcpgossip_layer();

}  // namespace covey
