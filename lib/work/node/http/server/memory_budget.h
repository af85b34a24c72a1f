#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace covey::http {

/// Bounds the memory that bodies, or answers, hold together. Small and large ones are counted
/// apart, so that a few large ones do not hold up the rest. Thread-safe.
class MemoryBudget {
 public:
  /// Up to this size nothing is counted, because the limit on connections bounds the sum.
  static constexpr std::size_t free_bytes = std::size_t{64} << 10;
  static constexpr std::size_t small_bytes = std::size_t{16} << 20;

  /// Gives its bytes back when it is destroyed, which must be before the budget is.
  using Reservation = std::shared_ptr<const void>;

  MemoryBudget(std::size_t for_small, std::size_t for_large)
      : small_{for_small}, large_{for_large} {}

  /// Returns null if there is no room now.
  Reservation reserve(std::size_t bytes);
  /// Returns whether any bytes have been given back since the last call.
  bool take_activity() { return active_.exchange(false); }

 private:
  struct Share {
    const std::size_t limit;
    std::atomic<std::size_t> used = 0;
  };

  Share small_;
  Share large_;
  std::atomic<bool> active_ = false;
};

}  // namespace covey::http
