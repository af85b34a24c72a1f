#pragma once

#include "covey/protocol.h"

namespace covey {

/// FORK: several named channels on one stack, each with flow control of its own.
LayerType fork_layer();

}  // namespace covey
