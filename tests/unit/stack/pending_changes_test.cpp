#include "protocols/membership/pending_changes.h"

#include <doctest/doctest.h>

namespace covey {

TEST_CASE("a place that was promised to newcomers goes back to a suspect who is heard again") {
  const View view{{1, MemberId{1}}, {{MemberId{1}}, {MemberId{2}}}};
  PendingChanges pending;
  pending.mark_gone(MemberId{2}, LeaveReason::unreachable);
  SUBCASE("a joiner") {
    pending.add_joiner({MemberId{3}});
  }
  SUBCASE("a subgroup") {
    pending.add_subgroup({{1, MemberId{3}}, {{MemberId{3}}}});
  }
  CHECK(pending.next_view(view, 0, 2).contains(MemberId{3}));
  pending.mark_heard(MemberId{2});
  const View next = pending.next_view(view, 0, 2);
  CHECK(next.members.size() == 2);
  CHECK(next.contains(MemberId{2}));
  CHECK(next.subgroups.empty());
}

}  // namespace covey
