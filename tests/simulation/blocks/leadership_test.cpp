#include "simulation/group/scenario.h"
#include "stack/signals.h"

namespace covey::sim {
namespace {

std::size_t leaders(Group& group) {
  return std::ranges::count_if(group.live(), &SimulatedMember::leading);
}

/// The simulator then fails the run at any instant at which two members lead.
void form_calm(Group& group, std::size_t size) {
  group.form(size);
  group.await("calm", 10s, [&] { return group.promises().lead().owed(); });
}

TEST_CASE("three members that are cut apart have no leader, and one again when they meet") {
  on_udp_and_tcp(3, 5, [](Group& group) {
    form_calm(group, 3);
    const std::uint64_t term = group[0].leader_status().term;
    group.network().partition({0}, {1, 2});
    group.network().partition({1}, {2});
    group.run_for(10s + 2s);
    CHECK(leaders(group) == 0);
    CHECK(group[1].leader_status().leader == MemberId{});
    CHECK_FALSE(group[1].leader_status().quorate);
    CHECK(group[2].warnings("has no leader") == 1);
    group.network().heal();
    group.converge(10s);
    CHECK(group.await_leader(5s).leader_status().term > term);
  });
}

TEST_CASE("the majority is that of the last view that had a leader") {
  on_udp_and_tcp(5, 5, [](Group& group) {
    form_calm(group, 5);
    group.network().partition({0, 1}, {2, 3, 4});
    group.await("a successor", 6s, [&] { return group[2].leading(); });
    CHECK(group[2].leader_status().term > 5);
    group.run_for(1s);
    // Two of five lead, as they are two of the last three. The three others do not.
    group.network().heal();
    group.network().partition({2, 3}, {0, 1, 4});
    group.converge(30s, {&group[0], &group[1], &group[4]});
    group.run_for(5s);
    CHECK(group[2].leading());
    CHECK(leaders(group) == 1);
  });
}

TEST_CASE("members that left or crashed do not count") {
  on_udp_and_tcp(4, 5, [](Group& group) {
    form_calm(group, 4);
    group[0].kill();
    group[1].leave();
    group[2].kill();
    CHECK(group.await("the last member's lead", 3s, [&] { return group[3].leading(); }) < 2s);
  });
}

TEST_CASE("half of the members do not lead until the rest are known to be dead") {
  for (const bool restarted : {false, true}) {
    on_stack("UDP(bind_port=7800):PING", 3, [&](Group& group) {
      form_calm(group, 2);
      group[1].kill();
      group.run_for(15s);
      REQUIRE(leaders(group) == 0);
      restarted ? void(group.start(1)) : group[0].signal(builtin_signal(DeclareMissingDead{}));
      CHECK(&group.await_leader(3s) == &group[0]);
    });
  }
}

TEST_CASE("a thawed leader does not lead beside its successor, whatever the quorum") {
  for (const std::size_t quorum : {0, 1, 2}) {
    on_udp_and_tcp(3, 3, [&](Group& group) {
      group.setup().connect.quorum = quorum;
      group.form(3);
      group.run_for(1s);
      group[0].pause(8s);
      group.run_for(7s);
      REQUIRE(group[1].leading());
      for (int step = 0; step < 3000; ++step) {
        group.run_for(1ms);
        REQUIRE(leaders(group) <= 1);
      }
      group.converge(5s);
      group.await_leader(5s);
    });
  }
}

TEST_CASE("a leader that hears but is not heard stops before its successor starts") {
  on_stack(udp_stack(), 10, [](Group& group) {
    form_calm(group, 3);
    group.network().cut(0, 1);
    group.network().cut(0, 2);
    group.await("a successor", 10s, [&] { return group[1].leading(); });
    CHECK_FALSE(group[0].leading());
  });
}

TEST_CASE("a view that reaches only a part of its members gives no second leader") {
  on_stack(udp_stack(), 20, [](Group& group) {
    form_calm(group, 5);
    group.network().partition({0, 1, 2}, {3, 4});
    group.await("a view of three", 10s, [&] { return group[0].view().members.size() == 3; });
    group.run_for(group.timeline().up_to(1ms));
    group.network().heal();
    group.network().partition({0, 1}, {2, 3, 4});
    group.run_for(20s);
    CHECK(leaders(group) <= 1);
  });
}

TEST_CASE("a merged view has no new leader while the old one may still lead on earlier votes") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.form(5);
    group.run_for(1s);
    group.network().partition({0, 1, 2}, {3, 4, 5, 6});
    group.run_for(8s);
    group.start();
    group.start();
    group.run_for(2s);
    REQUIRE((group[0].leading() && group[3].view().members.size() == 4));
    group.network().heal();
    while (group[3].view().members.size() < 7) group.run_for(20us);
    group[0].pause(1s);
    group.run_for(500ms);
    REQUIRE(group[0].leading());
    CHECK_FALSE(group[3].leading());
    CHECK(&group.await_leader(5s) == &group[3]);
  });
}

TEST_CASE("a set quorum rules, though the view is a majority of the last") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.setup().connect.quorum = 3;
    group.form(3);
    group.await_leader(1s);
    group[2].leave();
    group.run_for(5s);
    CHECK(leaders(group) == 0);
    CHECK(group[1].leader_status().leader == MemberId{});
  });
}

TEST_CASE("a leader keeps its term through joins, leaves and a lossy network") {
  on_udp_and_tcp(6, 5, [](Group& group) {
    form_calm(group, 3);
    const std::uint64_t term = group[0].leader_status().term;
    for (Machine machine = 0; machine < 3; ++machine)
      group.network().conditions(machine).loss = 0.1;
    group.form(2);
    group[1].leave();
    group.run_for(60s);
    CHECK(group[0].leader_status().term == term);
  });
}

}  // namespace
}  // namespace covey::sim
