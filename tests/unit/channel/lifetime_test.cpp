#include <malloc.h>

#include <filesystem>

#include "covey/protocol.h"
#include "peers.h"

namespace covey::test {
namespace {

std::ptrdiff_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

std::string refusal_of(ChannelOptions options) {
  try {
    const Channel channel(std::move(options));
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("wrong options are refused with their cause") {
  const std::string stack = loopback_stack(true);
  CHECK(mentions(refusal_of({stack}), "cluster"));
  CHECK(mentions(refusal_of({stack + ":NO_SUCH", "c"}), "NO_SUCH"));
  CHECK(mentions(refusal_of({stack, "c", std::string(256, 'n')}), "name"));
  CHECK(mentions(refusal_of({stack, "c", "n", {{"key", std::string(5000, 'v')}}}), "metadata"));
  CHECK(mentions(refusal_of({.stack = stack, .cluster = "c", .quorum = 5000}), "quorum"));
  ChannelOptions keeper{.stack = stack, .cluster = "c", .on_state = [](const StatePiece&) {}};
  CHECK(mentions(refusal_of(keeper), "get_state"));
  keeper.get_state = [] { return StateSource(); };
  CHECK(mentions(refusal_of(keeper), "STATE_TRANSFER"));
}

TEST_CASE("connect works once, and gives up at its deadline") {
  Channel founder({loopback_stack(true), "once"});
  CHECK(founder.multicast("early") == Status::not_member);
  founder.connect(patience);
  CHECK_THROWS_WITH_AS(founder.connect(), "connect was called twice", Error);

  Channel hesitant({loopback_stack(false), "nobody"});
  CHECK_THROWS_WITH_AS(hesitant.connect(10ms), "cannot join nobody: no view within 0.01 s", Error);
  CHECK(hesitant.multicast("late") == Status::closed);
}

TEST_CASE("close waits for a running callback, and none runs after it") {
  Gate gate;
  std::atomic<bool> finished = false;
  Peers group;
  Peer& peer = group.join({}, [&](Peer&, const Message&) {
    gate.pass();
    finished = true;
  });
  peer->multicast("one");
  peer->multicast("two");
  peer.messages.await(1);
  const std::jthread opener([&] {
    eventually([&] { return peer->try_send(everyone, "") == Status::closed; });
    gate.open();
  });
  peer->close();
  CHECK(finished);
  CHECK(peer.messages.now() == Texts{"one"});
}

TEST_CASE("a callback may destroy its channel") {
  for (const Delivery delivery : {Delivery::thread, Delivery::loop}) {
    const auto gone = std::make_shared<std::atomic<bool>>();
    Peers group;
    Peer& survivor = group.join();
    Peer& doomed = group.join({.delivery = delivery}, [gone](Peer& peer, const Message&) {
      peer.channel.reset();
      *gone = true;
    });
    survivor->send(doomed.id(), "go");
    CHECK(survivor.views.await(3).back().members.size() == 1);
    // The callbacks are destroyed last of all, by whichever thread ends last.
    CHECK(eventually([&] { return *gone && gone.use_count() == 1; }));
  }
}

TEST_CASE("a thousand open-and-close cycles leak no memory, thread or descriptor") {
  const auto cycle = [](int number) {
    const std::string transport = number % 2 == 0
                                      ? "TCP(bind_addr=127.0.0.1):TCPPING"
                                      : "UDP(bind_addr=127.0.0.1;ip_mcast=false):TCPPING";
    Channel channel({.stack = transport + ":FD_SOCK:GMS(join_timeout=5ms)",
                     .cluster = "cycle",
                     .delivery = static_cast<Delivery>(number % 3)});
    channel.connect(patience);
    channel.multicast("hello");
  };
  for (int i = 0; i < 30; ++i) cycle(i);
  const auto descriptors = entries_of("/proc/self/fd");
  const auto threads = entries_of("/proc/self/task");
  const std::size_t heap = mallinfo2().uordblks;
  for (int i = 0; i < 1000; ++i) cycle(i);
  CHECK(eventually([&] { return entries_of("/proc/self/task") <= threads; }));
  CHECK(entries_of("/proc/self/fd") <= descriptors);
  // The pool of buffers may grow by a block or two. LeakSanitizer sees what this would miss.
  CHECK(mallinfo2().uordblks <= heap + 150'000);
}

TEST_CASE("many channels of several clusters live in one process") {
  std::deque<Peers> clusters(4);
  std::vector<Peer*> peers;
  for (Peers& cluster : clusters) {
    for (int i = 0; i < 8; ++i) peers.push_back(&cluster.join({}, answer_with_name));
  }
  for (Peer* peer : peers)
    CHECK((*peer)->request_group("?", {.timeout = patience}).replies.size() == 8);
}

class Faulty final : public Protocol {
 public:
  using Protocol::Protocol;
  void handle_down(Batch&& /*batch*/) override { throw Error("out of order"); }
};

TEST_CASE("a layer that throws closes its channel, not the process") {
  register_layer({.name = "FAULTY", .create = [](Environment& environment, const Attributes&) {
                    return std::make_unique<Faulty>(environment);
                  }});
  Peers group(":FRAG:FAULTY");
  Peer& peer = group.join();
  CHECK(peer->request(peer.id(), "?", patience).status == Status::closed);
  CHECK(mentions(peer.errors.await(1)[0], "out of order"));
}

}  // namespace
}  // namespace covey::test
