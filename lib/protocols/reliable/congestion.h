#pragma once

#include <cstddef>

#include "covey/clock.h"
#include "protocols/reliable/ack.h"

namespace covey {

/// A smoothed round trip and its variation, as in RFC 6298.
class RoundTrip {
 public:
  void sample(Duration measured);
  Duration smoothed() const { return smoothed_; }
  /// After this long an answer is overdue.
  Duration timeout() const { return smoothed_ + 4 * variation_; }

 private:
  bool known_ = false;
  Duration smoothed_ = std::chrono::milliseconds(10);
  Duration variation_{};
};

/// Limits how many datagrams may be in flight. The limit shrinks when more than a few in a hundred
/// are lost within one round trip, which points to an overflowing queue. A lower loss is put down
/// to a lossy link.
class CongestionWindow {
 public:
  std::size_t frames() const { return frames_; }
  /// Records that the window has held the sender back, so that a larger one would be used.
  void note_limited() { limited_ = true; }
  bool round_over(Sequence arrived) const { return arrived >= round_end_; }
  /// `lost` counts the round's losses at the worst receiver. The next round ends at `last_sent`.
  void end_round(std::size_t lost, Sequence arrived, Sequence last_sent);

 private:
  std::size_t frames_ = 64;
  bool slow_start_ = true;
  bool limited_ = false;
  bool just_shrunk_ = false;
  Sequence round_start_ = 0;
  Sequence round_end_ = 0;
};

}  // namespace covey
