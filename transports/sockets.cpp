#include "transports/sockets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "covey/error.h"

namespace covey {

SocketAddress::SocketAddress(const Endpoint& endpoint, unsigned scope) {
  if (endpoint.family == Endpoint::Family::v6) {
    storage.sin6_family = AF_INET6;
    storage.sin6_port = htons(endpoint.port);
    storage.sin6_scope_id = scope;
    std::memcpy(&storage.sin6_addr, endpoint.address.data(), sizeof storage.sin6_addr);
    return;
  }
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  v4.sin_port = htons(endpoint.port);
  std::memcpy(&v4.sin_addr, endpoint.address.data(), sizeof v4.sin_addr);
  std::memcpy(&storage, &v4, sizeof v4);
  size = sizeof v4;
}

Endpoint to_endpoint(const sockaddr* address) {
  Endpoint endpoint;
  sa_family_t family = 0;
  std::memcpy(&family, address, sizeof family);
  if (family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, address, sizeof v4);
    endpoint = {.port = ntohs(v4.sin_port), .family = Endpoint::Family::v4};
    std::memcpy(endpoint.address.data(), &v4.sin_addr, sizeof v4.sin_addr);
  } else if (family == AF_INET6) {
    sockaddr_in6 v6{};
    std::memcpy(&v6, address, sizeof v6);
    endpoint = {.port = ntohs(v6.sin6_port), .family = Endpoint::Family::v6};
    std::memcpy(endpoint.address.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
  }
  return endpoint;
}

Endpoint local_endpoint(const Descriptor& socket) {
  SocketAddress address;
  getsockname(socket.get(), address.get(), &address.size);
  return to_endpoint(address.get());
}

std::string error_text(int code) {
  return std::generic_category().message(code);
}

std::optional<Descriptor> open_socket(Loop& loop, Endpoint::Family family, int type) {
  const int domain = family == Endpoint::Family::v6 ? AF_INET6 : AF_INET;
  const int descriptor = socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return std::nullopt;
  Descriptor opened(loop, descriptor);
  // Lets a restarted member listen while connections of its predecessor linger on the port.
  if (type == SOCK_STREAM) set_option(opened, SOL_SOCKET, SO_REUSEADDR, 1);
  return opened;
}

Descriptor bind_in_range(Loop& loop, int type, const LocalAddress& local, int range,
                         std::string_view attribute) {
  const int first = local.endpoint.port;
  const int last = first == 0 ? 0 : std::min(first + range, 65535);
  int error = EADDRINUSE;
  for (int port = first; port <= last && error == EADDRINUSE; ++port) {
    const SocketAddress address(local.endpoint.with_port(port), local.index);
    auto socket = open_socket(loop, local.endpoint.family, type);
    if (socket && bind(socket->get(), address.get(), address.size) == 0 &&
        (type != SOCK_STREAM || listen(socket->get(), SOMAXCONN) == 0)) {
      return std::move(*socket);
    }
    error = errno;
  }
  throw Error(fmt::format("cannot listen on {} at {} {}{}: {}", local.endpoint.host(), attribute,
                          first, last > first ? fmt::format(" to {}", last) : "",
                          error_text(error)));
}

LocalAddress scoped(const Endpoint& local) {
  if (local.family == Endpoint::Family::v6 && local.address[0] == 0xfe) {
    for (const LocalAddress& known : local_addresses()) {
      if (known.endpoint.address == local.address) return {local, known.interface, known.index};
    }
  }
  return {local};
}

Dialer::Dialer(Loop& loop, const LocalAddress& local, const Endpoint& peer, Duration timeout,
               Done done)
    : deadline_(loop), done_(std::move(done)) {
  if (const int error = start(loop, local, peer); error != EINPROGRESS) {
    deadline_.start({}, [this, error] { finish(error); });
    return;
  }
  deadline_.start(timeout, [this] { finish(ETIMEDOUT); });
  socket_->when_writable([this, peer] {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_->get(), SOL_SOCKET, SO_ERROR, &error, &size);
    // With nobody on an ephemeral port of this host, a socket can be connected to itself.
    finish(error == 0 && local_endpoint(*socket_) == peer ? ECONNREFUSED : error);
  });
}

int Dialer::start(Loop& loop, const LocalAddress& local, const Endpoint& peer) {
  socket_ = open_socket(loop, peer.family, SOCK_STREAM);
  if (!socket_) return errno;
  if (!local.endpoint.empty()) {
    if (local.endpoint.family != peer.family) return EAFNOSUPPORT;
    set_option(*socket_, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    const SocketAddress from(local.endpoint.with_port(0), local.index);
    if (bind(socket_->get(), from.get(), from.size) != 0) return errno;
  }
  const SocketAddress to(peer, local.index);
  return connect(socket_->get(), to.get(), to.size) == 0 ? EINPROGRESS : errno;
}

void Dialer::finish(int error) {
  deadline_.stop();
  if (error != 0) socket_.reset();
  const Done done = std::move(done_);
  done(std::exchange(socket_, std::nullopt), error);
}

Acceptor::Acceptor(Loop& loop, Descriptor listener, Accepted accepted)
    : loop_(loop), listener_(std::move(listener)), accepted_(std::move(accepted)), pause_(loop) {
  wait();
}

void Acceptor::wait() {
  listener_.when_readable([this] { accept(); });
}

void Acceptor::accept() {
  constexpr int most_per_turn = 16;
  for (int i = 0; i < most_per_turn; ++i) {
    SocketAddress peer;
    const int socket =
        accept4(listener_.get(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
      accepted_(Descriptor(loop_, socket), to_endpoint(peer.get()));
    } else if (errno == EAGAIN) {
      break;
    } else if (errno != ECONNABORTED) {
      // Out of descriptors, most likely. The listener stays ready, so waiting on it would spin.
      pause_.start(std::chrono::milliseconds(50), [this] { wait(); });
      return;
    }
  }
  wait();
}

}  // namespace covey
