#include "transports/wires.h"

#include "covey/error.h"

namespace covey {

std::unique_ptr<Wire> Loop::open_wire(const ResolvedLayer& transport, Environment& environment,
                                      WireReceiver& receiver) {
  const WireSetup setup{*this, transport.attributes, environment, receiver};
  const std::string& name = transport.type->name;
  if (name == "UDP") return open_udp_wire(setup);
  if (name == "TCP") return open_tcp_wire(setup);
  if (name == "TUNNEL") return open_tunnel_wire(setup);
  if (name == "SHARED_LOOPBACK") return open_loopback_wire(setup);
  throw ConfigError(name + " is not a transport");
}

}  // namespace covey
