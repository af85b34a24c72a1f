#pragma once

#include "covey/protocol.h"

namespace covey {

/// FD_ALL: suspects silent members, and bridges broken links through other members.
LayerType fd_all_layer();

/// For how long a member may be silent before FD_ALL with these attributes suspects it.
Duration silence_limit(const Attributes& fd_all);

}  // namespace covey
