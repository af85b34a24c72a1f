#pragma once

#include <bitset>
#include <cstdint>

namespace covey {

/// Lets each of one sender's frame numbers pass once, in any order within the window.
class ReplayWindow {
 public:
  /// The window is this large because a sender's unicasts can overtake a whole socket buffer of its
  /// multicasts.
  static constexpr std::uint64_t width = 32'768;

  /// Nothing older than `first` will pass.
  explicit ReplayWindow(std::uint64_t first) : floor_(first), newest_(first) {}

  bool is_new(std::uint64_t number) const {
    return number > newest_ ||
           (number >= floor_ && newest_ - number < width && !seen_[number % width]);
  }

  /// Requires `is_new`.
  void record(std::uint64_t number) {
    if (number > newest_ && number - newest_ >= width) {
      seen_.reset();
      newest_ = number;
    }
    while (newest_ < number) seen_.reset(++newest_ % width);
    seen_.set(number % width);
  }

 private:
  std::uint64_t floor_;
  std::uint64_t newest_;
  std::bitset<width> seen_;
};

}  // namespace covey
