#pragma once

#include <string>

#include "covey/bytes.h"
#include "covey/endpoint.h"
#include "covey/view.h"

namespace covey {

/// The most that the kernel cuts into datagrams in one call.
inline constexpr std::size_t max_offload_datagrams = 64;
inline constexpr std::size_t max_offload_bytes = 65'000;

/// One frame to send: the head and the body follow each other on the wire.
struct Frame {
  std::string head;
  Bytes body;
  /// If not zero, this is a run: it has no head, and its body is datagrams of this size, laid end
  /// to end. The last may be shorter. Only a lossy wire gets runs.
  std::size_t datagram_bytes = 0;

  std::size_t size() const { return head.size() + body.size(); }

  /// Calls `take` with each datagram of a run.
  template <typename Take>
  void split(Take take) const {
    for (std::size_t at = 0; at < body.size(); at += datagram_bytes) {
      take(Frame{.body = body.slice(at, datagram_bytes)});
    }
  }
};

struct WireInfo {
  Endpoint bound;       ///< Where it listens; empty if members are reached by id, as in a tunnel.
  Endpoint advertised;  ///< Where others reach it: `bound`, or the address outside a NAT.
  std::size_t max_frame = 0;
  bool multicast = false;  ///< `multicast` reaches every member.
  bool lossy = false;      ///< Datagrams: it may drop and reorder, and has no congestion control.
  bool tls = false;        ///< Every frame comes from a holder of a trusted certificate.
  bool routers = false;    ///< Beside TCP, it reaches the members that have no address.
};

class WireReceiver {
 public:
  virtual ~WireReceiver() = default;
  /// One whole frame, unchecked. A frame sent to `source` reaches its sender.
  /// Called from the loop, never from inside a call to the wire.
  virtual void receive(Bytes frame, const Endpoint& source) = 0;
  /// A frame is waiting for the wire's first connection. May be called from inside `send`.
  virtual void note_connecting() {}
  /// The wire has found members that it cannot reach, because they use another transport.
  virtual void note_mismatch(const std::string& /*cause*/) {}
};

/// Moves frames between endpoints, and knows nothing of their contents. Any frame may be lost: a
/// wire drops what it cannot queue. Frames queued in one turn of the loop leave together at its
/// end.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual const WireInfo& info() const = 0;
  /// `member` is who is expected at `to`; `everyone` if that is unknown.
  virtual void send(const Endpoint& to, MemberId member, Frame frame) = 0;
  /// Only if `info().multicast`. The sender may get a copy too.
  virtual void multicast(Frame frame) = 0;
  /// Drops the connection to `peer` and whatever is queued for it, because the member there has
  /// failed.
  virtual void reset(const Endpoint& /*peer*/) {}
};

}  // namespace covey
