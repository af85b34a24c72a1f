#pragma once

#include <algorithm>
#include <cstddef>

#include "covey/clock.h"
#include "protocols/reliable/ack.h"

namespace covey {

/// A smoothed round trip and its variation, as in RFC 6298.
class RoundTrip {
 public:
  void sample(Duration measured);
  Duration smoothed() const { return smoothed_; }
  /// Like `smoothed`, but it forgets a pause as soon as that is over.
  Duration current() const { return std::min(smoothed_, latest_); }
  /// After this long an answer is overdue.
  Duration timeout() const { return smoothed_ + 4 * variation_; }

 private:
  bool known_ = false;
  Duration smoothed_ = std::chrono::milliseconds(10);
  Duration latest_ = smoothed_;
  Duration variation_{};
};

/// Limits how many datagrams are sent back to back, which also limits a run. A long burst
/// overflows a short queue, and a long run is seldom whole on a lossy link. So the limit is halved
/// after a round with losses, and doubled after rounds without.
class BurstLimit {
 public:
  std::size_t datagrams() const { return datagrams_; }
  /// Records that a longer burst would have been sent.
  void note_limited() { limited_ = true; }
  /// Whether the limit has just been doubled, so that new losses are likely to come from that.
  bool on_trial() const;
  void end_round(bool lossy, bool clean);

 private:
  /// The first losses of a doubled burst are reported only in the round after next.
  static constexpr std::size_t min_patience = 2;

  std::size_t datagrams_ = 1;
  bool limited_ = false;
  std::size_t clean_rounds_ = 0;
  /// How many clean rounds come before the next doubling. It grows when doubling causes losses.
  std::size_t patience_ = min_patience;
  std::size_t rounds_since_doubling_ = SIZE_MAX / 2;
};

/// Limits how many datagrams may be in flight, and how fast they leave. The limit shrinks when more
/// than a few in a hundred are lost within one round trip, which points to an overflowing queue. A
/// lower loss is put down to a lossy link. The datagrams of a round trip are spread over it.
class CongestionControl {
 public:
  CongestionControl();

  /// How many datagrams are sent in one round trip.
  std::size_t window() const { return window_; }
  /// This is above the window, since acknowledgements come only a few times in a round trip.
  std::size_t max_in_flight() const { return window_ + window_ / 2; }
  /// Records that the window has held the sender back, so that a larger one would be used.
  void note_limited() { limited_ = true; }
  /// How many of `wanted` datagrams may be sent as one run.
  std::size_t run_length(std::size_t wanted);

  /// Call this before a series of `wait` and `note_sent`. Repairs never leave in a long burst,
  /// which may be what lost the frames.
  void resume(TimePoint now, bool repairing);
  /// How long the next datagram must wait. If it must, the caller asks again after that time.
  Duration wait(TimePoint now);
  void note_sent(std::size_t datagrams);

  /// `repeated` says that an earlier repair of the same frame was lost too.
  void note_repair(bool repeated);
  /// Whether the loss of this frame says anything about the present pace.
  bool is_telling(Sequence lost) const { return lost > slowed_at_; }

  /// What the receivers reported in about one round trip, each figure from the worst of them.
  struct Round {
    Sequence arrived = 0;
    std::size_t lost = 0;          ///< Only the telling losses.
    std::size_t lost_earlier = 0;  ///< The other losses.
    bool losses_hidden = false;    ///< There were more gaps than an acknowledgement can list.
    Duration round_trip{};
  };

  /// A round that is spent on repairs must end too, or the pace that loses them would never drop.
  bool round_over(Sequence arrived) const {
    return arrived >= round_end_ || repeated_repairs_ >= window_;
  }
  /// The next round ends when `last_sent` has arrived.
  void end_round(const Round& round, Sequence last_sent);

 private:
  void set_pace(Duration round_trip);

  std::size_t window_ = 32;
  bool slow_start_ = true;
  bool limited_ = false;
  Sequence slowed_at_ = 0;  ///< The last frame that was sent before the latest slowdown.
  Sequence round_start_ = 0;
  Sequence round_end_ = 0;
  std::size_t repeated_repairs_ = 0;  ///< In this round.
  BurstLimit burst_;
  Duration spacing_{};    ///< Between two datagrams.
  TimePoint next_due_;    ///< When the next datagram would leave if all were evenly spaced.
  bool waiting_ = false;  ///< For `next_due_`.
};

}  // namespace covey
