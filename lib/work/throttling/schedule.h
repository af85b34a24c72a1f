#pragma once

#include <bitset>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "throttling/settings.h"

namespace covey::throttling {

inline constexpr int minutes_per_day = 24 * 60;
/// One bit for each minute of the week, starting on Monday at 00:00.
using Week = std::bitset<7 * minutes_per_day>;

/// Reads windows such as `Mon-Fri 08:00-12:00, 22:00-06:00; Sat, Sun`. Throws `ConfigError`.
Week parse_windows(std::string_view text);
/// Throws `ConfigError` unless it is empty or names a zone of the time zone database.
void check_zone(const std::string& zone);

/// The times of the week at which a node takes work, by the wall clock of its time zone.
class Schedule {
 public:
  explicit Schedule(const WindowSettings& settings);

  /// Returns why the node takes no work at that time, or an empty string if it does take work.
  std::string refusal_reason(std::chrono::system_clock::time_point now) const;
  /// Returns `now` if a window is open, or else when the next opens. Nothing if none ever does.
  std::optional<std::chrono::system_clock::time_point> next_opening(
      std::chrono::system_clock::time_point now) const;

 private:
  Week open_;
  std::string zone_;
};

}  // namespace covey::throttling
