#include "scenario.h"

namespace covey::sim {
namespace {

/// Floods until the runs are as long as a batch.
void grow_runs(Group& group) {
  group[0].multicast(60'000, 100);
  group.drain(5s);
}

}  // namespace

TEST_CASE("on a clean path a batch crosses the layers once, and no datagram exceeds the mtu") {
  on_stack(udp_stack(), 1, [](Group& group) {
    group.form(3);
    for (Machine machine = 0; machine < 3; ++machine)
      group.network().conditions(machine).jitter = {};
    std::size_t largest = 0;
    group.network().filter = [&](const Port&, const Port&, std::string_view frame) {
      largest = std::max(largest, frame.size());
      return true;
    };
    grow_runs(group);
    const std::uint64_t before = group[1].counter("UDP.frames_received");
    group[0].multicast(60'000, 50);
    group.drain(1s);
    CHECK(group[1].counter("UDP.frames_received") - before < 100);
    CHECK(largest == 1372);
  });
}

TEST_CASE("when a clean path turns lossy, runs give way to single datagrams") {
  for (const char* layers :
       {"", ":ENCRYPT(secret=a-simulated-secret-of-32-bytes-or-more):SEQUENCER"}) {
    on_stack(udp_stack() + layers, 2, [](Group& group) {
      group.form(3);
      grow_runs(group);
      group.network().conditions(1) = {.loss = 0.2, .duplication = 0.1};
      group[0].multicast(60'000, 50);
      group[0].send(group[1].id(), 200'000, 3);
      group.drain(2s);
      const std::uint64_t runs = group[0].counter("UDP.runs_sent");
      group[0].multicast(60'000, 10);
      group.drain(1s);
      CHECK(group[0].counter("UDP.runs_sent") - runs < 50);
    });
  }
}

TEST_CASE("a run that arrives after part of it was repaired is not delivered twice") {
  on_stack(udp_stack(), 5, [](Group& group) {
    group.form(2);
    grow_runs(group);
    group.network().conditions(1) = {.jitter = 3ms, .loss = 0.002, .duplication = 0.5};
    group[0].multicast(60'000, 20);
    group.drain(5s);
    CHECK(group[1].delivered() == 120);
  });
}

TEST_CASE("no run is sent while a member of the previous release is in the view") {
  on_stack(udp_stack(), 1, [](Group& group) {
    group.form(2);
    grow_runs(group);
    MemberSetup old = group.setup();
    old.previous_release = true;
    SimulatedMember& newcomer = group.start(2, old);
    group.converge(2s);
    const std::uint64_t runs = group[0].counter("UDP.runs_sent");
    CHECK(runs > 0);
    group[0].multicast(60'000, 20);
    group.drain(2s);
    CHECK(newcomer.delivered() == 20);
    CHECK(group[0].counter("UDP.runs_sent") == runs);
  });
}

}  // namespace covey::sim
