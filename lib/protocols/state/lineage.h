#pragma once

#include <cstdint>

#include "covey/clock.h"
#include "covey/view.h"

namespace covey {

namespace wire {
class StateLineage;
}

/// Where a state comes from. It travels with the state, and decides between states after a merge.
struct Lineage {
  MemberId founder{};  ///< The member that started it. Zero if it came from release 0.1.
  TimePoint founded;
  std::uint64_t pushes = 0;    ///< How often another site's state has replaced it.
  std::uint64_t led_view = 0;  ///< The last view in which it was under a confirmed leader.
  /// The value that `history` had when the state was last under a leader.
  std::uint64_t led_history = 0;
  /// Grows with each multicast that is applied to the state.
  std::uint64_t history = 0;
  /// The last view in which it became the group's state. The leaders of earlier views may have had
  /// another state, so a multicast that was sent under them gives this one no rank.
  std::uint64_t chosen_view = 0;
};

/// Clocks differ between hosts, so the time of founding travels as an age.
void encode(const Lineage& lineage, TimePoint now, wire::StateLineage& out);
Lineage decode(const wire::StateLineage& lineage, TimePoint now);

}  // namespace covey
