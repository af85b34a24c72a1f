#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>

#include "covey/batch.h"

namespace covey {

/// Limits what one channel or fork sends to one destination ahead of the receiving applications.
///
/// The sender asks for credit in rounds, one at a time. A round covers all that was sent before it
/// began, and ends when each receiver has answered or has left the view. Receivers count nothing,
/// so a joiner, or a gap after a merge, cannot put the two ends out of step.
class ForkWindow {
 public:
  struct Round {
    std::uint64_t number = 0;
    TimePoint began;
    std::set<MemberId> awaited;
    std::size_t bytes = 0;
  };

  explicit ForkWindow(std::size_t capacity) : capacity_(capacity) {}

  void push(Batch&& batch) { waiting_.push_back(std::move(batch)); }
  /// The next batch, if there is room for it or the window is to be ignored.
  std::optional<Batch> take(bool ignore_window);
  bool full() const { return unasked_ + (round_ ? round_->bytes : 0) >= capacity_; }
  /// Whether everything has been sent, and has been given credit.
  bool settled() const { return waiting_.empty() && unasked_ == 0 && !round_; }

  /// Whether enough has been sent to ask for credit. At the `end`, any amount is enough.
  bool round_due(bool end) const { return !round_ && unasked_ > (end ? 0 : capacity_ / 4); }
  void begin_round(std::uint64_t number, TimePoint now, std::set<MemberId> receivers);
  /// The round under way, if any.
  const std::optional<Round>& round() const { return round_; }
  /// Stops waiting for a member that has given credit or has left.
  void release(MemberId member);

  /// For how long the window has been full, counted from the first call since it filled.
  Duration time_full(TimePoint now);

 private:
  std::size_t capacity_;
  std::deque<Batch> waiting_;
  std::size_t unasked_ = 0;  ///< What has been sent since the last round began.
  std::optional<Round> round_;
  std::optional<TimePoint> full_since_;
};

}  // namespace covey
