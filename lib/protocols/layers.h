#pragma once

#include <vector>

#include "covey/protocol.h"

namespace covey {

/// Discovery, failure detection, reliable delivery, membership and fault injection.
std::vector<LayerType> protocol_layers();

}  // namespace covey
