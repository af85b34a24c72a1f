#include "scenario.h"
#include "stack/signals.h"

namespace covey::sim {
namespace {

const std::string small_fork = ":FORK(max_credits=20K)";

/// Sends without regard to flow control, so that FORK has to keep what has no room.
void flood_fork(SimulatedMember& sender, const std::string& fork, MemberId to, int kilobytes) {
  for (int i = 0; i < kilobytes; ++i) {
    sender.signal(builtin_signal(
        ForkBatch{fork, {.destination = to, .body = Bytes(std::string(1000, 'f'))}}));
  }
}

TEST_CASE("a fork that is behind gets no more than a window, and holds up nothing else") {
  for (const char* layers : {"", ":SEQUENCER:COMPRESS", ":FLUSH", ":FD_ALL(max_full_mesh=2)"}) {
    on_stack(udp_stack() + small_fork + layers, 3, [](Group& group) {
      group.form(3);
      group.network().conditions(1).loss = 0.1;
      group[1].signal(builtin_signal(ForkPause{"slow"}));
      group.run_for(1ms);
      flood_fork(group[0], "slow", everyone, 200);
      flood_fork(group[0], "fast", everyone, 200);
      flood_fork(group[0], "slow", group[2].id(), 100);
      group[0].multicast(1000, 200);
      group.drain(30s);
      group.run_for(10s);
      CHECK(group[1].received_on("fast") == 200'000);
      CHECK(group[1].received_on("slow") <= 21'000);
      CHECK(group[2].received_on("slow") == 100'000 + group[1].received_on("slow"));
      CHECK(group[0].warnings("for m1, whose application takes no messages") > 0);
      group[1].signal(builtin_signal(ForkPause{"slow", false}));
      group.await("the rest", 30s, [&] { return group[1].received_on("slow") == 200'000; });
    });
  }
}

TEST_CASE("a main channel that is behind holds up its own senders, and no fork") {
  on_stack(tcp_stack(2) + small_fork, 2, [](Group& group) {
    group.form(2);
    group[1].stall(true);
    group.run_for(1ms);
    group[0].multicast(1000, 200);
    group[0].send(group[1].id(), 1000, 200);
    flood_fork(group[0], "other", everyone, 3000);
    group.run_for(5s);
    CHECK(group[1].received_on("other") == 3'000'000);
    CHECK(group[1].delivered() <= 42);
    group[1].stall(false);
    group.drain(5s);
  });
}

TEST_CASE("a slow fork's senders go on when its member closes it, leaves, dies or is merged back") {
  for (int ending = 0; ending < 4; ++ending) {
    on_stack(udp_stack() + small_fork, 2, [&](Group& group) {
      group.setup().fork = "used";
      group.form(3);
      group[1].stall(true);
      group.run_for(1ms);
      group[0].multicast(1000, 200);
      group.run_for(1s);
      REQUIRE(group[0].unsent() > 0);
      if (ending == 0) group[1].signal(builtin_signal(ForkClosed{"used"}));
      if (ending == 1) group[1].leave();
      if (ending == 2) group[1].kill();
      if (ending == 3) group[1].pause(8s);
      group.await("all messages", 7s, [&] { return group[2].delivered() == 200; });
      group[1].stall(false);
      group.run_for(5s);
      group.converge(10s);
      group.exchange(5s);
    });
  }
}

TEST_CASE("what a fork has queued is sent after it closes, and before its member leaves") {
  on_stack(udp_stack() + small_fork, 2, [](Group& group) {
    group.form(2);
    flood_fork(group[0], "closed", everyone, 100);
    group[0].signal(builtin_signal(ForkClosed{"closed"}));
    group.await("all messages", 5s, [&] { return group[1].received_on("closed") == 100'000; });
    group[1].signal(builtin_signal(ForkPause{"slow"}));
    flood_fork(group[0], "slow", everyone, 100);
    group.run_for(1s);
    group[0].leave();
    group.converge(5s);
    CHECK(group[1].received_on("slow") == 100'000);
  });
}

TEST_CASE("a fork's multicasts pass a state transfer by, and are not taken for part of the state") {
  on_stack(udp_stack() + ":SEQUENCER:FORK:STATE_TRANSFER", 5, [](Group& group) {
    group.setup().keeps_state = true;
    group.form(1);
    group[0].multicast(100, 50);
    group.start().fail_to_take_state(1);
    group.converge(5s);
    REQUIRE_FALSE(group[1].state()->current());
    flood_fork(group[0], "other", everyone, 10);
    group.run_for(100ms);
    CHECK_FALSE(group[1].state()->current());
    CHECK(group[1].received_on("other") == 10'000);
    group.await_equal_states(5s);
    CHECK(group[1].state()->log().writes.size() == 50);
  });
}

TEST_CASE("members with and without FORK refuse each other") {
  on_stack(udp_stack() + ":FORK", 2, [](Group& group) {
    group.form(1);
    const SimulatedMember& plain = start_with(group, udp_stack());
    group.await("a refusal", 5s, [&] { return plain.failure().has_value(); });
    CHECK(plain.failure()->reason.find("has FORK, but") != std::string::npos);
  });
}

TEST_CASE("a member with FORK shares no view with the previous release, which ignores it") {
  for (const bool earlier_first : {false, true}) {
    on_stack(udp_stack() + ":FORK", 2, [&](Group& group) {
      const MemberSetup earlier{.stack = resolve_stack(udp_stack(), all_layers()),
                                .previous_release = true};
      group.start(0, earlier_first ? earlier : group.setup());
      group.run_for(2s);
      group.start(1, earlier_first ? group.setup() : earlier);
      group.run_for(20s);
      for (const SimulatedMember* member : group.live()) CHECK(member->view().members.size() == 1);
      const SimulatedMember& forking = group[earlier_first ? 1 : 0];
      CHECK((forking.failure() || forking.warnings("has FORK") > 0));
    });
  }
}

}  // namespace
}  // namespace covey::sim
