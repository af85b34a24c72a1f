#include <fcntl.h>

#include <future>
#include <set>
#include <thread>

#include "covey/error.h"
#include "station.h"

namespace covey::test {

TEST_CASE("timers fire in order of time, and cancelled ones never") {
  Loop loop;
  std::string order;
  loop.start_timer(1h, [&] { order += 'x'; });
  loop.start_timer(1ms, [&] { order += 'a'; });
  loop.start_timer(20ms, [&] { order += 'b'; });
  loop.cancel_timer(loop.start_timer(2ms, [&] { order += 'x'; }));
  loop.cancel_timer(loop.start_timer({}, [&] { order += 'x'; }));
  run_until(loop, [&] { return order.size() == 2; });
  CHECK(order == "ab");
}

TEST_CASE("other threads post in order, and a stop before run is kept") {
  Loop loop;
  loop.stop();
  loop.run();
  std::vector<int> seen;
  std::jthread poster([&] {
    for (int i = 0; i < 1000; ++i) loop.post([&, i] { seen.push_back(i); });
    loop.post([&] { loop.stop(); });
  });
  loop.run();
  CHECK(seen.size() == 1000);
  CHECK(std::ranges::is_sorted(seen));
}

TEST_CASE("another thread gets one turn while the loop is idle, and none while it is not running") {
  Loop loop;
  int turns = 0;
  int turn_ends = 0;
  TurnEnd end(loop, [&] { ++turn_ends; });
  const auto take_turn = [&] {
    return loop.try_turn([&] {
      ++turns;
      end.request();
    });
  };
  CHECK(!take_turn());
  std::jthread runner([&] { loop.run(); });
  for (int round = 1; round <= 100; ++round) {
    while (!take_turn()) std::this_thread::yield();
    CHECK(turn_ends == round);
    CHECK(!take_turn());
    loop.post([] {});
  }
  loop.stop();
  runner.join();
  CHECK(!take_turn());
  CHECK(turns == 100);
}

TEST_CASE("a job that hangs delays neither other jobs, look-ups nor destruction") {
  std::promise<void> release;
  bool hung_job_reported = false;
  {
    Loop loop;
    loop.run_off_loop([hold = release.get_future().share()] { hold.wait(); },
                      [&] { hung_job_reported = true; });
    bool done = false;
    std::vector<Endpoint> found;
    loop.run_off_loop([] {}, [&] { done = true; });
    loop.resolve({"localhost", 7}, [](const std::vector<Endpoint>&) {});
    loop.resolve({"localhost", 80}, [&](std::vector<Endpoint> all) { found = std::move(all); });
    run_until(loop, [&] { return done && !found.empty(); });
    CHECK(found.front() == loopback(80));
  }
  release.set_value();
  CHECK_FALSE(hung_job_reported);
}

TEST_CASE("a watcher sees its listener close, is then refused, and the port can be taken again") {
  Loop loop;
  const ReservedPort port(loop);
  auto listener = loop.listen(port.endpoint(), 0);
  CHECK_THROWS_AS(loop.listen(port.endpoint(), 0), Error);
  std::vector<WatchEvent> events;
  std::unique_ptr<SideSocket> watch;
  const std::function<void(WatchEvent)> report = [&](WatchEvent event) {
    events.push_back(event);
    if (event == WatchEvent::connected) listener.reset();
    if (event == WatchEvent::closed) watch = loop.watch(loopback(), port.endpoint(), 0, report);
  };
  watch = loop.watch(loopback(), port.endpoint(), 0, report);
  run_until(loop, [&] { return events.size() == 3; });
  CHECK(events == std::vector{WatchEvent::connected, WatchEvent::closed, WatchEvent::refused});
  CHECK(loop.listen(port.endpoint(), 0)->endpoint() == port.endpoint());
}

TEST_CASE("a listener keeps the connection that is claimed, and closes the others") {
  Loop loop;
  const auto listener = loop.listen(loopback(), 0);
  std::set<std::uint64_t> closed;
  std::vector<std::unique_ptr<SideSocket>> watches;
  for (const std::uint64_t token : {0, 5, 6}) {
    watches.push_back(
        loop.watch(loopback(), listener->endpoint(), token, [&, token](WatchEvent event) {
          if (event == WatchEvent::closed) closed.insert(token);
        }));
  }
  run_until(loop, [&] { return listener->claim(6); });
  CHECK_FALSE(listener->claim(7));
  run_until(loop, [&] {
    listener->close_unclaimed();
    return closed.size() >= 2;
  });
  CHECK(closed == std::set<std::uint64_t>{0, 5});
  CHECK(listener->claim(6));
}

TEST_CASE("a keyword chooses an address of the IP version in use") {
  using enum Endpoint::Family;
  std::vector<LocalAddress> host{{*Endpoint::parse("2001:db8::1", 0), "eth0"},
                                 {*Endpoint::parse("127.0.0.1", 0), "lo"},
                                 {*Endpoint::parse("10.1.2.3", 0), "eth0"}};
  CHECK(choose_address("GLOBAL,SITE_LOCAL", "", host, v4).endpoint.host() == "10.1.2.3");
  CHECK(choose_address("GLOBAL,SITE_LOCAL", "", host, v6).endpoint.host() == "2001:db8::1");
  CHECK_THROWS_AS(choose_address("GLOBAL", "", host, v4), ConfigError);
  host.pop_back();
  CHECK(choose_address("GLOBAL", "", host, v4).endpoint.host() == "2001:db8::1");
}

TEST_CASE("external_addr takes the forms of bind_addr, and addresses of other hosts") {
  for (const char* written :
       {"LOOPBACK", "match-interface:l[a-z]{1,2}", "match-interface:no,loopback"}) {
    CHECK(external_address(written, loopback(7)) == loopback(7));
  }
  CHECK(external_address("192.0.2.1", loopback(7)).to_string() == "192.0.2.1[7]");
  CHECK_THROWS_WITH_AS(external_address("::1", loopback(7)), doctest::Contains("external_addr"),
                       ConfigError);
}

TEST_CASE("no descriptor is left to a child process") {
  const auto inheritable = [] {
    std::set<int> found;
    for (int i = 0; i < 1024; ++i) {
      if (fcntl(i, F_GETFD) == 0) found.insert(i);
    }
    return found;
  };
  const auto before = inheritable();
  Loop loop;
  const Station a(loop, "TCP");
  const Station b(loop, "TCP");
  const Station datagrams(loop, "UDP");
  a.deliver(b, "hello");
  CHECK(inheritable() == before);
}

TEST_CASE("bind_addr takes keywords, patterns and lists") {
  const auto local = [](const char* address, const char* interface) {
    return LocalAddress{*Endpoint::parse(address, 0), interface};
  };
  const std::vector host{local("127.0.0.1", "lo"),   local("::1", "lo"),
                         local("fe80::1", "eth0"),   local("2001:db8::1", "eth0"),
                         local("192.0.2.7", "eth0"), local("10.1.2.3", "eth10")};
  const auto choose = [&](const char* bind_addr, const char* interface = "") {
    return choose_address(bind_addr, interface, host, Endpoint::Family::v4).endpoint.host();
  };
  CHECK(choose("") == "192.0.2.7");
  CHECK(choose("", "lo") == "127.0.0.1");
  CHECK(choose("loopback") == "127.0.0.1");
  CHECK(choose("NON_LOOPBACK") == "192.0.2.7");
  CHECK(choose("site-local") == "10.1.2.3");
  CHECK(choose("LINK_LOCAL") == "fe80::1");
  CHECK(choose("GLOBAL") == "192.0.2.7");
  CHECK(choose("match-interface:eth1, match-interface:eth\\d\\d ,loopback") == "10.1.2.3");
  CHECK(choose("match-address:2001:.*") == "2001:db8::1");
  CHECK(choose("127.0.0.9") == "127.0.0.9");
  CHECK(choose("fe80::1%eth0") == "fe80::1");
  for (const char* wrong : {"192.0.2.8", "0.0.0.0", "match-interface:(", "fe80::1%eth10"}) {
    CHECK_THROWS_WITH_AS(choose(wrong), doctest::Contains("bind_addr"), ConfigError);
  }
  CHECK_THROWS_WITH_AS(choose("", "wlan0"), doctest::Contains("bind_interface"), ConfigError);
}

}  // namespace covey::test
