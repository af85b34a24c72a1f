#pragma once

#include "covey/protocol.h"

namespace covey {

/// MERGE: finds other groups of the cluster, and decides which takes the other in.
LayerType merge_layer();

}  // namespace covey
