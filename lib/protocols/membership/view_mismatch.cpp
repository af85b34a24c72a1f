#include "protocols/membership/view_mismatch.h"

#include <algorithm>

namespace covey {
namespace {

constexpr Duration dissent_patience = std::chrono::seconds(3);
/// So that a pause between two heartbeats is not taken for persistence.
constexpr int min_sightings = 5;

}  // namespace

std::vector<MemberId> ViewMismatchDetector::note(const OtherView& other, const View& view,
                                                 MemberId self, TimePoint now) {
  Sighting& sighting = sightings_[other.holder.id];
  if (sighting.id != other.id) sighting = {other.id, now};
  if (++sighting.count < min_sightings || now - sighting.since < dissent_patience) return {};

  const auto holders =
      std::ranges::count(sightings_, other.id, [](const auto& entry) { return entry.second.id; });
  const bool left_behind =
      other.id.number >= view.id.number && holders > 1 && 2 * other.size > view.members.size();
  if (!left_behind) return {other.holder.id};
  // The fault is ours. Parting from all of them, rather than from some, evicts nobody.
  std::vector<MemberId> others;
  for (const Member& member : view.members) {
    if (member.id != self) others.push_back(member.id);
  }
  return others;
}

}  // namespace covey
