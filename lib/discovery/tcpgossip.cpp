#include <fmt/core.h>

#include "covey/error.h"
#include "discovery/beacon.h"
#include "discovery/layers.h"
#include "stack/registry.h"
#include "stack/router_transport.h"

namespace covey {
namespace {

constexpr std::size_t max_gossip_routers = 16;

class TcpGossip final : public BeaconDiscovery {
 public:
  TcpGossip(Environment& environment, const Attributes& attributes)
      : BeaconDiscovery(environment), routers_(attributes.hosts("initial_hosts")) {}

  void start() override { open(router_transport(stack().resolved(), routers_), "TCPGOSSIP"); }

 private:
  std::vector<HostPort> routers_;
};

void validate_tcpgossip(const Attributes& attributes) {
  const std::size_t routers = attributes.hosts("initial_hosts").size();
  if (routers > 0 && routers <= max_gossip_routers) return;
  throw ConfigError(fmt::format("initial_hosts must name 1 to {} routers", max_gossip_routers));
}

}  // namespace

LayerType tcpgossip_layer() {
  return {.name = "TCPGOSSIP",
          .summary = "Finds members through routers, which carry none of their messages",
          .rank = Rank::discovery,
          .attributes = {{.name = "initial_hosts",
                          .type = AttributeType::hosts,
                          .help = "The routers; the port is 12001 unless written",
                          .required = true}},
          .create = create_layer<TcpGossip>,
          .validate = validate_tcpgossip};
}

}  // namespace covey
