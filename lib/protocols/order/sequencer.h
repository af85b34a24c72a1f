#pragma once

#include "covey/protocol.h"

namespace covey {

/// SEQUENCER: members that stay together deliver all reliable multicasts in one order.
LayerType sequencer_layer();

}  // namespace covey
