#include <fmt/core.h>

#include "covey/error.h"
#include "discovery/beacon.h"
#include "discovery/layers.h"
#include "stack/router_transport.h"

namespace covey {
namespace {

class MulticastPing final : public BeaconDiscovery {
 public:
  MulticastPing(Environment& environment, const Attributes& attributes)
      : BeaconDiscovery(environment), attributes_(attributes) {}

  void start() override {
    ResolvedLayer udp = default_transport(stack().resolved(), "UDP");
    for (const char* name : {"bind_addr", "mcast_addr", "mcast_port", "ip_ttl"}) {
      udp.attributes.set(name, attributes_.value(name), attributes_.written(name));
    }
    const Endpoint& bound = stack().wire().bound;
    if (!attributes_.written("bind_addr")) udp.attributes.set("bind_addr", bound.host(), true);
    open(std::move(udp), "MPING");
  }

 private:
  Attributes attributes_;
};

void validate_mping(const Attributes& attributes) {
  const auto group = Endpoint::parse(attributes.text("mcast_addr"), 0);
  if (group && !group->is_multicast()) {
    throw ConfigError(fmt::format("mcast_addr={} is not a multicast address", group->host()));
  }
}

}  // namespace

LayerType mping_layer() {
  using enum AttributeType;
  return {"MPING",
          "Finds members by IP multicast, for a transport that has none",
          Rank::discovery,
          {{"bind_addr", text, "", "Where to multicast from; by default the transport's address"},
           {.name = "mcast_addr",
            .default_value = "230.5.6.7",
            .help = "The multicast group; ff0e::8:8:8 by default where bind_addr is IPv6",
            .aliases = {"mcast_group_addr"}},
           {"mcast_port", integer, "7555", "The multicast port", 1, 65535},
           {"ip_ttl", integer, "8", "How many routers a multicast may cross", 0, 255}},
          create_layer<MulticastPing>,
          validate_mping};
}

}  // namespace covey
