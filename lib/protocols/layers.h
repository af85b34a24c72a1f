#pragma once

#include <vector>

#include "covey/protocol.h"

namespace covey {

/// The layers of this module, apart from SEQUENCER and STATE_TRANSFER.
std::vector<LayerType> protocol_layers();

}  // namespace covey
