#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "covey/protocol.h"

namespace covey {

/// Lets something happen at once, and after that at most once a period.
class RateLimit {
 public:
  explicit RateLimit(Duration period = std::chrono::minutes(1)) : period_(period) {}

  bool allow(TimePoint now) {
    if (last_ && now - *last_ < period_) return false;
    last_ = now;
    return true;
  }

 private:
  Duration period_;
  std::optional<TimePoint> last_;
};

/// Counts one kind of fault that other hosts can cause at will, and warns of it at most once a
/// minute.
class CappedWarning {
 public:
  CappedWarning(Environment& environment, std::string_view counter)
      : environment_(environment), count_(environment.counter(counter)) {}

  template <typename... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) {
    ++count_;
    if (!limit_.allow(environment_.now())) return;
    environment_.log(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  Environment& environment_;
  std::uint64_t& count_;
  RateLimit limit_;
};

}  // namespace covey
