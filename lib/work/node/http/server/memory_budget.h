#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>

namespace covey::http {

/// Bounds the memory that bodies, or answers, hold together. Small, medium and large ones are
/// counted apart, so that a few larger ones do not hold up the rest. Thread-safe.
class MemoryBudget {
 public:
  /// Up to this size nothing is counted, because the limit on connections bounds the sum.
  static constexpr std::size_t free_bytes = std::size_t{64} << 10;
  static constexpr std::size_t small_bytes = std::size_t{1} << 20;
  static constexpr std::size_t medium_bytes = std::size_t{16} << 20;

  /// Requests that wait for memory while they hold some could all be waiting for each other. So for
  /// each such need, one request at a time may go on outside the budget.
  enum class Need { growing, unpacking };

  /// Gives its bytes back when it is destroyed, which must be before the budget is.
  class Held {
   public:
    Held(MemoryBudget& budget, std::atomic<std::size_t>& count, std::size_t amount)
        : budget_(budget), count_(count), amount_(amount) {}
    ~Held() { shrink_to(0); }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;

    /// Gives back what it holds beyond `bytes`. An exemption ends only with zero.
    void shrink_to(std::size_t bytes);

   private:
    MemoryBudget& budget_;
    std::atomic<std::size_t>& count_;
    std::size_t amount_;
  };
  using Reservation = std::unique_ptr<Held>;

  /// The limits are in MiB.
  MemoryBudget(std::size_t for_small, std::size_t for_medium, std::size_t for_large)
      : shares_{{{for_small << 20}, {for_medium << 20}, {for_large << 20}}} {}

  /// Returns null if there is no room now.
  Reservation reserve(std::size_t bytes);
  /// Returns null if another request is exempt for this need now.
  Reservation exempt(Need need);
  /// Returns whether any bytes have been given back since the last call.
  bool take_activity() { return active_.exchange(false); }

 private:
  struct Share {
    const std::size_t limit;
    std::atomic<std::size_t> used = 0;
  };

  Reservation take(Share& share, std::size_t amount);

  std::array<Share, 3> shares_;
  std::array<Share, 2> exemptions_{{{1}, {1}}};
  std::atomic<bool> active_ = false;
};

}  // namespace covey::http
