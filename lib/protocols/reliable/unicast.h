#pragma once

#include "covey/protocol.h"

namespace covey {

/// UNICAST: reliable, ordered, flow-controlled messages to one member.
LayerType unicast_layer();

}  // namespace covey
