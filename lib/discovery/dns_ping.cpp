#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "config/values.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "discovery/dns_client.h"
#include "discovery/layers.h"
#include "stack/stack_environment.h"

namespace covey {
namespace {

constexpr std::size_t max_dns_endpoints = 4096;
constexpr const char* port_needed =
    "DNS_PING asks each address at the transport's bind_port, so set that";

/// Reads `ADDRESS`, `ADDRESS:PORT`, `[IPV6]:PORT` or `ADDRESS[PORT]`, with or without `dns://`.
Endpoint dns_server(const Attributes& attributes) {
  std::string text = attributes.text("dns_address");
  if (text.empty()) return {};
  if (text.starts_with("dns://")) text.erase(0, 6);
  const std::size_t colon = text.rfind(':');
  if (text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(1, text.size() - 2);
  } else if (text.starts_with('[') && colon != std::string::npos && text[colon - 1] == ']') {
    text = fmt::format("{}[{}]", text.substr(1, colon - 2), text.substr(colon + 1));
  } else if (std::ranges::count(text, ':') == 1) {
    text = fmt::format("{}[{}]", text.substr(0, colon), text.substr(colon + 1));
  }
  const auto hosts =
      std::get<std::vector<HostPort>>(config::parse_value({.type = AttributeType::hosts}, text));
  const auto server = hosts.size() == 1
                          ? Endpoint::parse(hosts[0].host, hosts[0].port ? hosts[0].port : 53)
                          : std::nullopt;
  if (!server) throw ConfigError("dns_address must be one IP address, with or without a port");
  return *server;
}

class DnsDirectory final : public Directory {
 public:
  DnsDirectory(const Attributes& attributes, const Attributes& transport)
      : names_(config::split(attributes.text("dns_query"), ", ")),
        type_(attributes.text("dns_record_type")),
        server_(dns_server(attributes)),
        probe_(attributes.boolean("probe_transport_ports")),
        port_(static_cast<std::uint16_t>(transport.integer("bind_port"))),
        port_range_(static_cast<int>(transport.integer("port_range"))) {
    if (port_ == 0 && (type_ != "SRV" || probe_)) throw ConfigError(port_needed);
  }

  std::vector<Endpoint> list() override {
    DnsClient client(server_);
    const std::vector<Endpoint> records = client.addresses(hosts(client), family());
    std::vector<Endpoint> members;
    std::vector<Endpoint> portless;
    for (const Endpoint& record : records) {
      if (record.port != 0) members.push_back(record);
      if (record.port == 0 || probe_) portless.push_back(record);
    }
    if (port_ == 0 && members.empty()) throw Error(port_needed);
    // The lowest ports come first, so that the limit on entries leaves out no host.
    const int last = port_ == 0 ? -1 : std::min(port_ + port_range_, UINT16_MAX);
    for (int port = port_; port <= last && members.size() < max_dns_endpoints; ++port) {
      for (const Endpoint& host : portless) members.push_back(host.with_port(port));
    }
    members.resize(std::min(members.size(), max_dns_endpoints));
    return members;
  }

 private:
  Endpoint::Family family() const {
    if (type_ == "A") return Endpoint::Family::v4;
    return type_ == "AAAA" ? Endpoint::Family::v6 : Endpoint::Family::none;
  }

  /// The port is 0 where the records name none.
  std::vector<HostPort> hosts(DnsClient& client) const {
    std::vector<HostPort> found;
    for (const std::string& name : names_) {
      if (type_ != "SRV") {
        found.push_back({name});
        continue;
      }
      try {
        std::ranges::move(client.services(name), std::back_inserter(found));
      } catch (const Error&) {
        if (found.empty() && &name == &names_.back()) throw;
      }
    }
    return found;
  }

  std::vector<std::string> names_;
  std::string type_;
  Endpoint server_;
  bool probe_;
  std::uint16_t port_;
  int port_range_;
};

std::unique_ptr<Protocol> create_dns_ping(Environment& environment, const Attributes& attributes) {
  const ResolvedLayer& transport = StackEnvironment::of(environment).resolved().layers.front();
  return create_discovery(environment,
                          std::make_unique<DnsDirectory>(attributes, transport.attributes));
}

void validate_dns_ping(const Attributes& attributes) {
  constexpr std::size_t most_names = 16;
  const std::size_t names = config::split(attributes.text("dns_query"), ", ").size();
  if (names == 0 || names > most_names) {
    throw ConfigError(fmt::format("dns_query must hold 1 to {} names", most_names));
  }
  dns_server(attributes);
}

}  // namespace

LayerType dns_ping_layer() {
  return {"DNS_PING",
          "Finds members by DNS, as a headless service on Kubernetes lists them",
          Rank::discovery,
          {{.name = "dns_query", .help = "The name to look up, or several", .required = true},
           {.name = "dns_record_type",
            .help = "By default A or AAAA, to suit bind_addr. Where a record names no port, "
                    "the transport's bind_port and port_range are asked",
            .choices = {"A", "AAAA", "SRV"}},
           {.name = "dns_address", .help = "The server, as ADDRESS:PORT; by default the system's"},
           {"probe_transport_ports", AttributeType::boolean, "false",
            "Ask the transport's ports as well as those that SRV records name"}},
          create_dns_ping,
          validate_dns_ping};
}

}  // namespace covey
