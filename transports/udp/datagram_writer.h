#pragma once

#include <array>
#include <vector>

#include "stack/rate_limit.h"
#include "stack/wire.h"
#include "transports/sockets.h"

namespace covey {

/// Sends the frames of one turn of the loop with few system calls. A run, or frames of one size
/// for one place, go to the kernel as a single packet, which it or the network card cuts up.
class DatagramWriter {
 public:
  DatagramWriter(Loop& loop, Descriptor& socket, unsigned scope, Environment& environment);
  ~DatagramWriter() { write(); }

  void send(const Endpoint& to, Frame frame);

 private:
  static constexpr std::size_t most_queued_bytes = std::size_t{16} << 20;
  static constexpr std::size_t most_packets = 32;

  struct Queued {
    Endpoint to;
    Frame frame;
  };
  struct Packet {
    SocketAddress to;
    std::size_t frames = 0;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(std::uint16_t))]{};
  };

  void flush();
  /// Returns false if the socket is full.
  bool write();
  std::size_t frames_in_packet(std::size_t first) const;
  std::size_t prepare_packets(std::size_t first);
  /// Returns how many frames to give up after the first packet was refused.
  std::size_t refused(const Endpoint& to, int error);

  Descriptor& socket_;
  unsigned scope_;
  bool segmenting_;
  bool blocked_ = false;
  std::vector<Queued> queue_;
  std::size_t queued_bytes_ = 0;
  std::vector<iovec> vectors_;
  std::array<Packet, most_packets> packets_;
  std::array<mmsghdr, most_packets> headers_{};
  std::uint64_t& overflows_;
  CappedWarning send_failed_;
  CappedWarning offload_failed_;
  TurnEnd flush_;
};

}  // namespace covey
