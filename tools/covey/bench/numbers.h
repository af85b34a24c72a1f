#pragma once

#include <fmt/core.h>

#include "covey/clock.h"
#include "covey/error.h"

// Helpers for the numbers that benchmarks take as options and print as results.
namespace covey::tool {

/// Throws `ConfigError`, naming the option, for a value outside the range.
inline void check_bench_range(const char* option, double value, double min, double max) {
  if (value >= min && value <= max) return;
  throw ConfigError(fmt::format("{} must be from {} to {}, not {}", option, min, max, value));
}

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace covey::tool
