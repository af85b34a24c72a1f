#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "covey/clock.h"

// These measure what plain sockets achieve between processes on loopback, with no protocol on top.
// Covey's figures are compared with theirs.
namespace covey::tool {

struct SocketLoad {
  std::size_t members = 0;
  std::size_t senders = 0;
  Duration duration{};
};

/// Bytes a second at the slowest member, while each sender writes blocks of 512 KiB to all others.
/// A member's own bytes count for it, as its own multicasts would.
double tcp_socket_rate(const SocketLoad& load);
/// The same for IP multicast. Lost datagrams do not count. With `offload`, which Covey uses too,
/// the kernel cuts large writes into datagrams and joins them again; without, each takes a call.
double udp_socket_rate(const SocketLoad& load, std::size_t datagram_bytes, bool offload);

struct RoundTrips {
  double median_us = 0;
  double p99_us = 0;
};

/// Requires at least one sample.
RoundTrips summarise_round_trips(std::vector<Duration> samples);
RoundTrips socket_round_trips(bool udp, std::size_t bytes, Duration duration);

/// Returns loopback ports that were free a moment ago.
std::vector<std::uint16_t> free_ports(std::size_t count, bool udp);

inline constexpr const char* bench_multicast_address = "239.255.76.67";

}  // namespace covey::tool
