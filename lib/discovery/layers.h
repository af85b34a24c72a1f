#pragma once

#include <vector>

#include "covey/protocol.h"

namespace covey {

/// PING asks for members by the transport's multicast.
LayerType ping_layer();
/// TCPPING asks a list of hosts.
LayerType tcpping_layer();
/// TCPGOSSIP learns of other members through routers, and then speaks to them directly.
LayerType tcpgossip_layer();
/// MPING finds members by IP multicast, for a transport that has none.
LayerType mping_layer();
/// FILE_PING lists the members in a shared folder.
LayerType file_ping_layer();
/// DNS_PING looks the members up in DNS.
LayerType dns_ping_layer();

/// Every kind of discovery except those that need a database or HTTP, and so are in covey::work.
inline std::vector<LayerType> discovery_layers() {
  return {ping_layer(),  tcpping_layer(),   tcpgossip_layer(),
          mping_layer(), file_ping_layer(), dns_ping_layer()};
}

}  // namespace covey
