#include <poll.h>

#include "base/limits.h"
#include "covey/protocol.h"
#include "peers.h"

namespace covey::test {
namespace {

TEST_CASE("a view names who joined, who left and why, and carries metadata") {
  Peers group;
  Peer& first = group.join();
  Peer& second = group.join({.metadata = {{"role", "cache"}}});
  const MemberId leaver = second.id();
  second.channel.reset();

  const auto views = first.views.await(3);
  CHECK(views[1].coordinator().name == "m1");
  CHECK(views[1].joined == std::vector{leaver});
  CHECK(views[1].find(leaver)->metadata.at("role") == "cache");
  REQUIRE(views[2].departed.size() == 1);
  CHECK(views[2].departed[0].member.name == "m2");
  CHECK(views[2].departed[0].reason == LeaveReason::left);
  CHECK(first->send(leaver, "too late") == Status::not_member);
}

TEST_CASE("messages of every size arrive whole and in order") {
  Peers group;
  Peer& sender = group.join();
  Peer& receiver = group.join();
  Texts sent;
  for (const std::size_t size : {0, 1, 59'995, 59'996, 59'997, 7, 3'000'000, 0, 100}) {
    sent.emplace_back(size, static_cast<char>('a' + sent.size()));
    REQUIRE(sender->multicast(sent.back()) == Status::ok);
  }
  CHECK((receiver.messages.await(sent.size()) == sent));
  CHECK((sender.messages.await(sent.size()) == sent));
  CHECK(sender->multicast(std::string(limits::message_bytes + 1, 'x')) == Status::too_large);
}

TEST_CASE("each of several sending threads keeps its order") {
  constexpr int threads = 4;
  constexpr int each = 2000;
  Peers group;
  Peer& sender = group.join();
  Peer& receiver = group.join();
  std::vector<std::jthread> senders;
  for (char name = 'a'; name < 'a' + threads; ++name) {
    senders.emplace_back([&, name] {
      for (int i = 0; i < each; ++i) sender->send(receiver.id(), name + std::to_string(i));
    });
  }
  std::map<char, int> next;
  int misplaced = 0;
  for (const std::string& text : receiver.messages.await(threads * each)) {
    misplaced += std::stoi(text.substr(1)) != next[text[0]]++ ? 1 : 0;
  }
  CHECK(misplaced == 0);
}

TEST_CASE("flags keep a multicast from its sender, or out of the windows") {
  for (const char* layers : {"", ":SEQUENCER:STATE_TRANSFER"}) {
    Peers group(layers);
    Peer& sender = group.join();
    Peer& receiver = group.join();
    sender->multicast("to the others", {.no_loopback = true});
    sender->multicast("to all");
    CHECK(sender.messages.await(1) == Texts{"to all"});
    CHECK(receiver.messages.await(2) == Texts{"to the others", "to all"});
    sender->multicast("once", {.unreliable = true});
    CHECK(receiver.messages.await(3).back() == "once");
  }
}

TEST_CASE("what was sent before close still arrives") {
  Peers group;
  Peer& receiver = group.join();
  Peer& sender = group.join({.linger = patience});
  for (int i = 0; i < 500; ++i) sender->multicast(std::string(10'000, 'x'));
  sender->close();
  CHECK(receiver.messages.await(500).size() == 500);
  CHECK(sender->multicast("after") == Status::closed);
}

TEST_CASE("an exception from a callback is logged, and the next message is delivered") {
  Peers group;
  Peer& peer =
      group.join({}, [](Peer&, const Message& message) { throw Error(std::string(message.data)); });
  peer->multicast("one");
  peer->multicast("two");
  CHECK(mentions(peer.errors.await(2).back(), "on_message threw: two"));
}

TEST_CASE("a polled channel runs callbacks only in poll, and its descriptor shows when") {
  Peers group;
  std::thread::id ran_on;
  Peer& peer = group.join({.delivery = Delivery::polled},
                          [&](Peer&, const Message&) { ran_on = std::this_thread::get_id(); });
  const auto readable = [&] {
    pollfd watched{peer->descriptor(), POLLIN};
    return poll(&watched, 1, 0) == 1;
  };
  while (peer.views.size() == 0) REQUIRE(peer->poll(patience) == Status::ok);
  CHECK_FALSE(readable());
  CHECK(peer->poll() == Status::timed_out);

  peer->multicast("hello");
  REQUIRE(eventually(readable));
  CHECK(peer.messages.size() == 0);
  CHECK(peer->poll() == Status::ok);
  CHECK(ran_on == std::this_thread::get_id());
  peer->close();
  CHECK(readable());
  CHECK(peer->poll(patience) == Status::closed);
}

TEST_CASE("callbacks on the loop can answer each other") {
  Peers group;
  const Handler count_down = [](Peer& peer, const Message& message) {
    if (!message.data.empty()) peer->send(message.from, message.data.substr(1));
  };
  Peer& one = group.join({.delivery = Delivery::loop}, count_down);
  Peer& other = group.join({.delivery = Delivery::loop}, count_down);
  one->send(other.id(), std::string(99, 'x'));
  CHECK(one.messages.await(50).back().empty());
  CHECK_THROWS_AS(one->poll(), Error);
}

/// Turns outgoing text to capitals, and echoes signals.
class Shout final : public Protocol {
 public:
  using Protocol::Protocol;

  void handle_down(Batch&& batch) override {
    std::string body(batch.body.view());
    std::ranges::replace(body, 'o', 'O');
    batch.body = Bytes(std::move(body));
    ++env().counter("batches");
    env().pass_down(std::move(batch));
  }

  void notify_down(Event&& event) override {
    if (signal_if<int>(event) != nullptr) return env().pass_up(std::move(event));
    env().pass_down(std::move(event));
  }
};

TEST_CASE("an application's own layer is placed by name, signalled and counted") {
  const LayerType type{.name = "SHOUT", .create = [](Environment& environment, const Attributes&) {
                         return std::make_unique<Shout>(environment);
                       }};
  register_layer(type);
  CHECK_THROWS_AS(register_layer(type), ConfigError);
  Journal<int> signals;
  Peers group(":FRAG:SHOUT");
  Peer& sender = group.join(
      {.on_signal = [&](const std::any& value) { signals.add(std::any_cast<int>(value)); }});
  Peer& receiver = group.join();
  sender->send(receiver.id(), "hello");
  sender->signal(7);
  CHECK(receiver.messages.await(1) == Texts{"hellO"});
  CHECK(signals.await(1) == std::vector{7});

  auto counters = sender->counters();
  CHECK(counters["SHOUT.batches"] == 1);
  CHECK(counters["GMS.views"] == 2);
  CHECK(counters["SHARED_LOOPBACK.bytes_sent"] > 0);
  sender->close();
  CHECK(sender->counters()["SHOUT.batches"] == 1);
}

}  // namespace
}  // namespace covey::test
