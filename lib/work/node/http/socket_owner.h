#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace covey::http {

/// One end of a TCP connection.
struct SocketEnd {
  /// An IP address, never a host's name.
  std::string address;
  int port = 0;
};

/// Asks the kernel which user owns the calling end of a connection. Returns nothing if that end is
/// on another host or has been closed.
std::optional<uid_t> socket_owner(const SocketEnd& caller, const SocketEnd& server);

}  // namespace covey::http
