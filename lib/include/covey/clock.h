#pragma once

#include <chrono>

namespace covey {

/// Covey measures every timeout on the monotonic clock, so setting the wall clock changes nothing.
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using TimePoint = Clock::time_point;

}  // namespace covey
