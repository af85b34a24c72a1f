#pragma once

#include "covey/protocol.h"

namespace covey {

/// GMS: joins, leaves and merges, and the views that follow from them.
LayerType gms_layer();

}  // namespace covey
