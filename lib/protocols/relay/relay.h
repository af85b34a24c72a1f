#pragma once

#include "covey/protocol.h"

namespace covey {

/// RELAY2: joins groups at several sites, each with a view of its own, through their masters.
LayerType relay_layer();

}  // namespace covey
