#pragma once

#include "covey/protocol.h"

namespace covey {

/// COMPRESS: packs each batch with zstd.
LayerType compress_layer();

}  // namespace covey
