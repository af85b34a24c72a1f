#pragma once

#include <optional>

#include "covey/clock.h"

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

}  // namespace covey
