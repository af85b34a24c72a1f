// The group checks the promises of virtual synchrony at every view and every delivery.

#include "scenario.h"
#include "simulated/faults.h"

namespace covey::sim {
namespace {

const std::string flush_stack = udp_stack() + ":FLUSH";

/// Loses the frames with data that `from` sends to `to`. Heartbeats and confirmations get through.
void lose_data(Group& group, Machine from, Machine to) {
  group.network().filter = [=](const Port& source, const Port& target, std::string_view frame) {
    return source.machine != from || target.machine != to || frame.size() < 400;
  };
}

/// Runs until the first member has installed the next view. The second is ready for that view, but
/// gets nothing that is sent reliably from the commit on.
void miss_commit(Group& group) {
  const ViewId before = group[0].view().id;
  group.network().conditions(0).delay = 10ms;
  run_until(group, [&] { return group[1].leader_status().view != before; });
  group.run_for(15ms);
  group.network().filter = [](const Port&, const Port& to, std::string_view frame) {
    return to.machine != 1 || !is_reliable_frame(frame);
  };
  run_until(group, [&] { return group[0].view().id != before; });
  group.run_for(1ms);
}

bool refused_for(const SimulatedMember& member, std::string_view words) {
  return member.failure() && member.failure()->misconfigured() && member.views().empty() &&
         member.failure()->reason.find(words) != std::string::npos;
}

TEST_CASE("a survivor gets the last multicasts of a crashed sender that only another one had") {
  for (const char* layers : {"", ":SEQUENCER", ":COMPRESS(min_size=100000)"}) {
    on_stack(flush_stack + layers, 2, [](Group& group) {
      group.form(4);
      lose_data(group, 3, 1);
      group[3].multicast(1000, 10);
      group.run_for(50ms);
      REQUIRE(group[0].delivered() == 10);
      REQUIRE(group[1].delivered() == 0);
      group[3].kill();
      group.converge(5s);
      CHECK(group[1].delivered() == 10);
      CHECK(group[1].view().transitional.size() == 3);
    });
  }
}

TEST_CASE("a multicast of many fragments is recovered whole, packed or not") {
  for (const char* layers : {"", ":COMPRESS"}) {
    on_stack(flush_stack + layers, 1, [](Group& group) {
      group.form(3);
      lose_data(group, 2, 1);
      group[2].multicast(15'000);
      group.await("delivery", 1s, [&] { return group[0].delivered() == 1; });
      REQUIRE(group[1].delivered() == 0);
      group[2].kill();
      group.converge(5s);
      CHECK(group[1].delivered() == 1);
      // This one is larger than the window, and a joiner's flush begins while it is under way.
      group.network().conditions(1).bytes_per_second = 5'000'000;
      group[0].multicast(3'000'000);
      group.form(1);
      CHECK(group[1].delivered() == 2);
      CHECK(group[3].delivered() == 0);
    });
  }
}

TEST_CASE("the coordinator may die at any step of a flush") {
  for (const char* layers : {"", ":SEQUENCER"}) {
    for (Duration delay{}; delay < 1200us; delay += 100us) {
      on_stack(flush_stack + layers, 1, [&](Group& group) {
        group.form(5);
        lose_data(group, 4, 2);
        group[4].multicast(1000, 5);
        group.run_for(20ms);
        group[4].kill();
        const ViewId before = group[0].view().id;
        run_until(group, [&] { return group[0].leader_status().view != before; });
        for (SimulatedMember* member : group.live()) member->multicast();
        group.run_for(delay);
        group[0].kill();
        group.converge(10s);
        group.drain(1s);
        CHECK(group[2].delivered() == group[1].delivered());
        CHECK(group[2].delivered() >= 8);
      });
    }
  }
}

TEST_CASE("a member that missed the commit passes through that view on its way to the next") {
  on_stack(flush_stack, 3, [](Group& group) {
    group.form(4);
    group[2].multicast(1000, 5);
    group.drain(1s);
    const std::size_t views = group[1].views().size();
    group[3].leave();
    miss_commit(group);
    // Meanwhile it answers polls. What it confirms of the old view must not count for the new one.
    group[2].multicast(1000, 5);
    group.run_for(2s);
    group[2].kill();
    group.await("a view", 5s, [&] { return group[1].counter("FLUSH.flushes_restarted") > 0; });
    REQUIRE(group[1].views().size() == views);
    group.network().filter = {};
    group.converge(10s);
    CHECK(group[1].counter("FLUSH.views_installed_late") == 1);
    CHECK(group[1].views().size() == views + 2);
    CHECK(group[1].delivered() == 10);
    CHECK(group[1].view().transitional.size() == 2);
  });
}

TEST_CASE("a multicast that comes after the plan for its view is not delivered") {
  on_stack(flush_stack, 3, [](Group& group) {
    group.form(3);
    group[2].multicast();
    group.drain(1s);
    group.network().filter = [](const Port& from, const Port&, auto) { return from.machine != 2; };
    group[2].multicast();
    group.run_for(1ms);
    group[2].pause(6s);
    miss_commit(group);
    // The sender wakes, is merged back, and repairs its multicast of the view before.
    group.await("a merge", 10s, [&] { return group[1].counter("FLUSH.flushes_restarted") > 0; });
    group.network().filter = [](const Port& from, const Port& to, std::string_view frame) {
      return from.machine != 0 || to.machine != 1 || !is_reliable_frame(frame);
    };
    group.run_for(1s);
    group.network().filter = {};
    group.converge(10s);
    CHECK(group[1].counter("FLUSH.views_installed_late") == 1);
    CHECK(group[1].delivered() == 1);
    CHECK(group[2].view().transitional == std::vector{group[2].id()});
  });
}

TEST_CASE("after a partition, each side is a transitional set of its own") {
  on_stack(flush_stack + ":SEQUENCER", 2, [](Group& group) {
    group.form(5);
    for (SimulatedMember* member : group.live()) member->multicast(2000, 50);
    group.run_for(300us);
    group.network().partition({0, 1, 2}, {3, 4});
    group.converge(10s, members_of(group, 0, 3));
    group.converge(10s, members_of(group, 3, 5));
    group.network().heal();
    group.converge(10s);
    CHECK(group[0].view().subgroups.size() == 2);
    CHECK(group[1].view().transitional == std::vector{group[0].id(), group[1].id(), group[2].id()});
    CHECK(group[4].view().transitional == std::vector{group[3].id(), group[4].id()});
    group.exchange(1s);
  });
}

TEST_CASE("a slow consumer holds up the senders but no view, and gains no room by new views") {
  on_stack(flush_stack + ":NAKACK(max_credits=100K):UNICAST(max_credits=100K)", 1,
           [](Group& group) {
             group.form(3);
             group[2].stall(true);
             group[0].multicast(10'000, 100);
             group[1].send(group[2].id(), 10'000, 100);
             group.run_for(3s);
             const std::size_t taken = group[2].delivered();
             CHECK(taken <= 22);
             CHECK(group[0].counter("NAKACK.blocked_by.m2") == 1);
             CHECK(group[1].counter("UNICAST.blocked_by.m2") == 1);
             group.form(3);
             group.run_for(1s);
             CHECK(group[2].delivered() == taken);
             group[2].stall(false);
             group.drain(5s);
             CHECK(group[2].delivered() == 200);
           });
}

TEST_CASE("a member keeps at most a window of each sender, and nothing once all is quiet") {
  on_stack(flush_stack + ":NAKACK(max_credits=100K)", 1, [](Group& group) {
    group.form(3);
    group.network().conditions(2).bytes_per_second = 2'000'000;
    group[0].multicast(10'000, 200);
    group.await("delivery", 20s, [&] {
      REQUIRE(group[1].counter("FLUSH.kept_bytes") < 111'000);
      return group[2].delivered() == 200;
    });
    group.await("empty logs", 2s, [&] {
      return group[0].counter("FLUSH.kept_bytes") + group[1].counter("FLUSH.kept_bytes") == 0;
    });
  });
}

TEST_CASE("asking a slow consumer for credit does not fill the window of the unicasts to it") {
  on_stack(flush_stack + ":UNICAST(max_credits=5K)", 1, [](Group& group) {
    group.form(2);
    group[1].stall(true);
    group[0].send(group[1].id(), 1000, 20);
    group.run_for(1s);
    std::size_t reliable_frames = 0;
    group.network().filter = [&](const Port&, const Port&, std::string_view frame) {
      reliable_frames += is_reliable_frame(frame) ? 1 : 0;
      return true;
    };
    group.run_for(10s);
    CHECK(reliable_frames == 0);
    group.network().filter = {};
    group[1].stall(false);
    group.drain(1s);
  });
}

TEST_CASE("a group above 32 members flushes too") {
  for (const std::string& stack : {udp_stack(), tcp_stack(3)}) {
    on_stack(stack + ":FLUSH", 1, [](Group& group) {
      group.form(1);
      for (int i = 0; i < 39; ++i) group.start();
      group.converge(30s);
      group[20].multicast();
      group.drain(5s);
      group.network().filter = [](const Port&, const Port& to, std::string_view frame) {
        return to.machine != 30 || frame.size() < 1000;
      };
      group[20].multicast(1000, 5);
      group.await("delivery", 1s, [&] { return group[0].delivered() == 6; });
      REQUIRE(group[30].delivered() == 1);
      group[20].kill();
      group.network().filter = {};
      group.converge(15s);
      for (const SimulatedMember* member : group.live()) CHECK(member->delivered() == 6);
    });
  }
}

TEST_CASE("a slow transfer of the state ends although a member keeps changing its metadata") {
  on_stack(flush_stack + ":STATE_TRANSFER", 2, [](Group& group) {
    group.setup().keeps_state = true;
    group.setup().state_delay = 1500ms;
    group.form(2);
    group.run_for(10s);
    const SimulatedMember& joiner = group.start();
    for (int step = 0; step < 150; ++step) {
      group[1].set_profile({.metadata = {{"step", std::to_string(step)}}});
      group[1].multicast();
      group.run_for(100ms);
    }
    CHECK(joiner.delivered() > 0);
    CHECK(joiner.warnings("gave up") == 0);
    group.converge(5s);
  });
}

TEST_CASE("a member without FLUSH is refused, and one that bypasses it fits a group without") {
  on_stack(flush_stack, 1, [](Group& group) {
    group.form(1);
    const SimulatedMember& plain = start_with(group, udp_stack());
    const SimulatedMember& bypassing = start_with(group, flush_stack + "(bypass=true)");
    group.run_for(3s);
    CHECK(refused_for(plain, "FLUSH"));
    CHECK(refused_for(bypassing, "FLUSH"));
  });
  on_stack(udp_stack() + ":SEQUENCER", 1, [](Group& group) {
    group.form(1);
    start_with(group, flush_stack + "(bypass=true):SEQUENCER");
    group.converge(3s);
    group.exchange(1s);
  });
}

TEST_CASE("a member of the release that ignores FLUSH shares no view with one that has it") {
  on_stack(flush_stack, 2, [](Group& group) {
    group.form(2);
    group.start(2, {.stack = group.setup().stack, .previous_release = true});
    group.run_for(20s);
    CHECK(group[0].warnings("m2 is of release 0.1, which ignores it") > 0);
    CHECK(group[0].views().size() == 2);
    CHECK(group[2].view().members.size() <= 1);
  });
  on_stack(flush_stack, 2, [](Group& group) {
    group.start(0, {.stack = group.setup().stack, .previous_release = true});
    group.converge(5s);
    const SimulatedMember& newer = group.start();
    group.run_for(5s);
    CHECK(refused_for(newer, "m0 is of release 0.1, which ignores it"));
  });
}

}  // namespace
}  // namespace covey::sim
