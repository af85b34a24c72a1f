#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "covey/error.h"
#include "discovery/discovery.h"
#include "discovery/layers.h"
#include "stack/bind_address_error.h"
#include "stack/rate_limit.h"
#include "stack/registry.h"

namespace covey {
namespace {

class TcpPing final : public Discovery {
 public:
  TcpPing(Environment& environment, const Attributes& attributes)
      : Discovery(environment), port_range_(static_cast<int>(attributes.integer("port_range"))) {
    for (const HostPort& host : attributes.hosts("initial_hosts")) hosts_.push_back({host});
  }

  void start() override;

 private:
  struct InitialHost {
    HostPort written;
    std::vector<Endpoint> addresses;
    bool literal = false;
    bool looking_up = false;
    bool unknown = false;
    RateLimit lookups{std::chrono::seconds(2)};
  };

  void find() override;
  void on_view(const View& view) override;
  void look_up(InitialHost& host);
  void ask_ports(const InitialHost& host);
  bool listed(const Endpoint& endpoint) const;
  std::uint16_t own_first_port() const;
  std::vector<Endpoint> with_own_address(std::vector<Endpoint> addresses) const;
  void check_reachable() const;

  std::vector<InitialHost> hosts_;
  int port_range_;
  std::set<Endpoint> reported_unlisted_;
};

void TcpPing::start() {
  for (InitialHost& host : hosts_) {
    if (host.written.port == 0) host.written.port = own_first_port();
    const auto literal = Endpoint::parse(host.written.host, host.written.port);
    host.literal = literal.has_value();
    if (literal) host.addresses = with_own_address({*literal});
  }
  check_reachable();
}

/// Prefers the port that the stack names to the bound one, which may lie further along the port
/// range.
std::uint16_t TcpPing::own_first_port() const {
  const auto written = stack().resolved().layers.front().attributes.integer("bind_port");
  return written != 0 ? static_cast<std::uint16_t>(written) : stack().wire().bound.port;
}

/// `localhost` means the members on this host, and those listen where this one does.
std::vector<Endpoint> TcpPing::with_own_address(std::vector<Endpoint> addresses) const {
  const Endpoint& bound = stack().wire().bound;
  if (!addresses.empty() && addresses.front().is_loopback() && !bound.is_loopback()) {
    addresses.push_back(bound.with_port(addresses.front().port));
  }
  return addresses;
}

void TcpPing::check_reachable() const {
  const Endpoint& bound = stack().wire().bound;
  if (!bound.is_loopback() || bound != stack().wire().advertised) return;
  for (const InitialHost& host : hosts_) {
    if (!host.literal || host.addresses.front().is_loopback()) continue;
    throw BindAddressError(fmt::format(
        "bind_addr is the loopback address {}, which {} in TCPPING's initial_hosts cannot reach; "
        "set bind_addr to this host's address on their network",
        bound.host(), host.written.host));
  }
}

void TcpPing::find() {
  for (InitialHost& host : hosts_) {
    ask_ports(host);
    if (!host.literal && !host.looking_up && host.lookups.allow(env().now())) look_up(host);
    if (view() == nullptr && host.addresses.empty() && !host.unknown) report_searching();
  }
}

void TcpPing::look_up(InitialHost& host) {
  host.looking_up = true;
  env().resolve(host.written, [this, &host](std::vector<Endpoint> found) {
    host.looking_up = false;
    const auto family = stack().wire().bound.family;
    std::erase_if(found, [&](const Endpoint& address) { return address.family != family; });
    found = with_own_address(std::move(found));
    const bool was_unknown = std::exchange(host.unknown, found.empty());
    if (host.unknown && !was_unknown) {
      env().log(LogLevel::warning,
                fmt::format("host {} in initial_hosts is unknown, or has no address of bind_addr's "
                            "IP version; it will be looked up again",
                            host.written.host));
    }
    if (host.unknown || found == host.addresses) return;
    host.addresses = std::move(found);
    ask_ports(host);
  });
}

void TcpPing::ask_ports(const InitialHost& host) {
  for (const Endpoint& address : host.addresses) {
    const int last = std::min(address.port + port_range_, UINT16_MAX);
    for (int port = address.port; port <= last; ++port) ask(address.with_port(port));
  }
}

bool TcpPing::listed(const Endpoint& endpoint) const {
  const auto covers = [&](const Endpoint& first) {
    return first.with_port(endpoint.port) == endpoint && endpoint.port >= first.port &&
           endpoint.port <= first.port + port_range_;
  };
  return std::ranges::any_of(hosts_, [&](const InitialHost& host) {
    const bool may_be_it = host.addresses.empty() && !host.unknown;
    return may_be_it || std::ranges::any_of(host.addresses, covers);
  });
}

void TcpPing::on_view(const View& view) {
  // A large group should list only a few of its members.
  if (hosts_.empty() || view.members.size() > default_full_mesh) return;
  for (const MemberId id : view.joined) {
    if (reported_unlisted_.size() >= limits::members) return;
    const Member& member = *view.find(id);
    if (id == self_id() || member.endpoint.empty() || listed(member.endpoint)) continue;
    if (!reported_unlisted_.insert(member.endpoint).second) continue;
    env().log(LogLevel::warning,
              fmt::format("{} at {} is missing from initial_hosts. It was learned from the group; "
                          "list it so that it is also found when the listed hosts are down",
                          member.name, member.endpoint.to_string()));
  }
}

}  // namespace

LayerType tcpping_layer() {
  return {.name = "TCPPING",
          .summary = "Finds members by asking a list of hosts",
          .rank = Rank::discovery,
          .attributes = {{.name = "initial_hosts",
                          .type = AttributeType::hosts,
                          .help = "Members to ask; without a port, the transport's bind_port"},
                         {.name = "port_range",
                          .type = AttributeType::integer,
                          .default_value = "1",
                          .help = "How many ports after each listed one are asked too",
                          .max = 1000}},
          .create = create_layer<TcpPing>};
}

}  // namespace covey
