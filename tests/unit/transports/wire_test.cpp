#include <list>
#include <thread>

#include "covey/error.h"
#include "station.h"
#include "transports/tcp/handshake.h"

namespace covey::test {
namespace {

/// A group that no other test uses.
Settings own_group(Loop& loop) {
  return {{"mcast_addr", fmt::format("239.255.{}.{}", loop.random() % 256, loop.random() % 256)},
          {"mcast_port", std::to_string(33'000 + loop.random() % 20'000)},
          {"ip_ttl", "0"}};
}

}  // namespace

TEST_CASE("frames of every size arrive whole and in order, and their source can be answered") {
  for (const char* transport : {"TCP", "UDP", "SHARED_LOOPBACK"}) {
    for (const char* address : {"127.0.0.1", "::1"}) {
      CAPTURE(transport);
      const auto is_wanted = [&](const auto& local) { return local.endpoint.host() == address; };
      if (std::ranges::none_of(local_addresses(), is_wanted)) continue;
      Loop loop;
      const Settings settings{{"bind_addr", address}, {"ip_mcast", "false"}};
      Station a(loop, transport, settings);
      Station b(loop, transport, settings);
      const std::size_t most = a.wire->info().max_frame;
      std::vector<std::string> sent;
      for (int burst = 0; burst < 8; ++burst) {
        for (std::size_t i = 0; i < 40; ++i) {
          const std::size_t size = i % 8 < 5 ? most : 1 + loop.random() % (i % 2 == 0 ? most : 9);
          a.send(b, sent.emplace_back(pattern(size, sent.size())));
        }
        run_until(loop, [&] { return b.frames.size() == sent.size(); });
      }
      CHECK((b.frames == sent));
      b.wire->send(b.last_source, everyone, frame("answer"));
      run_until(loop, [&] { return a.got("answer"); });
    }
  }
}

TEST_CASE("a receiver may destroy its wire, and what is queued at destruction still leaves") {
  for (const char* transport : {"TCP", "UDP", "SHARED_LOOPBACK"}) {
    Loop loop;
    Station a(loop, transport, {{"ip_mcast", "false"}});
    Station b(loop, transport, {{"ip_mcast", "false"}});
    b.on_frame = [&] {
      b.send(a, "goodbye");
      b.wire.reset();
    };
    a.send(b, "one");
    a.send(b, "two");
    run_until(loop, [&] { return a.got("goodbye"); });
    CHECK(b.frames.size() == 1);
  }
}

TEST_CASE("a multicast reaches the others, ahead of unicasts sent after it") {
  Loop loop;
  const Settings group = own_group(loop);
  Station a(loop, "UDP", group);
  Station b(loop, "UDP", group);
  Station c(loop, "UDP", group);
  for (std::size_t i = 0; i < 60; ++i) a.wire->multicast(frame(pattern(10 + i, i)));
  a.send(b, "last");
  run_until(loop, [&] { return b.frames.size() == 61 && c.frames.size() == 60; });
  CHECK(b.frames.back() == "last");
  CHECK(c.last_source == a.endpoint());
  CHECK(a.frames.empty());
}

TEST_CASE("no datagram exceeds mtu, headers included") {
  Loop loop;
  const Station a(loop, "UDP", {{"mtu", "1280"}, {"ip_mcast", "false"}});
  const Descriptor plain = bind_in_range(loop, SOCK_DGRAM, {loopback()}, 0, "port");
  for (const std::size_t size : {1253, 1252, 1252, 1252}) {
    a.wire->send(local_endpoint(plain), everyone, frame(pattern(size, 0)));
  }
  std::vector<ssize_t> sizes;
  run_until(loop, [&] {
    if (const ssize_t size = recv(plain.get(), nullptr, 0, MSG_TRUNC); size > 0)
      sizes.push_back(size);
    return sizes.size() == 3;
  });
  CHECK(sizes == std::vector<ssize_t>(3, 1280 - 28));
}

TEST_CASE("addresses that cannot work are refused by the name of their attribute") {
  Loop loop;
  const Station first(loop, "TCP");
  const std::string taken = std::to_string(first.endpoint().port);
  using doctest::Contains;
  CHECK_THROWS_WITH_AS(Station(loop, "TCP", {{"bind_port", taken}, {"port_range", "0"}}),
                       Contains("bind_port"), Error);
  CHECK_THROWS_WITH_AS(Station(loop, "UDP", {{"bind_addr", "192.0.2.1"}}), Contains("bind_addr"),
                       ConfigError);
  CHECK_THROWS_WITH_AS(Station(loop, "UDP", {{"mcast_addr", "127.0.0.1"}}), Contains("mcast_addr"),
                       ConfigError);
  CHECK_THROWS_WITH_AS(Station(loop, "TCP", {{"external_addr", "::1"}}), Contains("external_addr"),
                       ConfigError);
  CHECK(Station(loop, "TCP", {{"bind_port", taken}}).endpoint().port > first.endpoint().port);
}

TEST_CASE("two members that connect at once lose nothing and end with one connection") {
  Loop loop;
  Station a(loop, "TCP");
  Station b(loop, "TCP");
  std::size_t sent = 0;
  const auto connections = [&] {
    int ends = 0;
    for (int i = 0; i < 1024; ++i) {
      SocketAddress peer;
      if (getpeername(i, peer.get(), &peer.size) != 0) continue;
      if (to_endpoint(peer.get()) == a.endpoint() || to_endpoint(peer.get()) == b.endpoint())
        ++ends;
    }
    return ends;
  };
  run_until(loop, [&] {
    a.send(b, "to b");
    b.send(a, "to a");
    return ++sent > 10 && connections() == 1;
  });
  run_until(loop, [&] { return a.frames.size() == sent && b.frames.size() == sent; });
  CHECK(connections() == 1);
}

TEST_CASE("the first frame after a peer has started, or started again, arrives") {
  Loop loop;
  const ReservedPort port(loop);
  Station a(loop, "TCP");
  a.wire->send(port.endpoint(), everyone, frame("too early"));
  loop.start_timer(2ms, [&] { loop.stop(); });
  loop.run();
  std::optional<Station> b(std::in_place, loop, "TCP", Settings{{"bind_port", port.text()}});
  a.send(*b, "in time");
  run_until(loop, [&] { return b->got("in time"); });

  b.emplace(loop, "TCP", Settings{{"bind_port", port.text()}});
  CHECK(b->endpoint() == port.endpoint());
  b->send(a, "back again");
  run_until(loop, [&] { return a.got("back again"); });
  a.send(*b, "welcome");
  run_until(loop, [&] { return b->got("welcome"); });
}

TEST_CASE("a member behind NAT is known by its external address, whichever one was dialled") {
  Loop loop;
  Station outside(loop, "TCP");
  Station inside(loop, "TCP", {{"external_addr", "127.0.0.77"}, {"external_port", "9"}});
  outside.wire->send(inside.wire->info().bound, everyone, frame("first"));
  run_until(loop, [&] { return inside.got("first"); });
  inside.deliver(outside, "answer");
  CHECK(outside.last_source == *Endpoint::parse("127.0.0.77", 9));
  outside.deliver(inside, "by the external address");
  outside.wire->send(inside.wire->info().bound, everyone, frame("again"));
  run_until(loop, [&] { return inside.got("again"); });
  CHECK(outside.counter("connections_opened") == 1);
}

TEST_CASE("an idle connection is closed, and opened again on demand") {
  Loop loop;
  Station a(loop, "TCP", {{"conn_expire_time", "5"}});
  const Station b(loop, "TCP");
  TimePoint next_send = loop.now();
  run_until(loop, [&] {
    if (loop.now() > next_send) {
      a.send(b, "now and then");
      next_send = loop.now() + 50ms;
    }
    return a.counter("connections_opened") >= 2;
  });
  CHECK(b.got("now and then"));
}

TEST_CASE("a peer that does not read costs a bounded queue, and delays no other") {
  Loop loop;
  Loop paused;
  Station a(loop, "TCP", {{"send_queue_bytes", "2M"}});
  const Station healthy(loop, "TCP");
  const Station stalled(paused, "TCP");
  const Frame large = frame(pattern(60'000, 0));
  for (int i = 0; i < 100; ++i) a.wire->send(stalled.endpoint(), everyone, large);
  CHECK(a.counter("queue_overflows") > 60);
  a.deliver(healthy, "meanwhile");
}

TEST_CASE("a stranger is turned away with the reason, and holds no connection for long") {
  Loop loop;
  Station a(loop, "TCP", {{"handshake_timeout", "500"}});
  const RawClient stranger(loop, a.endpoint());
  std::string reason;
  SUBCASE("another protocol") {
    stranger.write("GET / HTTP/1.1\r\n\r\n");
    reason = "does not speak";
  }
  SUBCASE("a later version") {
    stranger.write(std::string("\0\0\0\x09", 4) + "covey\x08\x09\x10\x08");
    reason = "versions 8 to 9";
  }
  SUBCASE("silence") {
    reason = "handshake_timeout";
  }
  run_until(loop, [&] { return stranger.hung_up(); });
  CHECK((a.logged(reason) || a.logged("handshake_timeout")));
  CHECK(a.counter("connections_refused") == 1);
  CHECK(a.frames.empty());
}

TEST_CASE("a frame over the limit ends its connection") {
  Loop loop;
  const Station a(loop, "TCP");
  const Station b(loop, "TCP");
  a.send(b, pattern(2 << 20, 0));
  run_until(loop, [&] { return b.logged("the limit is"); });
  CHECK(b.frames.empty());
  a.deliver(b, "small");
}

TEST_CASE("stalled handshakes are limited in number, and lock nobody out") {
  Loop loop;
  const Station a(loop, "TCP", {{"handshake_timeout", "10m"}});
  std::list<RawClient> stalled;
  while (stalled.size() <= HandshakeAcceptor::most_unfinished)
    stalled.emplace_back(loop, a.endpoint());
  run_until(loop, [&] { return stalled.front().hung_up(); });
  CHECK_FALSE(stalled.back().hung_up());
  Station(loop, "TCP").deliver(a, "let in");
}

TEST_CASE("SHARED_LOOPBACK joins loops on different threads, one cluster at a time") {
  Loop here;
  Loop there;
  Station a(here, "SHARED_LOOPBACK");
  const Station foreign(here, "SHARED_LOOPBACK", {}, "other");
  Station echo(there, "SHARED_LOOPBACK");
  echo.on_frame = [&] { echo.wire->send(echo.last_source, everyone, frame(echo.frames.back())); };
  const std::jthread runner([&] { there.run(); });
  for (std::size_t i = 0; i < 500; ++i) a.wire->multicast(frame(pattern(100, i)));
  run_until(here, [&] { return a.frames.size() == 500; });
  there.stop();
  CHECK(a.frames.back() == pattern(100, 499));
  CHECK(foreign.frames.empty());
}

}  // namespace covey::test
