#pragma once

#include <memory>

#include "transports/loop.h"

namespace covey {

/// What every wire is opened with. All but `attributes` outlive it.
struct WireSetup {
  Loop& loop;
  const Attributes& attributes;
  Environment& environment;
  WireReceiver& receiver;
};

std::unique_ptr<Wire> open_udp_wire(const WireSetup& setup);
std::unique_ptr<Wire> open_tcp_wire(const WireSetup& setup);
std::unique_ptr<Wire> open_tunnel_wire(const WireSetup& setup);
std::unique_ptr<Wire> open_loopback_wire(const WireSetup& setup);

}  // namespace covey
