#pragma once

#include "covey/protocol.h"

namespace covey {

/// ENCRYPT: hides and authenticates every frame.
LayerType encrypt_layer();
/// AUTH: authenticates every frame, and leaves it readable.
LayerType auth_layer();

}  // namespace covey
