#include "bench/bare_sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <limits>

#include "bench/child_process.h"
#include "bench/numbers.h"
#include "stack/wire.h"

namespace covey::tool {
namespace {

/// The bare sockets write about as much at a time as Covey does, since smaller writes would cost
/// them more wake-ups.
constexpr std::size_t bare_stream_block_bytes = std::size_t{512} << 10;

/// A blocking IPv4 socket.
class BareSocket {
 public:
  explicit BareSocket(bool udp)
      : socket_(checked(socket(AF_INET, udp ? SOCK_DGRAM : SOCK_STREAM, 0), "socket")) {}

  /// Returns two sockets that are connected to each other.
  static std::pair<BareSocket, BareSocket> pair(bool udp) {
    BareSocket near(udp);
    BareSocket far(udp);
    const std::uint16_t near_port = near.bind();
    const std::uint16_t far_port = far.bind();
    if (!udp) checked(listen(far.socket_.get(), 1), "listen");
    near.connect("127.0.0.1", far_port);
    if (udp) {
      far.connect("127.0.0.1", near_port);
      return {std::move(near), std::move(far)};
    }
    BareSocket accepted(
        OwnedDescriptor(checked(accept(far.socket_.get(), nullptr, nullptr), "accept")));
    near.set(IPPROTO_TCP, TCP_NODELAY, 1);
    accepted.set(IPPROTO_TCP, TCP_NODELAY, 1);
    return {std::move(near), std::move(accepted)};
  }

  /// Binds the socket, and returns its port.
  std::uint16_t bind(const char* host = "127.0.0.1", std::uint16_t port = 0) const {
    sockaddr_in place = address(host, port);
    socklen_t size = sizeof place;
    checked(::bind(socket_.get(), reinterpret_cast<sockaddr*>(&place), size), "bind");
    getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&place), &size);
    return ntohs(place.sin_port);
  }

  void connect(const char* host, std::uint16_t port) const {
    sockaddr_in place = address(host, port);
    checked(::connect(socket_.get(), reinterpret_cast<sockaddr*>(&place), sizeof place), "connect");
  }

  template <typename Value>
  void set(int level, int name, const Value& value) const {
    checked(setsockopt(socket_.get(), level, name, &value, sizeof value), "setsockopt");
  }

  void write(const std::string& bytes) const {
    checked(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
  }

  void end_stream() const { shutdown(socket_.get(), SHUT_WR); }

  /// Returns the number of bytes read, which is zero at the end of the stream or after the socket's
  /// timeout.
  std::size_t read(std::string& buffer, int flags = 0) const {
    return std::max<ssize_t>(recv(socket_.get(), buffer.data(), buffer.size(), flags), 0);
  }

  static sockaddr_in address(const char* host, std::uint16_t port = 0) {
    return {AF_INET, htons(port), {inet_addr(host)}};
  }

 private:
  explicit BareSocket(OwnedDescriptor socket) : socket_(std::move(socket)) {}

  OwnedDescriptor socket_;
};

/// The sockets of one member.
struct BareMember {
  std::vector<BareSocket> out;
  std::vector<BareSocket> in;
};

struct BareCount {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

BareCount pump(const BareMember& member, std::size_t block_bytes, TimePoint end, bool udp) {
  std::vector<std::future<std::uint64_t>> readers;
  readers.reserve(member.in.size());
  for (const BareSocket& socket : member.in) {
    if (udp) socket.set(SOL_SOCKET, SO_RCVTIMEO, timeval{0, 100'000});
    readers.push_back(std::async(std::launch::async, [&socket, end] {
      std::string buffer(std::size_t{256} << 10, '\0');
      std::uint64_t bytes = 0;
      while (Clock::now() < end) bytes += socket.read(buffer);
      // This keeps reading, so that a writer can finish its last block.
      while (socket.read(buffer) > 0) {
      }
      return bytes;
    }));
  }
  BareCount count;
  const std::string block(block_bytes, 'x');
  for (; !member.out.empty() && Clock::now() < end; count.sent += block.size()) {
    for (const BareSocket& socket : member.out) socket.write(block);
  }
  for (const BareSocket& socket : member.out) socket.end_stream();
  for (auto& reader : readers) count.received += reader.get();
  return count;
}

/// Runs the members, and returns the rate of the slowest one that receives anything.
double run_bare_members(const std::vector<BareMember>& members, std::size_t block_bytes,
                        Duration duration, bool udp) {
  ChildProcesses processes;
  for (const BareMember& member : members) {
    processes.push_back(std::make_unique<ChildProcess>([&](const ProcessLink& link) {
      link.send(pump(member, block_bytes, link.receive<TimePoint>(), udp));
    }));
  }
  const TimePoint end = Clock::now() + duration;
  for (const auto& process : processes) process->link().send(end);
  auto slowest = std::numeric_limits<std::uint64_t>::max();
  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto count = processes[i]->link().receive<BareCount>(duration + std::chrono::minutes(1));
    if (members[i].in.empty()) continue;
    // An IP multicast comes back to its sender, so it is counted already.
    slowest = std::min(slowest, count.received + (udp ? 0 : count.sent));
  }
  return static_cast<double>(slowest) / in_seconds(duration);
}

}  // namespace

double tcp_socket_rate(const SocketLoad& load) {
  std::vector<BareMember> members(load.members);
  for (std::size_t from = 0; from < load.senders; ++from) {
    for (std::size_t to = 0; to < load.members; ++to) {
      if (to == from) continue;
      auto [out, in] = BareSocket::pair(false);
      members[from].out.push_back(std::move(out));
      members[to].in.push_back(std::move(in));
    }
  }
  return run_bare_members(members, bare_stream_block_bytes, load.duration, false);
}

double udp_socket_rate(const SocketLoad& load, std::size_t datagram_bytes, bool offload) {
  const std::size_t per_call = std::clamp<std::size_t>(max_offload_bytes / datagram_bytes, 1,
                                                       offload ? max_offload_datagrams : 1);
  const std::uint16_t port = free_ports(1, true).front();
  const in_addr loopback = BareSocket::address("127.0.0.1").sin_addr;
  const ip_mreq group{BareSocket::address(bench_multicast_address).sin_addr, loopback};
  std::vector<BareMember> members(load.members);
  for (std::size_t i = 0; i < load.members; ++i) {
    if (i < load.senders) {
      const BareSocket& out = members[i].out.emplace_back(true);
      out.bind();
      out.set(IPPROTO_IP, IP_MULTICAST_IF, loopback);
      out.set(IPPROTO_IP, IP_MULTICAST_TTL, 0);
      if (per_call > 1) out.set(SOL_UDP, UDP_SEGMENT, static_cast<int>(datagram_bytes));
      out.connect(bench_multicast_address, port);
    }
    if (i == 0 && load.senders == 1) continue;
    const BareSocket& in = members[i].in.emplace_back(true);
    in.set(SOL_SOCKET, SO_REUSEADDR, 1);
    in.set(SOL_SOCKET, SO_RCVBUF, 8 << 20);
    if (per_call > 1) in.set(SOL_UDP, UDP_GRO, 1);
    in.bind(bench_multicast_address, port);
    in.set(IPPROTO_IP, IP_ADD_MEMBERSHIP, group);
  }
  return run_bare_members(members, per_call * datagram_bytes, load.duration, true);
}

RoundTrips summarise_round_trips(std::vector<Duration> samples) {
  // The first fifth of the samples is dropped as warm-up.
  samples.erase(samples.begin(), samples.begin() + static_cast<std::ptrdiff_t>(samples.size() / 5));
  std::ranges::sort(samples);
  return {in_seconds(samples[samples.size() / 2]) * 1e6,
          in_seconds(samples[samples.size() * 99 / 100]) * 1e6};
}

RoundTrips socket_round_trips(bool udp, std::size_t bytes, Duration duration) {
  const auto sockets = BareSocket::pair(udp);
  std::string buffer(bytes, 'x');
  const ChildProcess echo([&](const ProcessLink& /*link*/) {
    while (sockets.second.read(buffer, MSG_WAITALL) == bytes) sockets.second.write(buffer);
  });
  sockets.first.set(SOL_SOCKET, SO_RCVTIMEO, timeval{30, 0});
  std::vector<Duration> samples;
  for (const TimePoint end = Clock::now() + duration; samples.empty() || Clock::now() < end;) {
    const TimePoint start = Clock::now();
    sockets.first.write(buffer);
    if (sockets.first.read(buffer, MSG_WAITALL) != bytes) throw Error("the bare echo went silent");
    samples.push_back(Clock::now() - start);
  }
  return summarise_round_trips(std::move(samples));
}

std::vector<std::uint16_t> free_ports(std::size_t count, bool udp) {
  std::vector<BareSocket> held;
  std::vector<std::uint16_t> ports;
  while (ports.size() < count) ports.push_back(held.emplace_back(udp).bind());
  return ports;
}

}  // namespace covey::tool
