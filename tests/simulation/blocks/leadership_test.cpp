#include <algorithm>

#include "channel/election.h"
#include "replica.h"

namespace covey::sim {
namespace {

/// What a member with that quorum has believed after each of its views.
std::vector<Leadership> beliefs(const SimulatedMember& member, std::size_t quorum) {
  std::vector<Leadership> all(1);
  for (const auto& view : member.views()) {
    all.push_back(next_leadership(all.back(), *view, member.id(), quorum));
  }
  return all;
}

TEST_CASE("a leader in the minority steps down, and each successor has a higher term") {
  Replicas replicas({}, 2);
  Group& group = replicas.group();
  const auto at = [&](std::size_t index) { return beliefs(group[index], 3).back(); };
  group.form(5);
  const Leadership first = at(0);
  CHECK(first.leading);

  group.network().partition({0, 1}, {2, 3, 4});
  group.converge(30s, {&group[0], &group[1]});
  group.converge(30s, {&group[2], &group[3], &group[4]});
  const Leadership second = at(2);
  CHECK_FALSE(at(0).leading);
  CHECK(at(1).leader == MemberId{});
  CHECK(second.term > first.term);

  group.network().heal();
  group.converge(30s);
  const auto members = group.live();
  const auto leader = std::ranges::find(members, at(1).leader, &SimulatedMember::id);
  REQUIRE(leader != members.end());
  CHECK(beliefs(**leader, 3).back().term > second.term);
}

TEST_CASE("after any faults there is one leader, whose term no member has exceeded") {
  for_seeds(20, [](std::uint64_t seed) {
    Replicas replicas({}, seed);
    replicas->form(3 + seed % 3);
    replicas.suffer(false);
    std::vector<std::uint64_t> present_terms;
    std::uint64_t highest = 0;
    for (const SimulatedMember* member : replicas->live()) {
      auto terms = beliefs(*member, 1);
      CHECK(terms.back().leader == replicas->live().front()->view().coordinator().id);
      if (terms.back().leading) present_terms.push_back(terms.back().term);
      std::erase_if(terms, [](const Leadership& belief) { return !belief.leading; });
      CHECK(std::ranges::is_sorted(terms, {}, &Leadership::term));
      if (!terms.empty()) highest = std::max(highest, terms.back().term);
    }
    CHECK(present_terms == std::vector{highest});
  });
}

}  // namespace
}  // namespace covey::sim
