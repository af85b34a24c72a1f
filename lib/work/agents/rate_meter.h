#pragma once

#include <deque>
#include <optional>

#include "agents/state.h"

namespace covey::agents {

/// Tells how fast an agent's jobs have ended lately, from its records as a node reads them.
class RateMeter {
 public:
  static constexpr Duration span = std::chrono::seconds(5);

  void observe(const PassRecord& record, TimePoint now);
  /// Jobs a second, over the last `span`.
  double rate(TimePoint now) const;

 private:
  struct Reading {
    TimePoint time;
    std::uint64_t pass = 0;
    std::int64_t ended = 0;    ///< In all passes, with the jobs that a lock holder has dropped.
    std::int64_t dropped = 0;  ///< As `PassRecord::posted_before`.
  };

  std::optional<Reading> last_;
  std::deque<std::pair<TimePoint, std::int64_t>> ended_;  ///< Since the reading before each.
};

}  // namespace covey::agents
