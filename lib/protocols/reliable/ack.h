#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "covey/batch.h"

namespace covey {

using Sequence = std::uint64_t;

/// When a frame was sent, in nanoseconds of the sender's clock, and different for each frame.
using Stamp = std::uint64_t;

/// The sequence numbers of one frame. Each stands for what one datagram can repair, so a run has
/// several.
struct Span {
  Sequence first = 0;
  std::size_t count = 1;

  Sequence last() const { return first + count - 1; }
};

/// What a receiver knows of one sender's stream.
struct Ack {
  struct Gap {
    Sequence first = 0;
    std::uint64_t count = 0;
  };

  /// The receiver does not know yet at which sequence number its stream starts.
  bool unsynced = false;
  /// Every frame up to this one has arrived.
  Sequence received = 0;
  /// The application has consumed every frame up to this one, so the sender may free them.
  Sequence consumed = 0;
  Sequence seen = 0;  ///< The highest that has arrived.
  std::vector<Gap> gaps;
  Stamp echo = 0;  ///< Whatever was sent before this stamp and has not arrived is lost.
};

inline constexpr std::size_t max_gaps_per_ack = 48;

/// How long a receiver may sit on an acknowledgement that nobody asked for.
inline constexpr auto ack_delay = std::chrono::milliseconds(5);

/// How many bytes of a send window a frame uses. The fixed part stands for its bookkeeping.
inline std::size_t window_cost(const Batch& batch, const Span& span = {}) {
  return batch.headers.size() + batch.body.size() + 256 * span.count;
}

}  // namespace covey
