#include "protocols/failure/paths.h"

#include <doctest/doctest.h>

namespace covey {
namespace {

/// Member 0's first hops where each member hears only its neighbours in a line.
std::vector<std::size_t> hops_along_line(std::size_t members) {
  std::vector<MemberBits> unheard(members);
  LinkReports reports;
  for (std::size_t member = 0; member < members; ++member) {
    for (std::size_t other = 0; other < members; ++other) {
      if (other + 1 < member || member + 1 < other) set_member_bit(unheard[member], other);
    }
    reports.push_back(&unheard[member]);
  }
  return first_hops(reports, 0, 0);
}

}  // namespace

TEST_CASE("a detour passes at most three members, and a target beyond is tried directly") {
  CHECK(hops_along_line(7) == std::vector<std::size_t>{0, 1, 1, 1, 1, 5, 6});
}

TEST_CASE("only the receiver's report decides whether a link works") {
  const MemberBits hears_all;
  MemberBits misses_first;
  set_member_bit(misses_first, 0);
  const LinkReports reports{&hears_all, &hears_all, &misses_first};
  CHECK(first_hops(reports, 0, 0)[2] == 1);
  CHECK(first_hops(reports, 2, 0)[0] == 0);
}

}  // namespace covey
