#include "scenario.h"

namespace covey::sim {

TEST_CASE("a dead process is removed at once, as crashed") {
  on_udp_and_tcp(4, 10, [](Group& group) {
    group.form(4);
    group.run_for(10ms);
    group[group.timeline().below(4)].kill();
    group.converge(100ms);
    for (const SimulatedMember* member : group.live()) {
      CHECK(member->view().departed.at(0).reason == LeaveReason::crashed);
    }
  });
}

TEST_CASE("a silent member is suspected, and then removed as unreachable") {
  on_udp_and_tcp(3, 5, [](Group& group) {
    group.form(3);
    group[2].pause(1h);
    CHECK(group.converge(5s, members_of(group, 0, 2)) > 3s);
    CHECK(group[1].suspicions().at(0).member == group[2].id());
    CHECK(group[1].view().departed.at(0).reason == LeaveReason::unreachable);
  });
}

TEST_CASE("written timeouts are honoured") {
  on_stack("UDP:PING:FD_ALL(timeout=20s;interval=2s):VERIFY_SUSPECT(timeout=5s)", 5,
           [](Group& group) {
             group.form(3);
             group[2].multicast();
             group.drain(1s);
             group[2].kill();
             CHECK(group.converge(28s) >= 25s);
           });
}

TEST_CASE("any traffic counts as a heartbeat") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.form(2);
    group.network().filter = [](const Port& from, const Port&, std::string_view frame) {
      return from.machine == 0 || frame.size() > 500;
    };
    for (int i = 0; i < 20; ++i) {
      group[1].multicast(1000);
      group.run_for(500ms);
    }
    CHECK(group[0].suspicions().empty());
  });
}

namespace {

/// Under the fault, views settle and what is sent arrives; after it, the full view returns.
void ride_out(Group& group, const std::vector<SimulatedMember*>& together) {
  group.converge(15s, together);
  group.run_for(5s);
  const std::size_t settled = views_installed(group);
  const std::size_t before = together.back()->delivered();
  for (SimulatedMember* sender : together) {
    sender->multicast(1000, 10);
    sender->send(together.back()->id(), 1000, 10);
  }
  group.run_for(60s);
  CHECK(together.back()->delivered() == before + 20 * together.size());
  CHECK(views_installed(group) == settled);
  group.network().heal();
  group.converge(35s);
  group.exchange(2s);
}

}  // namespace

TEST_CASE("a link that is cut one way is bridged") {
  on_udp_and_tcp(4, 3, [](Group& group) {
    group.form(4);
    group.network().cut(0, 3);
    ride_out(group, group.live());
    CHECK(group[3].views().size() == 1);
  });
}

TEST_CASE("two members that lose each other are bridged through a third, with a warning") {
  on_udp_and_tcp(3, 3, [](Group& group) {
    group.form(3);
    group.network().partition({1}, {2});
    ride_out(group, group.live());
    CHECK(group[2].views().size() == 1);
    CHECK(group[0].counter("FD_ALL.bridged_frames") > 0);
    CHECK(group[2].warnings("the link from m1 is broken") > 0);
  });
}

TEST_CASE("a removed member gives up its detours, and so finds its way back") {
  on_stack("UDP:PING", 10, [](Group& group) {
    group.form(4);
    group.network().cut(3, 0);
    group.network().cut(3, 1);
    group.run_for(3s + group.timeline().up_to(500ms));
    group.network().partition({0, 1}, {3});
    group[2].kill();
    // The pause lets the others remove it before it would give them up.
    group[3].pause(3s);
    group.run_for(5s);
    group.network().heal();
    group.converge(15s);
  });
}

TEST_CASE("a node that loses all inbound traffic is set apart, and views stop changing") {
  on_udp_and_tcp(4, 3, [](Group& group) {
    group.form(4);
    for (const Machine other : {0, 1, 2}) group.network().cut(other, 3);
    ride_out(group, members_of(group, 0, 3));
  });
}

namespace {

void check_one_of_twenty(const std::function<void(Group&, SimulatedMember&)>& harm) {
  // The coordinator's word weighs most, so it is the victim as well as the last member.
  for (const std::size_t victim : {0, 19}) {
    on_udp_and_tcp(20, 1, [&](Group& group) {
      group.form(20);
      std::vector<std::size_t> before;
      for (const SimulatedMember* member : group.live()) before.push_back(member->views().size());
      harm(group, group[victim]);
      for (std::size_t pair = 0; pair < 400; ++pair) {
        const std::size_t holder = pair / 20;
        if (holder == victim || pair % 20 == victim) continue;
        REQUIRE_FALSE(ever_removed(group[holder], group[pair % 20], before[holder]));
      }
      group.network().heal();
      group.converge(40s);
    });
  }
}

}  // namespace

TEST_CASE("one starved node of twenty evicts none of the others") {
  check_one_of_twenty([](Group& group, SimulatedMember& victim) {
    for (int i = 0; i < 12; ++i) {
      const Duration stall = 1s + group.timeline().up_to(4s);
      victim.pause(stall);
      group.run_for(stall + 20ms);
    }
  });
}

TEST_CASE("one node of twenty that loses 80% of inbound packets evicts none of the others") {
  check_one_of_twenty([](Group& group, SimulatedMember& victim) {
    group.network().conditions(victim.machine()).loss = 0.8;
    group.run_for(40s);
  });
}

TEST_CASE("a process paused for three times the timeout evicts nobody and rejoins") {
  for (const std::size_t sleeper : {0, 2}) {
    on_udp_and_tcp(3, 5, [=](Group& group) {
      group.form(3);
      const std::size_t before = group[1].views().size();
      const std::size_t own_before = group[sleeper].views().size();
      group[sleeper].pause(12s);
      group.run_for(12s);
      CHECK_FALSE(group[1].view().contains(group[sleeper].id()));
      group.converge(2s);
      CHECK_FALSE(ever_removed(group[1], group[2 - sleeper], before));
      CHECK_FALSE(ever_removed(group[sleeper], group[1], own_before));
      group.exchange(1s);
    });
  }
}

TEST_CASE("a process paused for half the timeout causes no view change") {
  on_udp_and_tcp(3, 10, [](Group& group) {
    group.form(3);
    const std::size_t before = views_installed(group);
    group.run_for(group.timeline().up_to(1s));
    group[group.timeline().below(3)].pause(2s);
    group.run_for(10s);
    CHECK(views_installed(group) == before);
  });
}

TEST_CASE("a pause of every member at once causes no suspicion") {
  on_udp_and_tcp(3, 5, [](Group& group) {
    group.form(3);
    for (SimulatedMember* member : group.live()) member->pause(1h);
    group.run_for(1h + 10s);
    for (const SimulatedMember* member : group.live()) CHECK(member->suspicions().empty());
  });
}

TEST_CASE("a partition of a second changes no view and loses nothing") {
  on_udp_and_tcp(4, 5, [](Group& group) {
    group.form(4);
    const std::size_t before = views_installed(group);
    group.network().partition({0, 1}, {2, 3});
    group[0].multicast(100, 10);
    group.run_for(1s);
    group.network().heal();
    group.run_for(10s);
    CHECK(views_installed(group) == before);
    CHECK(group[3].delivered() == 10);
  });
}

TEST_CASE("a partition of five minutes or a day ends in one view that names its subgroups") {
  for (const Duration length : {Duration(5min), Duration(24h)}) {
    const auto story = [=](Group& group) {
      group.form(3);
      group.network().partition({0}, {1, 2});
      group.run_for(length);
      const ViewId majority = group[1].view().id;
      const ViewId minority = group[0].view().id;
      group.network().heal();
      group.converge(3s);
      const std::vector<Subgroup>& subgroups = group[0].view().subgroups;
      REQUIRE(subgroups.size() == 2);
      CHECK(subgroups[0].id == majority);
      CHECK(subgroups[1].id == minority);
      CHECK(subgroups[1].members == std::vector{group[0].id()});
      group.exchange(1s);
    };
    // Slow timers keep a day's heartbeats few.
    const std::string slow =
        ":FD_ALL(timeout=4m;interval=1m):MERGE(min_interval=2s;max_interval=2s)";
    length > 1h ? on_stack(udp_stack() + slow, 1, story) : on_udp_and_tcp(3, 2, story);
  }
}

TEST_CASE("a member that keeps failing is merged back after growing pauses") {
  on_stack(udp_stack(), 2, [](Group& group) {
    group.form(3);
    std::vector<Duration> absences;
    for (int i = 0; i < 5; ++i) {
      group[2].pause(5s);
      group.run_for(5s);
      absences.push_back(group.converge(40s));
    }
    CHECK(absences.front() < 1s);
    CHECK(absences[3] > 2s);
    CHECK(absences[4] > absences[3] + 2s);
  });
}

TEST_CASE("a coordinator that is killed just after a view change is removed as crashed") {
  on_udp_and_tcp(6, 60, [](Group& group) {
    Timeline& dice = group.timeline();
    const std::size_t size = 1 + dice.below(5);
    group.form(size);
    const std::size_t views = group[0].views().size();
    size > 2 && dice.chance(0.4) ? group[size - 1].leave() : void(group.start());
    while (group[0].views().size() == views) group.run_for(20us);
    group.run_for(dice.up_to(dice.chance(0.5) ? 300us : 50ms));
    group[0].kill();
    CHECK(group.converge(10s) < 1500ms);
    for (const SimulatedMember* member : group.live()) {
      for (const auto& view : member->views()) {
        for (const auto& [gone, reason] : view->departed) {
          if (gone.id == group[0].id()) CHECK(reason == LeaveReason::crashed);
        }
      }
    }
  });
}

}  // namespace covey::sim
