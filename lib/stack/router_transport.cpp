#include "stack/router_transport.h"

#include "config/values.h"

namespace covey {

ResolvedLayer default_transport(const ResolvedStack& stack, std::string_view name) {
  ResolvedLayer transport{stack.registry.find(name)};
  for (const Attribute& row : transport.type->attributes) {
    transport.attributes.set(row.name, config::default_value(row), false);
  }
  return transport;
}

ResolvedLayer router_transport(const ResolvedStack& stack, const std::vector<HostPort>& routers) {
  ResolvedLayer tunnel = default_transport(stack, "TUNNEL");
  tunnel.attributes.set("gossip_router_hosts", routers, true);
  const ResolvedLayer& own = stack.layers.front();
  for (const Attribute& row : own.type->attributes) {
    if (row.name.starts_with("tls.") && own.attributes.written(row.name)) {
      tunnel.attributes.set(row.name, own.attributes.value(row.name), true);
    }
  }
  return tunnel;
}

std::vector<HostPort> routers_beside_tcp(const ResolvedLayer& transport) {
  if (transport.type->name != "TCP") return {};
  return transport.attributes.hosts("gossip_router_hosts");
}

}  // namespace covey
