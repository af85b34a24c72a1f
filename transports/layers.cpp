#include "transports/layers.h"

#include <fmt/core.h>

#include "covey/error.h"
#include "stack/transport.h"
#include "transports/tls_attributes.h"

namespace covey {
namespace {

using enum AttributeType;
using Table = std::vector<Attribute>;

Table operator+(Table first, const Table& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Table interface_attributes() {
  return {
      {.name = "bind_addr",
       .help = "An address or name of this host, LOOPBACK, NON_LOOPBACK, SITE_LOCAL, LINK_LOCAL, "
               "GLOBAL, match-interface:RE, match-address:RE or match-host:RE; or a list, of which "
               "the first that fits is used. By default the first address that is not loopback",
       .aliases = {"bind_address"}},
      {.name = "bind_interface",
       .help = "Only addresses of this network interface are considered",
       .aliases = {"bind_interface_str"}},
      {.name = "ip_version",
       .help = "Which kind of address bind_addr's keywords choose on a host that has both. By "
               "default 6 if the stack names an IPv6 address, and else 4",
       .choices = {"4", "6"}},
  };
}

Table port_attributes() {
  return {
      {"bind_port", integer, "0", "The first port to try; 0 for any", 0, 65535, {"start_port"}},
      {"port_range", integer, "50", "How many ports after bind_port to try as well", 0, 65535},
      {"external_addr", text, "",
       "The address that others use to reach this member behind NAT, in any form of bind_addr"},
      {"external_port", integer, "0", "The port that goes with it; 0 for the bound one", 0, 65535},
  };
}

Table stream_attributes() {
  return Table{
             {"sock_conn_timeout", duration, "1s", "How long one attempt to connect may take", 1},
             {"handshake_timeout",
              duration,
              "5s",
              "How long a new connection has to identify itself",
              1,
              600'000,
              {"peer_addr_read_timeout"}},
             {"ack_timeout", duration, "2s",
              "A connection whose data stays unacknowledged this long is replaced", 100},
             {"send_queue_bytes", size, "16M", "The most that waits for one connection", 2e6},
             {"send_buf_size", size, "0", "The socket's send buffer; 0 lets the kernel tune it"},
             {"recv_buf_size", size, "0", "The socket's receive buffer; 0 lets the kernel tune it"},
         } +
         tls_attributes();
}

Table udp_attributes() {
  return {
      {"ip_mcast", boolean, "true", "Use IP multicast, rather than one datagram for each member"},
      {.name = "mcast_addr",
       .default_value = "228.8.8.8",
       .help = "The multicast group; ff0e::8:8:8 by default where bind_addr is IPv6",
       .aliases = {"mcast_group_addr"}},
      {"mcast_port", integer, "7600", "The multicast port", 1, 65535},
      {"ip_ttl", integer, "8", "How many routers a multicast may cross", 0, 255},
      {"tos", integer, "0", "The traffic class of datagrams", 0, 255},
      {"mtu", size, "1400", "The largest datagram, IP and UDP headers included", 576, 65535},
      {"ucast_recv_buf_size", size, "8M",
       "The unicast receive buffer, as far as the kernel allows"},
      {"mcast_recv_buf_size", size, "8M", "The multicast receive buffer, likewise"},
      {"ucast_send_buf_size", size, "4M", "The send buffer, likewise; multicasts use it too"},
  };
}

Table tcp_attributes() {
  return {{"conn_expire_time", duration, "1m", "An idle connection is closed after this; 0 never"},
          {"gossip_router_hosts", hosts, "",
           "The routers through which it also reaches members on TUNNEL"}};
}

Table tunnel_attributes() {
  return {
      {.name = "gossip_router_hosts",
       .type = hosts,
       .help = "The routers, in order of preference; the port is 12001 unless written",
       .required = true},
      {"heartbeat_interval", duration, "400",
       "A router that is silent for three of these is passed over; 0 for the default", 0, 600'000},
      {"heartbeat_timeout", duration, "5s",
       "A silent connection is replaced after this, but no sooner than four intervals", 0, 3.6e6},
      {"reconnect_interval", duration, "1s", "The longest pause between attempts to connect", 1},
  };
}

void validate_udp(const Attributes& attributes) {
  const auto& written = attributes.text("mcast_addr");
  const auto group = Endpoint::parse(written, 0);
  if (attributes.boolean("ip_mcast") && group && !group->is_multicast()) {
    throw ConfigError(fmt::format(
        "mcast_addr={} is not a multicast address (224.0.0.0 to 239.255.255.255, or ff00::/8)",
        written));
  }
}

constexpr std::size_t most_routers = 16;

void validate_tcp(const Attributes& attributes) {
  if (attributes.hosts("gossip_router_hosts").size() > most_routers) {
    throw ConfigError(fmt::format("gossip_router_hosts may name at most {} routers", most_routers));
  }
  validate_tls(attributes);
}

void validate_tunnel(const Attributes& attributes) {
  const std::size_t routers = attributes.hosts("gossip_router_hosts").size();
  if (routers == 0 || routers > most_routers) {
    throw ConfigError(fmt::format("gossip_router_hosts must name 1 to {} routers", most_routers));
  }
  validate_tls(attributes);
}

}  // namespace

std::vector<LayerType> transport_layers() {
  const Table listening = interface_attributes() + port_attributes();
  return {
      {"UDP", "Datagrams, with IP multicast", Rank::transport, listening + udp_attributes(),
       create_transport, validate_udp},
      {"TCP", "One connection between each pair of members", Rank::transport,
       listening + tcp_attributes() + stream_attributes(), create_transport, validate_tcp},
      {"TUNNEL", "Outbound connections only, through one or more routers", Rank::transport,
       tunnel_attributes() + interface_attributes() + stream_attributes(), create_transport,
       validate_tunnel},
      {"SHARED_LOOPBACK",
       "Between the channels of one process",
       Rank::transport,
       {},
       create_transport},
  };
}

}  // namespace covey
