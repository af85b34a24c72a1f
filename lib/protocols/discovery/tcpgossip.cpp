#include "protocols/discovery/tcpgossip.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/limits.h"
#include "config/values.h"
#include "covey/error.h"
#include "protocols/codec.h"
#include "protocols/discovery/discovery.h"
#include "stack/child_stack.h"
#include "stack/registry.h"

namespace covey {
namespace {

constexpr std::size_t max_gossip_routers = 16;
/// So many members of a view call an announcer, in case one of them cannot reach it.
constexpr std::ptrdiff_t gossip_callers = 3;

/// Announces this member's endpoint through a tunnel. Those who hear it call there.
class TcpGossip final : public Discovery {
 public:
  TcpGossip(Environment& environment, const Attributes& attributes)
      : Discovery(environment), routers_(attributes.hosts("initial_hosts")) {}

  void start() override {
    const std::string group = ("gossip:" + env().cluster()).substr(0, limits::name_bytes);
    tunnel_.emplace(stack(), tunnel_stack(), group, "through the router",
                    ChildStack::Handlers{[this](Batch&& batch) { call(batch); }, [](Event&&) {}});
  }

 private:
  void find() override {
    tunnel_->stack().send(Batch{.body = Bytes(encode(env().self().endpoint))});
  }

  void call(const Batch& announcement) {
    if (view() != nullptr && view()->find(self_id()) - view()->members.data() >= gossip_callers) {
      return;
    }
    ask(decode_endpoint(announcement.body.view()));
  }

  /// It is protected like the member's own stack: by the same TLS, ENCRYPT and AUTH.
  ResolvedStack tunnel_stack() const {
    const ResolvedStack& own = stack().resolved();
    const ResolvedLayer& transport = own.layers.front();
    ResolvedLayer tunnel{own.registry.find("TUNNEL")};
    for (const Attribute& row : tunnel.type->attributes) {
      const bool shared = row.name.starts_with("tls.") && transport.type->name == "TCP" &&
                          transport.attributes.written(row.name);
      tunnel.attributes.set(
          row.name, shared ? transport.attributes.value(row.name) : config::default_value(row),
          shared);
    }
    tunnel.attributes.set("gossip_router_hosts", routers_, true);
    ResolvedStack resolved;
    resolved.layers.push_back(std::move(tunnel));
    for (const ResolvedLayer& layer : own.layers) {
      if (layer.type->rank == Rank::encrypt || layer.type->rank == Rank::auth) {
        resolved.layers.push_back(layer);
      }
    }
    return resolved;
  }

  std::vector<HostPort> routers_;
  std::optional<ChildStack> tunnel_;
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
