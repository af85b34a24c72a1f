#include "simulated/stand_ins.h"

#include <algorithm>
#include <array>
#include <utility>

#include "simulated/network.h"

namespace covey::sim {
namespace {

constexpr std::int64_t stand_in_port = 7800;

bool asks_real_hosts(const ResolvedLayer& layer) {
  constexpr std::array<std::string_view, 7> names{"TCPPING",   "TCPGOSSIP", "FILE_PING", "DNS_PING",
                                                  "JDBC_PING", "KUBE_PING", "S3_PING"};
  return std::ranges::count(names, layer.type->name) > 0;
}

/// The hosts have no port, so TCPPING takes the transport's.
ResolvedLayer tcpping_of(const Registry& registry, std::size_t machines) {
  std::vector<HostPort> hosts(machines);
  for (Machine machine = 0; machine < machines; ++machine) {
    hosts[machine].host = address_of(machine).host();
  }
  ResolvedLayer layer{registry.find("TCPPING")};
  layer.attributes.set("initial_hosts", std::move(hosts), true);
  layer.attributes.set("port_range", std::int64_t{0}, true);
  return layer;
}

}  // namespace

std::vector<std::string> fit_to_simulator(ResolvedStack& stack, std::size_t machines) {
  std::vector<std::string> notes;
  std::vector<ResolvedLayer> fitted;
  bool listed = false;
  for (ResolvedLayer& layer : stack.layers) {
    if (layer.type->name == "RELAY2") {
      notes.emplace_back("RELAY2 is left out: the simulated group is one site");
    } else if (asks_real_hosts(layer)) {
      notes.push_back(layer.type->name + " is replaced by a list of the simulated machines");
      if (!std::exchange(listed, true)) fitted.push_back(tcpping_of(stack.registry, machines));
    } else {
      fitted.push_back(std::move(layer));
    }
  }
  Attributes& transport = fitted.front().attributes;
  if (listed && transport.integer("bind_port") == 0)
    transport.set("bind_port", stand_in_port, true);
  stack.layers = std::move(fitted);
  return notes;
}

}  // namespace covey::sim
