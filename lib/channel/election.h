#pragma once

#include "covey/channel.h"

namespace covey {

/// The leadership that follows from `before` once `self` has installed `view`.
inline Leadership next_leadership(const Leadership& before, const View& view, MemberId self,
                                  std::size_t quorum) {
  if (view.members.size() < quorum) return {};
  const MemberId leader = view.coordinator().id;
  if (leader != self) return {.leader = leader};
  // Another subgroup may have had a leader with a later term, so a merge starts a new one.
  const bool unbroken = before.leading && view.subgroups.empty();
  return {leader, true, unbroken ? before.term : view.id.number};
}

}  // namespace covey
