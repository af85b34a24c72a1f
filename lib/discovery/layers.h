#pragma once

#include <vector>

#include "covey/protocol.h"

namespace covey {

LayerType mping_layer();
LayerType file_ping_layer();
LayerType dns_ping_layer();

inline std::vector<LayerType> more_discovery_layers() {
  return {mping_layer(), file_ping_layer(), dns_ping_layer()};
}

}  // namespace covey
