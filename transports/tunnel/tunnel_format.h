#pragma once

#include <cstddef>
#include <cstdint>

#include "covey/clock.h"

// What a router and its clients agree on; link.proto describes their frames.
namespace covey::tunnel {

inline constexpr std::uint16_t default_port = 12001;
inline constexpr std::size_t addressee_bytes = 8;
inline constexpr char payload_mark = 0;
inline constexpr char roster_mark = 1;

/// Detects that the other end of a connection has fallen silent, by counting the heartbeat
/// intervals in which nothing came from it. Counting intervals rather than time keeps an end that
/// was itself paused from blaming the other.
class SilenceDetector {
 public:
  SilenceDetector() = default;
  SilenceDetector(Duration interval, Duration timeout) : beats_to_death_(timeout / interval) {}

  /// Called once an interval, with all the bytes received so far.
  void beat(std::uint64_t received_bytes) {
    silent_beats_ = received_bytes == received_bytes_ ? silent_beats_ + 1 : 0;
    received_bytes_ = received_bytes;
  }

  /// Whether the other end has been silent for so long that traffic should use another router, if
  /// there is one.
  bool quiet() const { return silent_beats_ >= beats_to_quiet; }
  bool dead() const { return silent_beats_ > beats_to_quiet && silent_beats_ >= beats_to_death_; }

 private:
  static constexpr std::int64_t beats_to_quiet = 3;

  std::int64_t beats_to_death_ = 0;
  std::int64_t silent_beats_ = 0;
  std::uint64_t received_bytes_ = 0;
};

}  // namespace covey::tunnel
