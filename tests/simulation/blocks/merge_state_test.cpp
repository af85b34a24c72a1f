#include "simulated/faults.h"
#include "simulation/group/scenario.h"

namespace covey::sim {
namespace {

const std::string stateful = udp_stack() + ":SEQUENCER:STATE_TRANSFER";
const std::string flushed = stateful + ":FLUSH";

void with_state(const std::string& stack, std::uint64_t seeds,
                const std::function<void(Group&)>& story) {
  on_stack(stack, seeds, [&](Group& group) {
    group.setup().keeps_state = true;
    story(group);
  });
}

std::size_t writes_at(const SimulatedMember& member, const SimulatedMember& sender) {
  return std::ranges::count(member.state()->log().writes, sender.id(), &Write::sender);
}

void write_and_settle(Group& group, std::size_t member, std::size_t count) {
  group[member].multicast(16, count);
  group.run_for(1s);
}

using Sides = std::vector<std::vector<Machine>>;

/// Ends all other faults.
void cut_between(Group& group, const Sides& sides) {
  group.network().heal();
  for (const auto& one : sides) {
    for (const auto& other : sides) {
      if (one != other) group.network().partition(one, other);
    }
  }
}

/// Waits until each side has a view of its own, and has had time to settle on a state and voters.
void split(Group& group, const Sides& sides) {
  cut_between(group, sides);
  for (const auto& side : sides) {
    std::vector<SimulatedMember*> members;
    members.reserve(side.size());
    for (const Machine machine : side) members.push_back(&group[machine]);
    group.converge(30s, members);
  }
  group.run_for(5s);
}

void lose_reliable_frames(Group& group) {
  group.network().filter = [](auto&, auto&, auto frame) { return !is_reliable_frame(frame); };
}

/// The contest does not end, because the chooser's probe does not reach m2.
void merge_without_verdict(Group& group) {
  group.network().heal();
  group.network().filter = [](const Port&, const Port& to, std::string_view frame) {
    return to.machine != 2 || !is_unicast_frame(frame);
  };
  group.converge(30s);
  group.run_for(1s);
  REQUIRE_FALSE(group[0].state()->current());
}

void heal_and_settle(Group& group) {
  group.network().heal();
  group.converge(30s);
  group.await("one state", 5s, [&] { return group.is_calm(); });
  group.await_equal_states(5s);
}

TEST_CASE("newcomers that founded a group while the holder was frozen take over its state") {
  with_state(stateful, 20, [](Group& group) {
    group.form(1);
    write_and_settle(group, 0, 1);
    group[0].pause(2s);
    for (std::size_t i = group.timeline().below(3); i < 3; ++i) group.start();
    group.run_for(1500ms);
    REQUIRE(group[1].state()->current());
    heal_and_settle(group);
    CHECK(writes_at(group[1], group[0]) == 1);
  });
}

TEST_CASE(
    "a newcomer that leads and has written does not replace a long history without a leader") {
  with_state(stateful, 10, [](Group& group) {
    group.form(2);
    write_and_settle(group, 0, 20);
    group.network().partition({0}, {1, 2});
    group.network().partition({1}, {2});
    group.start();
    group.run_for(10s);
    write_and_settle(group, 2, 1);
    REQUIRE((group[2].leading() && !group[0].leading()));
    heal_and_settle(group);
    CHECK(writes_at(group[2], group[0]) == 20);
  });
}

TEST_CASE("of states that were founded apart, an empty one loses though it is older") {
  with_state(stateful, 5, [](Group& group) {
    group.network().partition({0}, {1});
    group.form(1);
    group.start().preload_state();
    group.run_for(2s);
    heal_and_settle(group);
    CHECK(writes_at(group[0], group[1]) == 1);
  });
}

TEST_CASE("of states that were founded apart, the longer history wins though it is younger") {
  with_state(stateful, 5, [](Group& group) {
    group.network().partition({0}, {1});
    group.form(1);
    write_and_settle(group, 0, 1);
    group.start();
    group.run_for(1s);
    write_and_settle(group, 1, 20);
    heal_and_settle(group);
    CHECK(writes_at(group[0], group[1]) == 20);
  });
}

TEST_CASE("the side that kept a leader wins over a larger one that wrote more") {
  with_state(stateful, 10, [](Group& group) {
    group.form(5);
    group.run_for(1s);
    group.network().partition({0, 1}, {2, 3, 4});
    group.run_for(8s);
    group.network().heal();
    group.network().partition({2, 3}, {0, 1, 4});
    group.converge(30s, {&group[0], &group[1], &group[4]});
    group.converge(30s, {&group[2], &group[3]});
    write_and_settle(group, 0, 10);
    write_and_settle(group, 2, 1);
    REQUIRE(group[2].leading());
    heal_and_settle(group);
    CHECK(writes_at(group[0], group[2]) == 1);
    CHECK(writes_at(group[0], group[0]) == 0);
    CHECK(group[0].warnings("gives way") >= 1);
    CHECK(group[2].warnings("gives way") == 0);
  });
}

TEST_CASE("a slow name look-up does not make a joiner found a group") {
  on_stack("TCP(bind_port=7800):TCPPING(initial_hosts=seed[7800])", 3, [](Group& group) {
    group.network().names["seed"] = 0;
    group.form(1);
    group.network().lookup_time = 3s;
    const SimulatedMember& joiner = group.start();
    group.converge(5s);
    CHECK(joiner.views().size() == 1);
  });
}

TEST_CASE("a join-only member founds no group, and keeps nobody from founding one") {
  on_udp_and_tcp(2, 10, [](Group& group) {
    MemberSetup setup = group.setup();
    setup.connect.join_only = true;
    const SimulatedMember& patient = group.start(0, setup);
    group.run_for(20s);
    CHECK(patient.views().empty());
    group.start();
    CHECK(group.converge(5s) < 1s);
    CHECK(patient.view().coordinator().id == group[1].id());
  });
}

TEST_CASE("a join-only member that is the oldest in its first view does not start empty") {
  with_state(flushed, 3, [](Group& group) {
    group.form(2);
    split(group, {{0}, {1}});
    // No flush ends while the joiner is admitted and its side merges with the other.
    group.network().partition({2}, {1});
    lose_reliable_frames(group);
    group.setup().connect.join_only = true;
    const SimulatedMember& joiner = group.start();
    group.run_for(1s);
    group.network().heal();
    lose_reliable_frames(group);
    group.run_for(3s);
    group[0].kill();
    group.run_for(2s);
    group.network().filter = {};
    run_until(group, [&] { return !joiner.views().empty(); });
    REQUIRE(joiner.view().coordinator().id == joiner.id());
    group[1].kill();
    group.await("the joiner's failure", 10s, [&] { return joiner.failure().has_value(); });
  });
}

TEST_CASE("a transfer that the application fails to take starts again, and then fails the member") {
  for (const int failures : {2, 3}) {
    with_state(stateful, 2, [&](Group& group) {
      group.form(1);
      write_and_settle(group, 0, 30);
      SimulatedMember& joiner = group.start();
      joiner.fail_to_take_state(failures);
      group.run_for(5s);
      CHECK(joiner.failure().has_value() == (failures == 3));
      CHECK(joiner.state()->current() == (failures == 2));
      if (failures == 2) CHECK(writes_at(joiner, group[0]) == 30);
    });
  }
}

TEST_CASE("a multicast that a lost state held is applied again to the state taken over") {
  with_state(stateful, 3, [](Group& group) {
    group.form(5);
    write_and_settle(group, 2, 3);
    group.network().partition({0, 1}, {2, 3, 4});
    group[1].multicast(16);
    // The sender does not see it ordered, and so forwards it again after the merge.
    group.network().cut(0, 1);
    group.run_for(100ms);
    group[1].pause(15s);
    REQUIRE(writes_at(group[0], group[1]) == 1);
    group.run_for(8s);
    group.network().heal();
    group.run_for(6s);
    REQUIRE(writes_at(group[0], group[1]) == 0);
    group.run_for(2s);
    heal_and_settle(group);
    CHECK(writes_at(group[0], group[1]) == 1);
  });
}

TEST_CASE("joiners that have yet to get the state do not lead without its holder") {
  with_state(stateful, 3, [](Group& group) {
    group.form(1);
    write_and_settle(group, 0, 1);
    for (int i = 0; i < 2; ++i) group.start().fail_to_take_state(2);
    group.run_for(200ms);
    REQUIRE(group[1].view().members.size() == 3);
    group.network().partition({0}, {1, 2});
    group.run_for(10s);
    CHECK_FALSE(group[1].leading());
    CHECK_FALSE(group[2].leading());
  });
}

TEST_CASE("members with an old state do not lead after a merge that is cut short") {
  for (const std::string& stack : {stateful, flushed}) {
    with_state(stack, 3, [](Group& group) {
      group.form(5);
      split(group, {{0, 1, 2}, {3, 4}});
      split(group, {{0, 1}, {2}, {3, 4}});
      split(group, {{0, 1}, {2, 3, 4}});
      write_and_settle(group, 0, 1);
      // All vote in the merged view, but neither its flush nor its contest ends.
      group.network().heal();
      lose_reliable_frames(group);
      group.run_for(3s);
      REQUIRE(group[4].leader_status().confirmed);
      split(group, {{0, 1}, {2, 3, 4}});
      CHECK_FALSE(group[2].leader_status().led);
      CHECK_FALSE(group[3].leader_status().led);
      heal_and_settle(group);
      CHECK(writes_at(group[4], group[0]) == 1);
    });
  }
}

TEST_CASE("an old state gains no rank from a multicast of a view in which it did not win") {
  for (const std::string& stack : {stateful, flushed}) {
    with_state(stack, 3, [&](Group& group) {
      group.form(5);
      split(group, {{0, 1, 2}, {3, 4}});
      write_and_settle(group, 0, 1);
      merge_without_verdict(group);
      REQUIRE(group[4].leader_status().confirmed);

      // Now no side has a leader. The multicast is made in the merged view, waits for the next,
      // and arrives after the old state has won there.
      const ViewId merged = group[4].view().id;
      cut_between(group, {{0}, {1}, {2}, {3, 4}});
      group.network().filter = [&](const Port&, const Port&, std::string_view frame) {
        return frame.size() < 1000 || group[3].state()->current();
      };
      if (stack == flushed)
        run_until(group, [&] { return group[4].leader_status().view != merged; });
      group[4].multicast(1000);
      group.await("the multicast", 10s, [&] { return writes_at(group[3], group[4]) == 1; });

      split(group, {{0, 3, 4}, {1}, {2}});
      CHECK(writes_at(group[4], group[0]) == 1);
    });
  }
}

TEST_CASE("members that kept back the multicasts of different views do not both win a contest") {
  with_state(flushed, 3, [](Group& group) {
    group.form(3);
    split(group, {{0, 1}, {2}});
    merge_without_verdict(group);
    group[1].pause(6s);
    group.converge(5s, {&group[0], &group[2]});
    write_and_settle(group, 0, 1);
    group.converge(10s);
    REQUIRE_FALSE(group[0].state()->current());
    heal_and_settle(group);
    CHECK(writes_at(group[1], group[0]) == 1);
  });
}

TEST_CASE("what a member that was cut off delivers in a flush does not make its state win") {
  with_state(flushed, 3, [](Group& group) {
    group.form(3);
    group.run_for(1s);
    cut_between(group, {{0, 1}, {2}});
    group[2].multicast(16, 10);
    write_and_settle(group, 0, 1);
    split(group, {{0}, {1}, {2}});
    REQUIRE(writes_at(group[2], group[2]) == 10);
    split(group, {{0, 2}, {1}});
    CHECK(writes_at(group[2], group[0]) == 1);
  });
}

TEST_CASE("a joiner keeps no multicast that only its dead provider had") {
  with_state(stateful, 3, [](Group& group) {
    group.form(2);
    write_and_settle(group, 0, 1);
    group.network().filter = [](const Port& from, const Port& /*to*/, std::string_view frame) {
      return from.machine != 0 || frame.size() < 1000;
    };
    const SimulatedMember& joiner = group.start();
    for (int step = 0; step < 100'000 && joiner.views().empty(); ++step) {
      group.run_for(std::chrono::microseconds(10));
    }
    group[0].multicast(1100);
    group.run_for(100ms);
    REQUIRE(writes_at(joiner, group[0]) == 2);
    group[0].kill();
    heal_and_settle(group);
    CHECK(writes_at(joiner, group[0]) == 1);
  });
}

TEST_CASE("a joiner that is cut off before any member has answered it does not start empty") {
  with_state(stateful, 3, [](Group& group) {
    group.form(1);
    write_and_settle(group, 0, 1);
    SimulatedMember& joiner = group.start();
    while (joiner.views().empty()) group.run_for(10us);
    group.network().partition({0}, {1});
    group.run_for(8s);
    REQUIRE(joiner.view().members.size() == 1);
    CHECK_FALSE(joiner.state()->current());
    write_and_settle(group, 1, 20);
    heal_and_settle(group);
    CHECK(writes_at(joiner, group[0]) == 1);
  });
}

TEST_CASE("a state's history leaves out the multicasts that went into another state") {
  with_state(stateful, 3, [](Group& group) {
    group.form(2);
    write_and_settle(group, 1, 50);
    group.network().partition({0}, {1, 2, 3});
    group.network().partition({1}, {2, 3});
    group.network().partition({2}, {3});
    group.start();
    group.start();
    group.run_for(10s);
    write_and_settle(group, 2, 60);
    write_and_settle(group, 3, 80);
    group.network().heal();
    group.network().partition({0, 3}, {1, 2});
    group.network().partition({0}, {3});
    group.converge(30s, {&group[1], &group[2]});
    group.run_for(1s);
    write_and_settle(group, 1, 1);
    heal_and_settle(group);
    CHECK(writes_at(group[1], group[3]) == 80);
  });
}

TEST_CASE("the multicasts of a lost state are not applied at a later change of sequencer") {
  with_state(stateful, 3, [](Group& group) {
    group.network().partition({0, 1, 2}, {3});
    group.form(3);
    write_and_settle(group, 2, 5);
    group[2].kill();
    group.start();
    group.run_for(1s);
    write_and_settle(group, 3, 20);
    heal_and_settle(group);
    group[0].kill();
    group.run_for(1s);
    CHECK(writes_at(group[3], group[2]) == 0);
    group.await_equal_states(1s);
  });
}

TEST_CASE("a write under a leader outlives it, though no other member had heard of its election") {
  with_state(udp_stack() + ":STATE_TRANSFER", 3, [](Group& group) {
    group.form(3);
    write_and_settle(group, 0, 1);
    group.network().partition({0, 1}, {2});
    write_and_settle(group, 2, 20);
    const auto elected = [&] {
      return group[0].view().members.size() == 2 && group[0].leader_status().confirmed;
    };
    group.network().filter = [&](const Port& from, const Port&, std::string_view frame) {
      return from.machine != 0 || !elected() || frame.size() > 1000;
    };
    group.await("the leader's new term", 10s, elected);
    group[0].multicast(1000);
    group.run_for(1ms);
    REQUIRE(writes_at(group[1], group[0]) == 2);
    REQUIRE_FALSE(group[1].leader_status().confirmed);
    group[0].kill();
    group.run_for(5s);
    heal_and_settle(group);
    CHECK(writes_at(group[2], group[0]) == 2);
  });
}

TEST_CASE("a joiner whose only provider goes waits or fails, and never starts empty") {
  for (const bool killed : {false, true}) {
    with_state(stateful, 3, [&](Group& group) {
      group.form(1);
      write_and_settle(group, 0, 4000);
      const SimulatedMember& joiner = group.start();
      // The whole transfer is shorter than a step of `await`.
      for (int step = 0; step < 100'000 && joiner.state()->log().writes.empty(); ++step) {
        group.run_for(std::chrono::microseconds(10));
      }
      killed ? group[0].kill() : group[0].pause(10s);
      group.run_for(9s);
      REQUIRE_FALSE(joiner.state()->current());
      CHECK(joiner.failure().has_value() == killed);
      if (killed) return;
      group.run_for(2s);
      heal_and_settle(group);
      CHECK(writes_at(joiner, group[0]) == 4000);
    });
  }
}

}  // namespace
}  // namespace covey::sim
