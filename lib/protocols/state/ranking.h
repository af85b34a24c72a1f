#pragma once

#include <vector>

#include "covey/channel.h"
#include "protocols/state/lineage.h"

namespace covey {

/// One of the states that compete after a merge, with all that is known of it.
struct RankedState {
  StateCandidate candidate;
  Lineage lineage;
  bool empty = false;
};

/// How many of the members are no observers.
std::size_t count_voters(const std::vector<Member>& members);

/// Puts the state that should be kept first. Of equal ones, the earlier stays ahead.
///
/// Of two copies of one state, the one that was last under a leader wins, because only a leader's
/// side may have acknowledged changes. That needs `one_leader`: a quorum that two sides cannot both
/// reach. Of states that were founded apart, an empty one never wins, and then the longer history
/// does.
void rank_states(std::vector<RankedState>& states, bool one_leader);

}  // namespace covey
