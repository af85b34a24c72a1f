#include <thread>

#include "station.h"
#include "transports/tunnel/router.h"

namespace covey::test {
namespace {

Settings through(std::initializer_list<Endpoint> routers, const char* interval = "400") {
  std::string hosts;
  for (const Endpoint& router : routers) hosts += router.to_string() + ",";
  return {{"gossip_router_hosts", hosts}, {"heartbeat_interval", interval}};
}

/// A router on a thread of its own, which can stall with its connections open.
class BackgroundRouter {
 public:
  BackgroundRouter() { resume(); }
  ~BackgroundRouter() { stall(); }

  void resume() {
    thread_ = std::thread([this] { loop_.run(); });
  }
  void stall() {
    if (!thread_.joinable()) return;
    loop_.stop();
    thread_.join();
  }

 private:
  Loop loop_;
  Router router_{loop_, {.bind = loopback()}, {}};
  std::thread thread_;

 public:
  const Endpoint endpoint = router_.endpoint();
};

}  // namespace

TEST_CASE("a router keeps groups apart, and passes on frames sent before it was connected") {
  Loop loop;
  const Router router(loop, {.bind = loopback()}, {});
  const Station b(loop, "TUNNEL", through({router.endpoint()}));
  const Station c(loop, "TUNNEL", through({router.endpoint()}));
  const Station foreign(loop, "TUNNEL", through({router.endpoint()}), "other");
  run_until(loop, [&] { return router.counters().clients == 3; });
  const Station a(loop, "TUNNEL", through({router.endpoint()}));
  CHECK(a.wire->info().bound.empty());
  const std::string large = pattern(a.wire->info().max_frame, 1);
  a.send(foreign, "trespass");
  a.send(b, "for b");
  a.wire->multicast(frame(large));
  run_until(loop, [&] { return b.got(large) && c.got(large); });
  CHECK(b.frames.front() == "for b");
  CHECK(c.frames.size() == 1);
  CHECK(a.frames.empty());
  CHECK(foreign.frames.empty());
}

TEST_CASE("clients register again when the only router restarts") {
  Loop loop;
  const ReservedPort port(loop);
  const Station a(loop, "TUNNEL", through({port.endpoint()}));
  const Station b(loop, "TUNNEL", through({port.endpoint()}));
  run_until(loop, [&] { return a.logged("out of reach: Connection refused"); });
  for (const char* life : {"first", "second"}) {
    const Router router(loop, {.bind = port.endpoint()}, {});
    a.deliver(b, life);
  }
}

TEST_CASE("traffic leaves a router that stalls with its connections open, and returns") {
  Loop loop;
  BackgroundRouter first;
  const Router second(loop, {.bind = loopback()}, {});
  Settings both = through({first.endpoint, second.endpoint()}, "50");
  both["heartbeat_timeout"] = "10m";
  const Station a(loop, "TUNNEL", both);
  const Station b(loop, "TUNNEL", both);
  const std::string name = first.endpoint.to_string();
  run_until(loop, [&] { return a.logged(name + " is connected"); });
  a.deliver(b, "before");
  first.stall();
  run_until(loop, [&] { return a.logged(name + " has gone quiet"); });
  a.deliver(b, "during");
  first.resume();
  run_until(loop, [&] { return a.logged("answers again"); });
  a.deliver(b, "after");
}

TEST_CASE("a multicast reaches members that share different routers with its sender, once") {
  Loop loop;
  const Router east(loop, {.bind = loopback()}, {});
  const Router west(loop, {.bind = loopback()}, {});
  const Station sender(loop, "TUNNEL", through({east.endpoint(), west.endpoint()}));
  const Station both(loop, "TUNNEL", through({west.endpoint(), east.endpoint()}));
  const Station eastern(loop, "TUNNEL", through({east.endpoint()}));
  const Station western(loop, "TUNNEL", through({west.endpoint()}));
  std::size_t round = 0;
  std::string last;
  run_until(loop, [&] {
    if (both.got(last) && eastern.got(last) && western.got(last)) return true;
    if (++round % 20 == 0) sender.wire->multicast(frame(last = std::to_string(round)));
    return false;
  });
  CHECK(std::ranges::count(both.frames, last) == 1);
}

TEST_CASE("a client that stops reading loses frames, and harms no other") {
  Loop loop;
  Loop paused;
  const Router router(loop, {.bind = loopback(), .queue_bytes = 1'000'000}, {});
  Settings patient = through({router.endpoint()}, "10m");
  patient["recv_buf_size"] = "64K";
  const Station slow(paused, "TUNNEL", patient);
  const Station a(loop, "TUNNEL", patient);
  Station b(loop, "TUNNEL", through({router.endpoint()}));
  run_until(loop, [&] {
    paused.start_timer(1ms, [&] { paused.stop(); });
    paused.run();
    return router.counters().clients == 3 && a.logged("is connected");
  });
  const Frame large = frame(pattern(60'000, 0));
  while (router.counters().dropped == 0) {
    for (int i = 0; i < 8; ++i) a.wire->multicast(large);
    run_until(loop, [&] { return b.frames.size() == 8; });
    b.frames.clear();
  }
  a.deliver(b, "still served");
}

TEST_CASE("a full router, or a port that is no router, is named in the log") {
  Loop loop;
  const Router router(loop, {.bind = loopback(), .max_clients = 1}, {});
  const Station first(loop, "TUNNEL", through({router.endpoint()}));
  run_until(loop, [&] { return first.logged("is connected"); });
  const Station second(loop, "TUNNEL", through({router.endpoint()}));
  const Station member(loop, "TCP");
  const Station astray(loop, "TUNNEL", through({member.endpoint()}));
  run_until(loop, [&] {
    return second.logged("is it full?") && astray.logged("it is a TCP member, not a router");
  });
  CHECK(router.counters().clients == 1);
}

}  // namespace covey::test
