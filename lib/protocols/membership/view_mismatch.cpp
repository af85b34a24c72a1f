#include "protocols/membership/view_mismatch.h"

#include <algorithm>

namespace covey {
namespace {

constexpr Duration dissent_patience = std::chrono::seconds(3);
/// Another view must be named this many times, so that two heartbeats with a pause between them do
/// not count as a lasting disagreement.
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
  // The fault lies with this member. If it separates from all the others, and not just from some,
  // no healthy member is evicted.
  std::vector<MemberId> others;
  for (const Member& member : view.members) {
    if (member.id != self) others.push_back(member.id);
  }
  return others;
}

}  // namespace covey
