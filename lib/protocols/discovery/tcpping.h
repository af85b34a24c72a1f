#pragma once

#include "covey/protocol.h"

namespace covey {

/// TCPPING: asks a list of hosts.
LayerType tcpping_layer();

}  // namespace covey
