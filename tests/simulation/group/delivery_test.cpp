#include "scenario.h"

namespace covey::sim {

TEST_CASE("the last multicast is delivered once, though it is lost and silence follows") {
  on_udp_and_tcp(3, 5, [](Group& group) {
    group.form(3);
    group.exchange(1s);
    lose_frames(group, 1000, 3);
    group[0].multicast(1000);
    group.run_for(5s);
    CHECK(group[1].delivered() == 7);
    CHECK(group[2].delivered() == 7);
  });
}

TEST_CASE("the last unicast is delivered once, though it is lost and silence follows") {
  on_udp_and_tcp(2, 5, [](Group& group) {
    group.form(2);
    group.exchange(1s);
    lose_frames(group, 1000, 2);
    group[0].send(group[1].id(), 1000);
    group.run_for(5s);
    CHECK(group[1].delivered() == 5);
  });
}

TEST_CASE(
    "the first messages to a joiner are delivered once, though lost and followed by silence") {
  on_udp_and_tcp(2, 5, [](Group& group) {
    group.form(1);
    group[0].multicast(100, 5);
    group.form(1);
    lose_frames(group, 1000, 2);
    group[0].multicast(1000);
    group[0].send(group[1].id(), 1000);
    group.run_for(5s);
    CHECK(group[1].delivered() == 2);
  });
}

TEST_CASE("join, leave, crash and traffic at 20% loss keep every promise") {
  on_udp_and_tcp(5, 150, [](Group& group) {
    for (Machine machine = 0; machine < 5; ++machine) {
      group.network().conditions(machine) = {.jitter = 300us, .loss = 0.2, .duplication = 0.05};
    }
    const auto settle = [&] {
      for (SimulatedMember* member : group.live()) member->multicast(2000, 3);
      group.converge(20s);
    };
    for (int i = 0; i < 4; ++i) group.start();
    settle();
    group.start();
    settle();
    group.live()[group.timeline().below(5)]->leave();
    settle();
    group.live()[group.timeline().below(4)]->kill();
    settle();
    group.exchange(20s);
  });
}

TEST_CASE("a receiver that stops consuming caps the sender, and holds up no other unicast") {
  on_udp_and_tcp(3, 2, [](Group& group) {
    group.form(3);
    const std::size_t views = views_installed(group);
    group[2].stall(true);
    group[0].multicast(10'000, 600);
    group[0].send(group[1].id(), 10'000, 300);
    group.run_for(10s);
    CHECK(group[0].unsent() > 380);
    CHECK(group[0].unsent() < 600);
    CHECK(group[1].delivered() > 300);
    CHECK(views_installed(group) == views);

    group.timeline().chance(0.5) ? group[2].stall(false) : group[2].kill();
    group.converge(1s);
    group.drain(5s);
    CHECK(group[1].delivered() == 900);
  });
}

TEST_CASE("frames that a receiver held, and forgot when it removed the sender, are sent again") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.form(2);
    group.exchange(1s);
    // Only the large first message is lost, so the others wait behind it.
    lose_frames(group, 1000, 1'000'000);
    group[0].multicast(1000);
    group[0].multicast(100, 3);
    group.run_for(100ms);
    group[0].pause(6s);
    group.network().heal();
    group.run_for(10s);
    CHECK(group[1].delivered() == 4 + 4);
  });
}

TEST_CASE("a message of many fragments arrives whole under loss") {
  on_udp_and_tcp(2, 1, [](Group& group) {
    group.form(2);
    group.network().conditions(1).loss = 0.05;
    group[0].multicast(5'000'000);
    group.drain(60s);
    CHECK(group[1].delivered() == 1);
  });
}

TEST_CASE("no datagram exceeds the set size, headers included") {
  on_stack("UDP(mtu=1280):PING:FD_SOCK", 2, [](Group& group) {
    constexpr std::size_t ip_and_udp_headers = 28;
    std::size_t largest = 0;
    group.network().filter = [&](const Port&, const Port&, std::string_view frame) {
      largest = std::max(largest, frame.size());
      return true;
    };
    for (Machine machine = 0; machine < 3; ++machine) {
      group.start(machine, {.cluster = "c", .metadata = {{"long", std::string(3000, 'x')}}});
    }
    group.converge(3s);
    // Frames that are bridged carry the most headers.
    group.network().cut(0, 2);
    for (std::size_t size = 1100; size < 1300; ++size) group[0].multicast(size);
    group.drain(10s);
    CHECK(largest + ip_and_udp_headers <= 1280);
    CHECK(largest > 1200);
  });
}

TEST_CASE("when only large packets vanish, a warning names the MTU") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.form(2);
    group.network().conditions(1).largest_frame = 1000;
    group[0].multicast(1200);
    group.run_for(10s);
    CHECK(group[0].warnings("MTU") == 1);
    group.network().heal();
    group.drain(2s);
  });
}

TEST_CASE("when multicast stops and unicast works, messages arrive and a warning says so") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.form(3);
    const std::size_t views = views_installed(group);
    for (Machine machine = 0; machine < 3; ++machine) {
      group.network().conditions(machine).multicast = false;
    }
    group[0].multicast(1000, 500);
    group.run_for(20s);
    CHECK(group[2].delivered() == 500);
    CHECK(group[2].warnings("its multicasts do not") > 0);
    CHECK(group[2].counter("FD_ALL.members_heard_only_by_unicast") == 2);

    group.network().heal();
    group.run_for(2s);
    CHECK(group[2].counter("FD_ALL.members_heard_only_by_unicast") == 0);
    CHECK(views_installed(group) == views);
  });
}

TEST_CASE("a flood through a bottleneck fills it and does not collapse") {
  on_stack(udp_stack(), 2, [](Group& group) {
    group.form(3);
    group.network().conditions(2) = {.delay = 1ms, .bytes_per_second = 12.5e6, .queue = 4ms};
    group[0].multicast(1200, 5000);
    group[1].multicast(1200, 5000);
    // The link needs a second for these 12 MB.
    group.drain(1500ms);
    CHECK(group[0].counter("NAKACK.retransmissions") < 1500);
  });
}

TEST_CASE("a flood through a queue of ten datagrams is paced, and fills the link") {
  struct Link {
    Duration delay;
    double bytes_per_second;
    std::size_t message_bytes;
  };
  for (const Link& link :
       {Link{1ms, 12.5e6, 1200}, Link{100us, 12.5e6, 60'000}, Link{1ms, 12.5e6, 60'000}}) {
    on_stack(udp_stack(), 1, [&](Group& group) {
      group.form(3);
      const auto time_for = [&](double bytes) {
        return std::chrono::duration_cast<Duration>(1s * bytes / link.bytes_per_second);
      };
      group.network().conditions(0).delay = link.delay;
      group.network().conditions(2) = {.delay = link.delay,
                                       .jitter = {},
                                       .bytes_per_second = link.bytes_per_second,
                                       .queue = time_for(10 * 1372)};
      const std::size_t count = 24'000'000 / link.message_bytes;
      group[0].multicast(link.message_bytes, count);
      const Duration took = group.drain(60s);
      const double share = 1.0 * time_for(1.0 * count * link.message_bytes) / took;
      INFO("a delay of ", (link.delay / 1us), " us");
      CHECK(share > 0.85);
    });
  }
}

TEST_CASE("datagrams that overtake each other are not taken for lost") {
  on_stack(udp_stack(), 2, [](Group& group) {
    group.form(2);
    group.network().conditions(1) = {.delay = 10ms, .jitter = 500us};
    group[0].multicast(1200, 10'000);
    group.drain(1s);
    CHECK(group[0].counter("NAKACK.retransmissions") < 300);
  });
}

TEST_CASE("DISCARD drops its share of frames, and all messages still arrive") {
  on_stack(udp_stack() + ":DISCARD(up=0.2;down=0.1)", 3, [](Group& group) {
    group.form(2);
    group[0].multicast(100, 1000);
    group.drain(10s);
    const auto dropped = static_cast<double>(group[0].counter("DISCARD.dropped_frames") +
                                             group[1].counter("DISCARD.dropped_frames"));
    CHECK(dropped > 0.2 * 1000);
    CHECK(group[1].delivered() == 1000);
  });
}

TEST_CASE("DELAY holds frames back") {
  on_stack(udp_stack() + ":DELAY(in_delay=30;out_delay=20;constant_delay=true)", 1,
           [](Group& group) {
             group.form(2);
             group.exchange(2s);
             group[0].multicast();
             const Duration took = group.drain(1s);
             CHECK(took >= 50ms);
             CHECK(took <= 55ms);
           });
}

}  // namespace covey::sim
