#include "protocols/state/ranking.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace covey {

std::size_t count_voters(const std::vector<Member>& members) {
  return members.size() - std::ranges::count_if(members, &Member::observer);
}

void rank_states(std::vector<RankedState>& states, bool one_leader) {
  std::ranges::stable_sort(states, std::greater{}, [&](const RankedState& one) {
    const Lineage& lineage = one.lineage;
    const auto led = one_leader ? std::pair(lineage.led_view, lineage.led_history)
                                : std::pair<std::uint64_t, std::uint64_t>();
    const bool had_leader = !one_leader && one.candidate.had_leader;
    return std::tuple(led, had_leader, lineage.history, count_voters(one.candidate.members));
  });

  // Only the best copy of each state is compared with the other states.
  std::set<MemberId> founders;
  std::vector<RankedState> best;
  std::vector<RankedState> rest;
  for (RankedState& one : states) {
    (founders.insert(one.lineage.founder).second ? best : rest).push_back(std::move(one));
  }
  std::ranges::stable_sort(best, std::greater{}, [](const RankedState& one) {
    return std::tuple(!one.empty, one.lineage.history, -one.lineage.founded.time_since_epoch());
  });
  std::ranges::move(rest, std::back_inserter(best));
  states = std::move(best);
}

}  // namespace covey
