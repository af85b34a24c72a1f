#pragma once

#include "covey/protocol.h"

namespace covey {

/// FD_SOCK: notices a dead process by the closing of a TCP connection to it.
LayerType fd_sock_layer();

}  // namespace covey
