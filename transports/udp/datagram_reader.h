#pragma once

#include <array>
#include <vector>

#include "base/buffer.h"
#include "transports/sockets.h"

namespace covey {

struct Datagram {
  Bytes bytes;
  Endpoint source;
};

/// Reads many datagrams with one system call, and splits those that the kernel has coalesced.
class DatagramReader {
 public:
  /// Appends what is waiting. Returns whether more may be.
  bool read(const Descriptor& socket, std::vector<Datagram>& out);

 private:
  static constexpr std::size_t slot_count = 16;

  struct Slot {
    Buffer buffer;
    SocketAddress source;
    iovec vector{};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  };

  std::array<Slot, slot_count> slots_;
  std::array<mmsghdr, slot_count> headers_{};
};

}  // namespace covey
