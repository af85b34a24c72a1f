#include "protocols/election/candidate.h"

#include <algorithm>

#include "stack/profile.h"

namespace covey {

MemberId choose_candidate(const View& next, const Member* previous) {
  const std::vector<Member>& members = next.members;
  const Member* same = previous != nullptr ? next.find(previous->id) : nullptr;
  std::size_t first = 0;
  if (same != nullptr) {
    const bool resigned = resignations_of(*same) > resignations_of(*previous);
    first = static_cast<std::size_t>(same - members.data()) + (resigned ? 1 : 0);
  }
  for (std::size_t step = 0; step < members.size(); ++step) {
    const Member& member = members[(first + step) % members.size()];
    if (member.eligible()) return member.id;
  }
  const auto voter = std::ranges::find_if_not(members, &Member::observer);
  return voter != members.end() ? voter->id : next.coordinator().id;
}

}  // namespace covey
