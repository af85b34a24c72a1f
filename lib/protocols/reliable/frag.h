#pragma once

#include "covey/protocol.h"

namespace covey {

/// FRAG: cuts batches to fit the transport's frames, and puts them together again.
LayerType frag_layer();

}  // namespace covey
