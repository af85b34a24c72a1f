#pragma once

#include <algorithm>

#include "covey/attributes.h"
#include "covey/clock.h"
#include "covey/error.h"

namespace covey {

/// FD_ALL's times, which all follow from its `timeout` and `interval`.
struct HeartbeatTiming {
  Duration timeout;
  Duration interval;

  /// If the stack gives only one of the timeout and the interval, the other is adjusted to fit it.
  explicit HeartbeatTiming(const Attributes& attributes)
      : timeout(attributes.duration("timeout")), interval(attributes.duration("interval")) {
    if (!attributes.written("timeout")) timeout = std::max(timeout, 4 * interval);
    if (!attributes.written("interval")) interval = std::min(interval, timeout / 6);
    if (interval >= timeout) throw ConfigError("interval must be shorter than timeout");
  }

  Duration tick() const { return std::min(interval / 2, timeout / 8); }
  /// After this much silence a heartbeat is overdue, and the member is asked for one.
  Duration late() const { return std::min(interval * 3 / 2, timeout / 3); }
  /// After this much silence on the direct link, the link counts as broken.
  Duration broken() const { return std::min(interval * 5 / 2, timeout / 2); }
};

}  // namespace covey
