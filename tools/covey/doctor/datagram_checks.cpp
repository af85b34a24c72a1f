#include <fmt/core.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "covey/error.h"
#include "doctor/checks.h"
#include "transports/sockets.h"

namespace covey::tool::doctor {
namespace {

void check_buffer(const Descriptor& socket, int option, std::size_t wanted, const char* limit,
                  Report& report) {
  set_option(socket, SOL_SOCKET, option, static_cast<int>(wanted));
  int doubled = 0;  // The kernel reports its own bookkeeping too.
  socklen_t size = sizeof doubled;
  getsockopt(socket.get(), SOL_SOCKET, option, &doubled, &size);
  if (static_cast<std::size_t>(doubled / 2) >= wanted) return;
  report.warn(fmt::format("the kernel caps {} buffers at {} bytes, so bursts cost resends",
                          option == SO_RCVBUF ? "receive" : "send", doubled / 2),
              fmt::format("sysctl -w net.core.{}={}", limit, wanted));
}

/// The longest that a healthy member goes without a multicast.
Duration multicast_pause(const Target& target, const Peer& peer) {
  if (peer.view_size > 1) return attributes_of(target, "FD_ALL")->duration("interval");
  const Attributes& merge = *attributes_of(target, "MERGE");
  const Duration least =
      merge.written("min_interval") ? merge.duration("min_interval") : Duration{};
  return std::max(least, merge.duration("max_interval"));
}

void check_multicast(const Target& target, const Survey& survey, MemberId id, Report& report) {
  const Peer& peer = survey.peers.at(id);
  const std::string who = peer.endpoint.to_string(), group = multicast_group_of(target, survey);
  // Only a view's first three members answer a multicast.
  const bool should_answer = peer.coordinator == id || peer.view_size <= 3;
  const bool should_be_heard = 2 * multicast_pause(target, peer) <= target.wait;
  const bool deaf = should_be_heard && !peer.heard_multicast;
  const bool mute = should_answer && !peer.answered_search;
  if (deaf || mute) {
    const char* way = deaf && mute ? "both ways between this host and"
                      : deaf       ? "on its way here from"
                                   : "on its way from here to";
    return report.fail(
        fmt::format("multicast is blocked {} {}, while unicast works", way, who),
        fmt::format("Let UDP to {} through firewalls and switches (IGMP snooping needs a querier, "
                    "and ip_ttl must cover each router), or use TCP with TCPPING",
                    group));
  }
  if (!peer.heard_multicast) {
    report.warn(fmt::format("no multicast from {} was due in this time", who),
                "Give a longer --wait");
  } else if (peer.answered_search) {
    report.fine(fmt::format("multicast works both ways with {}", who));
  }
}

}  // namespace

void check_datagram_sockets(const Attributes& udp, const Endpoint& bound, Report& report) {
  Loop loop;
  const auto socket = open_socket(loop, bound.family, SOCK_DGRAM);
  if (!socket) throw Error("cannot open a socket: " + error_text(errno));
  const std::string interface = interface_of(bound);
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  if (ioctl(socket->get(), SIOCGIFMTU, &request) == 0 && request.ifr_mtu < udp.integer("mtu")) {
    report.warn(fmt::format("{} has an MTU of {}, so datagrams of {} bytes are fragmented",
                            interface, request.ifr_mtu, udp.integer("mtu")),
                fmt::format("Set UDP's mtu={} on every member", request.ifr_mtu));
  }
  check_buffer(*socket, SO_RCVBUF,
               std::max(udp.size("ucast_recv_buf_size"), udp.size("mcast_recv_buf_size")),
               "rmem_max", report);
  check_buffer(*socket, SO_SNDBUF, udp.size("ucast_send_buf_size"), "wmem_max", report);
}

void check_datagram_paths(const Target& target, const Survey& survey, Report& report) {
  for (const auto& [id, peer] : survey.peers) {
    const std::string who = peer.endpoint.to_string();
    if (peer.coordinator == everyone && !peer.heard_multicast) continue;
    if (!peer.answered) {
      report.fail(fmt::format("{} is heard, but does not answer", who),
                  "Let unicast UDP through both ways; with a fixed bind_port, one port is enough. "
                  "Check too that both have the same security layers");
      continue;
    }
    if (!peer.answered_large) {
      report.fail(
          fmt::format(
              "small datagrams reach {}, but those of {} bytes vanish: the path's MTU is lower",
              who, attributes_of(target, "UDP")->integer("mtu")),
          "Lower UDP's mtu on every member; 1280 passes most tunnels");
    }
    const bool local = peer.endpoint.address == survey.wire.bound.address;
    if (survey.wire.multicast && !local) check_multicast(target, survey, id, report);
  }
}

}  // namespace covey::tool::doctor
