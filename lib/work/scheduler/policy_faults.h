#pragma once

#include <cstdint>
#include <string>

#include "scheduler/settings.h"

namespace covey::scheduler {

/// Reports the faults of a user's scheduling policy, which may come thousands of times a second.
class PolicyFaults {
 public:
  explicit PolicyFaults(Host& host) : host_(host) {}

  /// `what` continues the words "the scheduling policy". One fault a minute is logged.
  void report(const std::string& what);
  /// Call this from a `catch` block.
  void report_exception();

  std::uint64_t count() const { return count_; }
  /// The latest fault if it was in the last minute, or else empty.
  std::string warning() const { return host_.now() < shown_until_ ? latest_ : std::string(); }

 private:
  Host& host_;
  std::uint64_t count_ = 0;
  std::string latest_;
  TimePoint shown_until_;
  TimePoint next_log_;
};

}  // namespace covey::scheduler
