#pragma once

#include <cstddef>

#include "covey/clock.h"

namespace covey {

/// Tells a flood from other traffic by the rate at which the loop takes messages from the outboxes.
///
/// A loop that has a core to itself is idle again after every few messages of a flood. Their small
/// batches cost it, and every receiver, a system call and a wake-up each. So in a flood the
/// messages gather for up to `gathering_time`. All other messages leave at once.
class FloodMeter {
 public:
  static constexpr Duration gathering_time = std::chrono::microseconds(500);

  /// Records what was taken, and returns whether a flood is under way.
  bool note(std::size_t bytes, TimePoint now) {
    bytes_ += bytes;
    const Duration elapsed = now - since_;
    if (elapsed < gathering_time) return flooding();
    const bool fast = bytes_ >= flood_bytes * (elapsed / gathering_time);
    fast_periods_ = fast ? fast_periods_ + 1 : 0;
    since_ = now;
    bytes_ = 0;
    return flooding();
  }

 private:
  /// In each `gathering_time`, which makes 64 MB/s.
  static constexpr std::size_t flood_bytes = 32'000;
  static constexpr std::size_t periods_to_confirm = 4;

  bool flooding() const { return fast_periods_ >= periods_to_confirm; }

  TimePoint since_;
  std::size_t bytes_ = 0;
  std::size_t fast_periods_ = 0;
};

}  // namespace covey
