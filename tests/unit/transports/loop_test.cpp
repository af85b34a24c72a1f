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
    if (event == WatchEvent::closed) watch = loop.watch(loopback(), port.endpoint(), report);
  };
  watch = loop.watch(loopback(), port.endpoint(), report);
  run_until(loop, [&] { return events.size() == 3; });
  CHECK(events == std::vector{WatchEvent::connected, WatchEvent::closed, WatchEvent::refused});
  CHECK(loop.listen(port.endpoint(), 0)->endpoint() == port.endpoint());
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
