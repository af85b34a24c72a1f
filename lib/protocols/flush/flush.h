#pragma once

#include "covey/protocol.h"

namespace covey {

/// FLUSH: virtual synchrony.
LayerType flush_layer();

}  // namespace covey
