#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <functional>
#include <optional>
#include <string>

#include "covey/endpoint.h"
#include "transports/addresses.h"
#include "transports/loop_parts.h"

// Sockets are non-blocking and close-on-exec from their first instant.
namespace covey {

struct SocketAddress {
  SocketAddress() = default;
  /// `scope` is the interface that a link-local IPv6 address belongs to.
  SocketAddress(const Endpoint& endpoint, unsigned scope);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_in6 storage{};  ///< The larger of the two kinds.
  socklen_t size = sizeof storage;
};

/// Empty unless it is an IP address.
Endpoint to_endpoint(const sockaddr* address);
Endpoint local_endpoint(const Descriptor& socket);
std::string error_text(int code);

template <typename T>
bool set_option(const Descriptor& socket, int level, int name, const T& value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

/// On failure there is none, and `errno` says why.
std::optional<Descriptor> open_socket(Loop& loop, Endpoint::Family family, int type);

/// A datagram socket or a TCP listener, on the first free port from `local`'s to `range` past it.
/// Throws `Error`, with `attribute` as the name of the port, if there is none.
Descriptor bind_in_range(Loop& loop, int type, const LocalAddress& local, int range,
                         std::string_view attribute);

/// `local` with the scope that binding it needs.
LocalAddress scoped(const Endpoint& local);

/// Makes one TCP connection.
class Dialer {
 public:
  /// Gets the socket, or else an `errno` value. It may destroy the dialer.
  using Done = std::function<void(std::optional<Descriptor> socket, int error)>;

  /// Connects from `local`'s address, unless that is empty.
  Dialer(Loop& loop, const LocalAddress& local, const Endpoint& peer, Duration timeout, Done done);

 private:
  int start(Loop& loop, const LocalAddress& local, const Endpoint& peer);
  void finish(int error);

  std::optional<Descriptor> socket_;
  Alarm deadline_;
  Done done_;
};

/// Accepts TCP connections.
class Acceptor {
 public:
  /// Must not destroy the acceptor.
  using Accepted = std::function<void(Descriptor socket, const Endpoint& peer)>;

  Acceptor(Loop& loop, Descriptor listener, Accepted accepted);
  Endpoint endpoint() const { return local_endpoint(listener_); }

 private:
  void wait();
  void accept();

  Loop& loop_;
  Descriptor listener_;
  Accepted accepted_;
  Alarm pause_;
};

}  // namespace covey
