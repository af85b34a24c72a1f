#include <fmt/core.h>

#include <algorithm>

#include "node/start_checks.h"

namespace covey::tool {
namespace {

/// Hands out TCP ports as the kernel would if the node were alone on its host.
class PortPlan {
 public:
  /// Takes the first free port from `first` to `first + range`, and returns it. Returns 0 if
  /// `first` is 0, which leaves the choice to the kernel. Throws `ConfigError` if none is free.
  std::int64_t take(const std::string& user, const std::string& host, std::int64_t first,
                    std::int64_t range) {
    if (first == 0) return 0;
    for (std::int64_t port = first; port <= first + range; ++port) {
      if (find(host, port) != nullptr) continue;
      taken_.push_back({user, host, port});
      return port;
    }
    throw ConfigError(fmt::format("{} needs port {}, which {} of this node has", user, first,
                                  find(host, first)->user));
  }

 private:
  struct Listener {
    std::string user;
    std::string host;
    std::int64_t port;
  };

  static std::string canonical(const std::string& host) {
    return host == "localhost" || host == "LOOPBACK" ? "127.0.0.1" : host;
  }

  const Listener* find(const std::string& host, std::int64_t port) const {
    const auto found = std::ranges::find_if(taken_, [&](const Listener& other) {
      const bool wildcard =
          other.host == "::" || (other.host == "0.0.0.0" && host.find(':') == std::string::npos);
      return other.port == port &&
             (wildcard || (!host.empty() && canonical(other.host) == canonical(host)));
    });
    return found == taken_.end() ? nullptr : &*found;
  }

  std::vector<Listener> taken_;
};

void take_channel_ports(PortPlan& plan, const ResolvedStack& stack) {
  const ResolvedLayer& transport = stack.layers.front();
  const bool tcp = transport.type->name == "TCP";
  if (!tcp && transport.type->name != "UDP") return;
  const std::string& host = transport.attributes.text("bind_addr");
  std::int64_t port = transport.attributes.integer("bind_port");
  if (tcp)
    port = plan.take("a TCP transport", host, port, transport.attributes.integer("port_range"));

  const ResolvedLayer* fd_sock = stack.find(Rank::fd_sock);
  if (fd_sock == nullptr) return;
  const std::int64_t offset = fd_sock->attributes.integer("offset");
  if (offset != 0 && port == 0) return;
  plan.take("FD_SOCK", host,
            offset != 0 ? port + offset : fd_sock->attributes.integer("start_port"),
            fd_sock->attributes.integer("port_range"));
}

/// DNS records other than SRV carry no port, so DNS_PING assumes the transport's own.
void require_port_for_dns(const ResolvedStack& stack) {
  const ResolvedLayer& transport = stack.layers.front();
  if (transport.type->name != "TCP" && transport.type->name != "UDP") return;
  for (const ResolvedLayer& layer : stack.layers) {
    if (layer.type->name != "DNS_PING" || transport.attributes.integer("bind_port") != 0) continue;
    if (layer.attributes.text("dns_record_type") != "SRV" ||
        layer.attributes.boolean("probe_transport_ports")) {
      throw ConfigError("DNS_PING asks each address at the transport's bind_port, so set that");
    }
  }
}

}  // namespace

void check_ports(config::Settings& keys, const node::AdminOptions& admin,
                 const std::vector<ChannelStack>& channels) {
  PortPlan plan;
  plan.take("the HTTP API (node.basePort)", admin.host, admin.port, 0);
  for (const ChannelStack& channel : channels) {
    try {
      take_channel_ports(plan, channel.stack);
      require_port_for_dns(channel.stack);
    } catch (const ConfigError& error) {
      keys.reject(channel.key_or("node.basePort"), error.what());
    }
  }
}

}  // namespace covey::tool
