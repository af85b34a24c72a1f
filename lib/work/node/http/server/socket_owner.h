#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace covey::http {

/// One end of a TCP connection.
struct SocketEnd {
  /// An IP address, never a host's name.
  std::string address;
  int port = 0;
};

/// Asks the kernel who owns sockets. It opens its own socket once, so it works while the process is
/// out of descriptors. Not thread-safe.
class SocketOwners {
 public:
  SocketOwners();
  ~SocketOwners();
  SocketOwners(const SocketOwners&) = delete;
  SocketOwners& operator=(const SocketOwners&) = delete;

  /// Returns the user who owns the calling end of a connection, or nothing if that end is on
  /// another host or has been closed.
  std::optional<uid_t> owner(const SocketEnd& caller, const SocketEnd& server);

 private:
  const int kernel_;
  std::uint32_t queries_ = 0;
};

}  // namespace covey::http
