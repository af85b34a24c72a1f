#include "scenario.h"

namespace covey::sim {
namespace {

TEST_CASE("a consumer that holds up the senders is named in the log and in a counter") {
  on_udp_and_tcp(3, 1, [](Group& group) {
    group.form(3);
    group[2].stall(true);
    group[0].multicast(50'000, 100);
    group.run_for(30s);
    CHECK(group[0].warnings("for m2, whose application takes no messages") == 3);
    CHECK(group[0].counter("NAKACK.blocked_by.m2") == 3);
    CHECK(group[0].warnings("m1") == 0);
    CHECK(group[0].view().members.size() == 3);
  });
}

TEST_CASE("past slow_member_timeout the consumer is removed, and told why") {
  for (const char* layers : {"", ":SEQUENCER", ":FLUSH", ":FLUSH:SEQUENCER"}) {
    on_stack(udp_stack() + ":GMS(slow_member_timeout=3s)" + layers, 2, [](Group& group) {
      group.form(3);
      group[2].stall(true);
      group.run_for(10s);
      REQUIRE_FALSE(group[2].failure());
      group[1].multicast(50'000, 200);
      group.await("removal", 6s, [&] { return group[0].view().members.size() == 2; });
      CHECK(group[2].failure()->reason.find("slow_member_timeout") != std::string::npos);
      group.drain(5s);
    });
  }
}

TEST_CASE("a slow coordinator is removed too, although it orders the multicasts") {
  for (const char* layers :
       {":SEQUENCER", ":FLUSH:SEQUENCER", ":FLUSH:SEQUENCER(window_bytes=1M)"}) {
    for (const std::size_t size : {50'000, 3'000'000}) {
      on_stack(udp_stack() + ":GMS(slow_member_timeout=3s)" + layers, 1, [&](Group& group) {
        group.form(3);
        group[0].stall(true);
        group[1].multicast(size, 15'000'000 / size);
        group.await("removal", 8s, [&] { return group[1].view().members.size() == 2; });
        CHECK(group[0].failure()->reason.find("slow_member_timeout") != std::string::npos);
      });
    }
  }
}

TEST_CASE("a leaver waits for a slow link until its deadline, and reports what it gave up") {
  for (const char* layers : {"", ":SEQUENCER", ":FLUSH", ":FLUSH:SEQUENCER"}) {
    for (const Duration linger : {Duration(60s), Duration(1s)}) {
      on_stack(tcp_stack(2) + layers, 1, [&](Group& group) {
        group.form(2);
        group.network().conditions(0).bytes_per_second = 200'000;
        group[1].multicast(100'000, 15);
        group.run_for(1ms);
        group[1].leave({group.timeline().now() + linger});
        const Duration took = group.await("its end", 20s, [&] { return !group[1].running(); });
        CHECK((took > 7s) == (linger == 60s));
        CHECK((group[0].delivered() == 15) == (linger == 60s));
        CHECK((group[1].undelivered_bytes() == 0) == (linger == 60s));
      });
    }
  }
}

TEST_CASE("a leaver reports what a member that was removed meanwhile had not confirmed") {
  const auto story = [](Group& group) {
    group.form(3);
    group.network().partition({0}, {1, 2});
    group[0].multicast(100, 3);
    group.run_for(1ms);
    group[0].leave({group.timeline().now() + 60s});
    group.run_for(20s);
    CHECK(group[0].undelivered_bytes() >= 300);
  };
  on_udp_and_tcp(3, 2, story);
  on_stack(udp_stack() + ":FLUSH", 2, story);
}

}  // namespace
}  // namespace covey::sim
