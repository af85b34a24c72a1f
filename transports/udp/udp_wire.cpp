#include <fmt/core.h>
#include <linux/filter.h>
#include <netinet/udp.h>

#include <algorithm>
#include <cstring>

#include "base/byte_order.h"
#include "covey/error.h"
#include "transports/address_watch.h"
#include "transports/udp/datagram_reader.h"
#include "transports/udp/datagram_writer.h"
#include "transports/wires.h"

namespace covey {
namespace {

bool is_v6(const Endpoint& endpoint) {
  return endpoint.family == Endpoint::Family::v6;
}

LocalAddress udp_bind_address(const Attributes& attributes) {
  const auto group = Endpoint::parse(attributes.text("mcast_addr"), 0);
  LocalAddress local = bind_address(attributes, group ? group->family : Endpoint::Family::v4);
  local.endpoint.port = attributes.integer("bind_port");
  return local;
}

Endpoint multicast_group(const Attributes& attributes, const Endpoint& local) {
  const bool v6_default = is_v6(local) && !attributes.written("mcast_addr");
  const std::string name = v6_default ? "ff0e::8:8:8" : attributes.text("mcast_addr");
  for (const Endpoint& group : look_up_host(name)) {
    if (group.family == local.family && group.is_multicast()) {
      return group.with_port(attributes.integer("mcast_port"));
    }
  }
  throw ConfigError(fmt::format(
      "mcast_addr={} is not a multicast address of the same IP version as bind_addr, {}", name,
      local.host()));
}

/// Never shrinks the socket's buffer, because old stacks ask for sizes that are below today's
/// defaults.
void grow_buffer(const Descriptor& socket, int option, std::size_t wanted) {
  int current = 0;
  socklen_t size = sizeof current;
  getsockopt(socket.get(), SOL_SOCKET, option, &current, &size);
  const auto bytes = static_cast<int>(wanted);
  if (bytes > current) set_option(socket, SOL_SOCKET, option, bytes);
}

/// Members on this host need multicasts looped back, but their sender would only copy and drop
/// them.
void filter_out(const Descriptor& socket, const Endpoint& own) {
  const std::uint8_t words = is_v6(own) ? 4 : 1;
  const auto source = static_cast<std::uint32_t>(SKF_NET_OFF + (is_v6(own) ? 8 : 12));
  const auto* address = reinterpret_cast<const char*>(own.address.data());
  std::vector<sock_filter> code;
  const auto keep_unless = [&](std::uint16_t width, std::uint32_t offset, std::uint32_t value,
                               int checks_left) {
    code.push_back({static_cast<std::uint16_t>(BPF_LD | BPF_ABS | width), 0, 0, offset});
    code.push_back({BPF_JMP | BPF_JEQ, 0, static_cast<std::uint8_t>(2 * checks_left + 1), value});
  };
  keep_unless(BPF_H, 0, own.port, words);
  for (int i = 0; i < words; ++i) {
    keep_unless(BPF_W, source + 4 * i, load_integer<std::uint32_t>(address + 4 * i), words - 1 - i);
  }
  code.push_back({BPF_RET, 0, 0, 0});
  code.push_back({BPF_RET, 0, 0, ~0U});
  set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER,
             sock_fprog{static_cast<std::uint16_t>(code.size()), code.data()});
}

bool join_group(const Descriptor& socket, const Endpoint& group, unsigned interface) {
  const SocketAddress address(group, interface);
  group_req request{};
  request.gr_interface = interface;
  std::memcpy(&request.gr_group, address.get(), address.size);
  const int level = is_v6(group) ? IPPROTO_IPV6 : IPPROTO_IP;
  // Otherwise it would also get what other sockets have joined the group for on other interfaces.
  set_option(socket, level, is_v6(group) ? int{IPV6_MULTICAST_ALL} : int{IP_MULTICAST_ALL}, 0);
  return set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1) &&
         bind(socket.get(), address.get(), address.size) == 0 &&
         set_option(socket, level, MCAST_JOIN_GROUP, request);
}

bool aim_multicasts(const Descriptor& socket, const LocalAddress& local, int ttl) {
  if (is_v6(local.endpoint)) {
    return set_option(socket, IPPROTO_IPV6, IPV6_MULTICAST_IF, local.index) &&
           set_option(socket, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, ttl);
  }
  ip_mreqn interface{};
  interface.imr_ifindex = static_cast<int>(local.index);
  return set_option(socket, IPPROTO_IP, IP_MULTICAST_IF, interface) &&
         set_option(socket, IPPROTO_IP, IP_MULTICAST_TTL, ttl);
}

/// Everything leaves by the unicast socket, so that the source of a multicast can be answered.
class UdpWire final : public Wire {
 public:
  UdpWire(const WireSetup& setup, const LocalAddress& local)
      : receiver_(setup.receiver),
        unicast_(bind_in_range(setup.loop, SOCK_DGRAM, local,
                               static_cast<int>(setup.attributes.integer("port_range")),
                               "bind_port")),
        writer_(setup.loop, unicast_, local.index, setup.environment),
        address_watch_(setup.environment, local.endpoint) {
    const Attributes& attributes = setup.attributes;
    const bool v6 = is_v6(local.endpoint);
    info_.bound = local_endpoint(unicast_);
    info_.advertised = advertised_address(attributes, info_.bound);
    info_.max_frame = attributes.size("mtu") - (v6 ? 48 : 28);
    info_.multicast = attributes.boolean("ip_mcast");
    info_.lossy = true;
    set_option(unicast_, v6 ? IPPROTO_IPV6 : IPPROTO_IP, v6 ? IPV6_TCLASS : IP_TOS,
               static_cast<int>(attributes.integer("tos")));
    grow_buffer(unicast_, SO_SNDBUF, attributes.size("ucast_send_buf_size"));
    start_reading(unicast_, attributes.size("ucast_recv_buf_size"));
    if (info_.multicast) open_multicast(setup, local);
  }

  const WireInfo& info() const override { return info_; }

  void send(const Endpoint& to, MemberId /*member*/, Frame frame) override {
    const bool fits = frame.datagram_bytes != 0 || frame.size() <= info_.max_frame;
    if (to.family == info_.bound.family && fits) writer_.send(to, std::move(frame));
  }

  void multicast(Frame frame) override { send(group_, everyone, std::move(frame)); }

 private:
  void open_multicast(const WireSetup& setup, const LocalAddress& local) {
    group_ = multicast_group(setup.attributes, local.endpoint);
    multicast_ = open_socket(setup.loop, group_.family, SOCK_DGRAM);
    if (!multicast_ || !join_group(*multicast_, group_, local.index) ||
        !aim_multicasts(unicast_, local, static_cast<int>(setup.attributes.integer("ip_ttl")))) {
      const int error = errno;
      throw Error(fmt::format("cannot join mcast_addr {} at mcast_port {} on {}: {}", group_.host(),
                              group_.port, local.interface, error_text(error)));
    }
    filter_out(*multicast_, info_.bound);
    start_reading(*multicast_, setup.attributes.size("mcast_recv_buf_size"));
  }

  void start_reading(Descriptor& socket, std::size_t buffer_bytes) {
    grow_buffer(socket, SO_RCVBUF, buffer_bytes);
    set_option(socket, SOL_UDP, UDP_GRO, 1);
    socket.when_readable([this, &socket] { read(socket); });
  }

  /// A unicast may refer to multicasts that were sent before it, so those are delivered first. The
  /// unicast socket is read before the multicast socket, which makes sure that none of them is
  /// missed.
  void read(Descriptor& ready) {
    std::vector<Datagram> unicasts = std::move(spare_);
    unicasts.clear();
    if (&ready == &unicast_) reader_.read(unicast_, unicasts);
    const auto alive = lifetime_.watch();
    constexpr int most_reads_ahead = 512;  // A flood must not starve the unicasts for ever.
    int reads = unicasts.empty() ? 1 : most_reads_ahead;
    for (bool more = multicast_.has_value(); more && reads > 0; --reads) {
      std::vector<Datagram> multicasts;
      more = reader_.read(*multicast_, multicasts);
      if (!deliver(multicasts, alive)) return;
    }
    if (!deliver(unicasts, alive)) return;
    spare_ = std::move(unicasts);
    ready.when_readable([this, &ready] { read(ready); });
  }

  /// Returns false if the receiver destroyed this wire.
  bool deliver(std::vector<Datagram>& datagrams, const std::weak_ptr<void>& alive) {
    for (auto& [bytes, source] : datagrams) {
      receiver_.receive(std::move(bytes), source);
      if (alive.expired()) return false;
    }
    return true;
  }

  WireReceiver& receiver_;
  WireInfo info_;
  Endpoint group_;
  Descriptor unicast_;
  std::optional<Descriptor> multicast_;
  DatagramReader reader_;
  DatagramWriter writer_;
  AddressWatch address_watch_;
  std::vector<Datagram> spare_;
  Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<Wire> open_udp_wire(const WireSetup& setup) {
  return std::make_unique<UdpWire>(setup, udp_bind_address(setup.attributes));
}

}  // namespace covey
