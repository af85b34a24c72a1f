#pragma once

#include <algorithm>

#include "covey/clock.h"

namespace covey {

/// Safe for any timeout, `Duration::max()` included.
inline TimePoint deadline_after(Duration timeout) {
  return Clock::now() + std::clamp<Duration>(timeout, {}, std::chrono::years(100));
}

}  // namespace covey
