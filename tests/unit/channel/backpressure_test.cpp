#include "peers.h"

namespace covey::test {
namespace {

constexpr std::size_t block_size = 50'000;
/// The outbox, the window and the receiver's inbox together hold less than this.
constexpr std::size_t most_blocks_in_flight = (std::size_t{10} << 20) / block_size;

std::string block() {
  return std::string(block_size, 'x');
}

/// Sends until the stalled receiver has pushed back, and gives how many were accepted.
std::size_t fill(Peer& sender, const Address& to) {
  std::size_t accepted = 0;
  // On a busy machine a send may also time out before everything is full.
  constexpr std::size_t inbox_blocks = (std::size_t{4} << 20) / block_size;
  for (const TimePoint deadline = Clock::now() + patience; Clock::now() < deadline;) {
    const Status status = sender->send(to, block(), {.timeout = 100ms, .no_loopback = true});
    if (status == Status::timed_out && accepted > inbox_blocks) break;
    if (status == Status::ok) REQUIRE(++accepted < most_blocks_in_flight);
  }
  REQUIRE(accepted > inbox_blocks);
  return accepted;
}

/// Sends until something other than a lack of room stops it.
std::future<Status> keep_sending(Peer& sender, MemberId to) {
  return std::async(std::launch::async, [&sender, to] {
    Status status = Status::ok;
    while (status == Status::ok) status = sender->send(to, block(), {.timeout = Duration::max()});
    return status;
  });
}

TEST_CASE("a blocked callback caps what its sender accepts, and other traffic goes on") {
  Gate gate;
  Peers group;
  Peer& sender = group.join();
  Peer& stalled = group.join({}, [&](Peer&, const Message&) { gate.pass(); });
  Peer& healthy = group.join({}, answer_with_name);
  std::size_t accepted = 0;
  SUBCASE("unicasts") {
    accepted = fill(sender, stalled.id());
  }
  SUBCASE("multicasts") {
    accepted = fill(sender, everyone);
  }

  CHECK(sender->request(healthy.id(), "?", patience).data == "m3");
  const auto frames_from_stalled = [&] {
    return stalled->counters()["SHARED_LOOPBACK.frames_sent"];
  };
  CHECK(eventually([&, before = frames_from_stalled()] { return frames_from_stalled() > before; }));
  CHECK(sender->view()->members.size() == 3);
  gate.open();
  CHECK(stalled.messages.await(accepted).size() == accepted);
}

TEST_CASE("a sender that waits for a blocked callback is woken") {
  Gate gate;
  Peers group;
  Peer& sender = group.join({.linger = 10ms});
  Peer& stalled = group.join({}, [&](Peer&, const Message&) { gate.pass(); });
  fill(sender, stalled.id());
  CHECK(eventually([&] { return sender->try_send(stalled.id(), block()) == Status::full; }));
  auto waiting = keep_sending(sender, stalled.id());

  SUBCASE("by the receiver's removal") {
    const std::jthread closer([&] { stalled->close(); });
    CHECK(waiting.get() == Status::not_member);
    gate.open();
  }
  SUBCASE("by close") {
    const std::jthread closer([&] { sender->close(); });
    CHECK(waiting.get() == Status::closed);
    gate.open();
  }
}

TEST_CASE("calls from a callback never wait, though the windows are full") {
  for (const Delivery delivery : {Delivery::thread, Delivery::loop}) {
    Gate gate;
    Journal<Status> outcomes;
    Peers group;
    Peer& stalled = group.join({}, [&](Peer&, const Message&) { gate.pass(); });
    Peer& caller =
        group.join({.delivery = delivery, .linger = 10ms}, [&](Peer& self, const Message&) {
          Status status = Status::ok;
          while (status == Status::ok)
            status = self->send(stalled.id(), block(), {Duration::max()});
          outcomes.add(status);
          outcomes.add(self->request(stalled.id(), "?", Duration::max()).status);
          outcomes.add(self->request_group("?").status);
          self->close();
          outcomes.add(self->multicast("after"));
        });
    fill(caller, stalled.id());
    caller->send(caller.id(), "go");
    using enum Status;
    CHECK(outcomes.await(4) == std::vector{full, would_deadlock, would_deadlock, closed});
    gate.open();
    caller->close();
  }
}

TEST_CASE("two members that answer each other from callbacks through full windows both finish") {
  constexpr std::size_t count = 150;
  Peers group;
  std::atomic<int> refused = 0;
  const Handler echo_once = [&](Peer& peer, const Message& message) {
    if (message.data[0] != 'x') return;
    refused += peer->send(message.from, std::string(block_size, 'y')) != Status::ok ? 1 : 0;
  };
  Peer& one = group.join({}, echo_once);
  Peer& other = group.join({}, echo_once);
  const auto flood = [](Peer& from, MemberId to) {
    for (std::size_t i = 0; i < count; ++i) from->send(to, block(), {patience});
  };
  const std::jthread there(flood, std::ref(one), other.id());
  const std::jthread back(flood, std::ref(other), one.id());
  CHECK(eventually([&] { return one.messages.size() + other.messages.size() == 4 * count; }));
  CHECK(refused == 0);
}

TEST_CASE("a member's own blocked callback holds back what it sends to itself") {
  Gate gate;
  Peers group;
  Peer& alone = group.join({}, [&](Peer&, const Message&) { gate.pass(); });
  const std::size_t accepted = fill(alone, alone.id());
  gate.open();
  CHECK(alone.messages.await(accepted).size() == accepted);
}

TEST_CASE("a polling thread that waits to send stops waiting once it is itself behind") {
  Gate gate;
  Peers peers;
  Peer& polled = peers.join({.delivery = Delivery::polled});
  Peer& other = peers.join({}, [&](Peer& /*peer*/, const Message& /*message*/) { gate.pass(); });
  polled->poll();
  const std::string block(50'000, 'x');
  while (polled->send(other.id(), block, {200ms}) == Status::ok) {
  }
  auto flood = std::async(std::launch::async, [&] {
    for (int i = 0; i < 100; ++i) other->send(polled.id(), block, {patience});
  });
  CHECK(polled->send(other.id(), block, {patience}) == Status::ok);
  gate.open();
  flood.get();
}

}  // namespace
}  // namespace covey::test
