#include "simulated/roles.h"

#include "simulation/group/scenario.h"
#include "stack/signals.h"

namespace covey::sim {
namespace {

/// Starts a member for each letter, in order: `o` is an observer, `i` is ineligible, `e` is
/// eligible.
void form_with_roles(Group& group, std::string_view roles) {
  for (const char role : roles) {
    MemberSetup setup = group.setup();
    setup.profile = {.observer = role == 'o', .eligible = role == 'e'};
    group.start(group.machines(), setup);
    group.converge(30s);
  }
  group.run_for(1500ms);
}

bool anybody_leads(Group& group) {
  return std::ranges::any_of(group.live(), &SimulatedMember::leading);
}

void set_status(SimulatedMember& member, const std::string& status) {
  Profile profile = member.profile();
  profile.metadata["status"] = status;
  member.set_profile(profile);
}

const std::string large_stack = udp_stack() + ":FD_ALL(max_full_mesh=2)";

TEST_CASE("an observer that coordinates does not lead, and its going disturbs no leader") {
  on_udp_and_tcp(5, 3, [](Group& group) {
    form_with_roles(group, "ooee");
    REQUIRE(&group.await_leader(1s) == &group[2]);
    const std::uint64_t term = group[2].leader_status().term;
    group[0].kill();
    group[1].pause(20s);
    for (int step = 0; step < 1000; ++step) {
      group.run_for(10ms);
      REQUIRE(group[2].leading());
      REQUIRE(group[3].leader_status().leader == group[2].id());
    }
    CHECK(group[2].view().members.size() == 2);
    CHECK(group[2].leader_status().term == term);
  });
}

TEST_CASE("observers make no majority, and take none away") {
  for (const std::size_t quorum : {0, 2}) {
    on_stack(udp_stack(), 3, [&](Group& group) {
      group.setup().connect.quorum = quorum;
      form_with_roles(group, "eoooee");
      group.network().partition({0, 1, 2, 3}, {4, 5});
      group.run_for(12s);
      CHECK(group[4].leading());
      CHECK_FALSE(group[0].leading());
      CHECK_FALSE(group[1].leader_status().quorate);
      group.network().heal();
      group.converge(10s);
      group.await_leader(5s);
    });
  }
}

TEST_CASE("a group of observers has no leader, and a join-only member waits for a voter") {
  on_stack(udp_stack(), 3, [](Group& group) {
    form_with_roles(group, "oo");
    MemberSetup waiting = group.setup();
    waiting.connect.join_only = true;
    group.start(2, waiting);
    group.run_for(10s);
    CHECK(group[2].views().empty());
    CHECK(group[0].leader_status().leader == MemberId{});
    CHECK_FALSE(group[1].leader_status().quorate);
    group.start();
    group.converge(5s);
    CHECK(&group.await_leader(2s) == &group[3]);
  });
}

TEST_CASE("a minority gets no leader by merging with observers that founded a group") {
  on_stack(udp_stack(), 3, [](Group& group) {
    form_with_roles(group, "eee");
    group.network().partition({0, 1}, {2, 3, 4});
    group.network().partition({2}, {3, 4});
    group.setup().profile.observer = true;
    group.start();
    group.start();
    group.run_for(10s);
    group.network().heal();
    group.network().partition({0, 1}, {2, 3, 4});
    group.converge(10s, members_of(group, 2, 5));
    group.run_for(5s);
    CHECK(group[0].leading());
    CHECK_FALSE(group[2].leading());
  });
}

TEST_CASE("a stalled observer is removed and told, and senders go on") {
  for (const char* layers : {":NAKACK(max_credits=20K)", ":FORK(max_credits=20K)"}) {
    on_stack(udp_stack() + layers, 2, [](Group& group) {
      form_with_roles(group, "eoe");
      group[1].stall(true);
      group[0].multicast(1000, 200);
      group.run_for(9s);
      CHECK(group[0].unsent() > 0);
      group.await("all messages", 5s, [&] { return group[2].delivered() == 200; });
      REQUIRE(group[1].failure());
      CHECK(group[1].failure()->reason.ends_with("slow_observer_timeout"));
    });
  }
}

TEST_CASE("resignations give each eligible member a turn, in rising terms and one at a time") {
  for (const std::string& stack : {udp_stack(), tcp_stack(5), large_stack}) {
    on_stack(stack, 3, [](Group& group) {
      form_with_roles(group, "eieoe");
      group.await("calm", 5s, [&] { return group.promises().lead().owed(); });
      std::uint64_t term = 0;
      for (const std::size_t turn : {0, 2, 4, 0}) {
        REQUIRE(&group.await_leader(1s) == &group[turn]);
        CHECK(std::exchange(term, group[turn].leader_status().term) < term);
        group[turn].resign();
        group.run_for(1us);
        CHECK_FALSE(group[turn].leading());
      }
    });
  }
}

TEST_CASE("nobody who joins or becomes eligible deposes the leader") {
  on_stack(udp_stack(), 3, [](Group& group) {
    form_with_roles(group, "ie");
    const std::uint64_t term = group[1].leader_status().term;
    group[0].set_eligible(true);
    form_with_roles(group, "e");
    CHECK(group[1].leading());
    CHECK(group[1].leader_status().term == term);
    group[1].set_eligible(false);
    group.run_for(1us);
    CHECK(&group.await_leader(1s) == &group[2]);
    group[2].kill();
    CHECK(&group.await_leader(2s) == &group[0]);
  });
}

TEST_CASE("ineligible members vote, also while none is eligible") {
  on_stack(udp_stack(), 3, [](Group& group) {
    form_with_roles(group, "iii");
    CHECK_FALSE(anybody_leads(group));
    CHECK(group[2].leader_status().leader == MemberId{});
    group.network().partition({0}, {1, 2});
    group.run_for(6s);
    group[0].set_eligible(true);
    group[2].set_eligible(true);
    group.run_for(2s);
    CHECK_FALSE(group[0].leading());
    CHECK(group[2].leading());
  });
}

TEST_CASE("new metadata outlasts the coordinator's death, loss and a merge") {
  for (const std::string& stack : {udp_stack(), tcp_stack(5), large_stack + ":SEQUENCER"}) {
    on_stack(stack, 3, [](Group& group) {
      form_with_roles(group, "ieeee");
      set_status(group[3], "first");
      group.run_for(group.timeline().up_to(25ms));
      group[0].kill();
      group.network().conditions(1).loss = 0.3;
      Roles::await_profiles(group, 10s);
      group.network().heal();
      group[1].resign();
      group.network().partition({1, 2, 3}, {4});
      set_status(group[4], std::string(4000, 'x'));
      set_status(group[2], "second");
      group.run_for(8s);
      group.network().heal();
      group.converge(10s);
      Roles::await_profiles(group, 2s);
      CHECK(group[4].view().find(group[3].id())->metadata.at("status") == "first");
    });
  }
}

TEST_CASE("a flood of changes makes few views, which name who changed, and keeps the leader") {
  for (const std::string& stack : {udp_stack(), large_stack, udp_stack() + ":FLUSH"}) {
    on_stack(stack, 2, [](Group& group) {
      form_with_roles(group, "eeee");
      const std::size_t views = group[1].views().size();
      const std::uint64_t term = group[0].leader_status().term;
      for (int change = 0; change < 2000; ++change) {
        set_status(group[change % 2 == 0 ? 0 : 3], std::to_string(change));
        group.run_for(5ms);
      }
      Roles::await_profiles(group, 2s);
      CHECK(group[1].views().size() - views < 20);
      CHECK(std::ranges::count(group[1].views()[views + 2]->changed, group[3].id()) == 1);
      CHECK(group[1].view().joined.empty());
      CHECK(group[0].leader_status().term == term);
    });
  }
}

TEST_CASE("beside the previous release an observer fails, and an ineligible coordinator says so") {
  on_stack(udp_stack(), 3, [](Group& group) {
    form_with_roles(group, "ioe");
    MemberSetup earlier = group.setup();
    earlier.previous_release = true;
    group.start(3, earlier);
    group.await("the observer's end", 5s, [&] { return !group[1].running(); });
    CHECK(group[1].failure()->misconfigured());
    group.run_for(5s);
    CHECK_FALSE(anybody_leads(group));
    CHECK(group[0].warnings("only the coordinator can lead") > 0);
    group[3].leave();
    CHECK(&group.await_leader(2s) == &group[2]);
  });
}

TEST_CASE("after a merge, the voters' state wins over that of more observers") {
  on_stack(udp_stack() + ":SEQUENCER:STATE_TRANSFER", 3, [](Group& group) {
    group.setup().keeps_state = true;
    form_with_roles(group, "eoo");
    group.network().partition({0}, {1, 2});
    group.run_for(6s);
    group[0].multicast();
    group[1].multicast(100, 5);
    group.run_for(1s);
    group.network().heal();
    group.converge(10s);
    group.await_equal_states(10s);
    REQUIRE(group[2].state()->log().writes.size() == 1);
    CHECK(group[2].state()->log().writes.front().sender == group[0].id());
  });
}

}  // namespace
}  // namespace covey::sim
