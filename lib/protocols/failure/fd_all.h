#pragma once

#include "covey/protocol.h"

namespace covey {

/// FD_ALL: suspects silent members, and bridges broken links through other members.
LayerType fd_all_layer();

}  // namespace covey
