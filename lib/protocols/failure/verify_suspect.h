#pragma once

#include "covey/protocol.h"

namespace covey {

/// VERIFY_SUSPECT: asks other members before a suspect is given up.
LayerType verify_suspect_layer();

}  // namespace covey
