#include <latch>

#include "covey/covey.h"
#include "covey/protocol.h"
#include "peers.h"

namespace covey::test {
namespace {

/// Throws something that is no exception class, when it is signalled or, if told so, at its start.
class Thrower final : public Protocol {
 public:
  Thrower(Environment& environment, const Attributes& attributes) : Protocol(environment) {
    if (attributes.boolean("at_start")) throw std::out_of_range("too early");
  }
  void notify_down(Event&& event) override {
    if (signal_if<int>(event) != nullptr) throw 7;
    env().pass_down(std::move(event));
  }
};

void register_thrower() {
  static std::once_flag once;
  std::call_once(once, [] {
    register_layer({.name = "THROWER",
                    .attributes = {{"at_start", AttributeType::boolean, "false"}},
                    .create = [](Environment& environment, const Attributes& attributes) {
                      return std::make_unique<Thrower>(environment, attributes);
                    }});
  });
}

TEST_CASE("a channel that fails stops leading, drops its view, and says why") {
  register_thrower();
  for (const Delivery delivery : {Delivery::thread, Delivery::loop}) {
    Journal<std::string> events;
    Peers group(":FRAG:THROWER");
    Peer& doomed = group.join(
        {.on_elected = [&](auto) { events.add("elected"); },
         .on_deposed = [&] { events.add("deposed"); },
         .delivery = delivery,
         .on_error =
             [&](const ErrorReport& error) { events.add(error.fatal ? "fatal" : "error"); }});
    Peer& other = group.join();
    events.await(1);  // A lead that ends before on_elected is due is never announced.
    doomed->signal(1);
    CHECK(events.await(3) == Texts{"elected", "deposed", "fatal"});
    CHECK_FALSE(doomed->leadership().leading);
    CHECK(doomed->view()->members.size() == 1);
    CHECK(doomed.views.now().back().departed.size() == 1);
    CHECK(doomed->failure());
    CHECK(doomed->multicast("late") == Status::closed);
    other->signal(1);  // Or it would wait for the dead coordinator to confirm its leaving.
    other.errors.await(1);
  }
}

TEST_CASE("an exception from a callback goes to on_error, and the channel goes on") {
  Journal<ErrorReport> errors;
  Peers group;
  Peer& peer = group.join({.on_error = [&](const ErrorReport& error) { errors.add(error); }},
                          [](Peer&, const Message&) { throw std::length_error("too long"); });
  peer->multicast("one");
  peer->multicast("two");
  const ErrorReport error = errors.await(2)[0];
  CHECK(error.text == "the callback on_message threw: too long");
  CHECK_FALSE(error.fatal);
  CHECK_THROWS_AS(std::rethrow_exception(error.cause), std::length_error);
  CHECK(peer->counters()["CHANNEL.callback_exceptions"] == 2);
}

TEST_CASE("set-up throws only Covey's errors") {
  register_thrower();
  CHECK_THROWS_WITH_AS(Channel({loopback_stack(true, ":THROWER(at_start=true)"), "c"}),
                       doctest::Contains("too early"), Error);
}

TEST_CASE("a joiner whose stack does not fit gets a ConfigError that names the layer") {
  Channel founder({loopback_stack(true), "fit", "A"});
  founder.connect(patience);
  Channel odd({loopback_stack(false, ":COMPRESS"), "fit", "B"});
  CHECK_THROWS_WITH_AS(odd.connect(patience), "cannot join fit: B has COMPRESS, but A does not",
                       ConfigError);
}

TEST_CASE("a join-only member fails by its deadline") {
  Channel lone({.stack = loopback_stack(true), .cluster = "absent", .join_only = true});
  CHECK_THROWS_WITH_AS(lone.connect(100ms), doctest::Contains("no group took this member in"),
                       Error);
}

TEST_CASE("callbacks may close each other's channels") {
  for (const Delivery delivery : {Delivery::thread, Delivery::loop}) {
    std::latch all_inside(3);
    std::atomic<int> returned = 0;
    std::deque<Peers> groups(3);
    std::vector<Peer*> peers(3);
    for (std::size_t i = 0; i < 3; ++i) {
      peers[i] = &groups[i].join({.delivery = delivery}, [&, i](Peer&, const Message&) {
        all_inside.arrive_and_wait();
        (*peers[(i + 1) % 3])->close();
        ++returned;
      });
    }
    for (Peer* peer : peers) (*peer)->multicast("go");
    CHECK(eventually([&] { return returned == 3; }));
  }
}

TEST_CASE("a log that blocks keeps nobody from joining") {
  Gate gate;
  Channel founder({.stack = loopback_stack(true),
                   .cluster = "mute",
                   .log = [&](LogLevel, std::string_view) { gate.pass(); }});
  founder.connect(patience);
  Channel joiner({loopback_stack(false), "mute"});
  joiner.connect(patience);
  CHECK(joiner.view()->members.size() == 2);
  gate.open();
}

TEST_CASE("close says whether its messages arrived") {
  Journal<std::string> warnings;
  const std::string stack = "SHARED_LOOPBACK:FD_ALL(timeout=120s):NAKACK(max_credits=1K)";
  Gate gate;
  Channel receiver(
      {.stack = stack, .cluster = "linger", .name = "slow", .on_message = [&](const Message&) {
         gate.pass();
       }});
  receiver.connect(patience);
  Channel sender({.stack = stack,
                  .cluster = "linger",
                  .log =
                      [&](LogLevel level, std::string_view text) {
                        if (level >= LogLevel::warning) warnings.add(std::string(text));
                      },
                  .linger = 100ms,
                  .join_only = true});
  sender.connect(patience);
  REQUIRE(sender.multicast(std::string(6 << 20, 'x')) == Status::ok);
  REQUIRE(eventually([&] { return gate.reached.load(); }));
  REQUIRE(sender.multicast(std::string(1 << 20, 'x')) == Status::ok);
  sender.close();
  CHECK(sender.undelivered_bytes() > 500'000);
  CHECK(mentions(warnings.now().back(), "that slow had not confirmed"));
  gate.open();
  receiver.close();
  CHECK(receiver.undelivered_bytes() == 0);
}

TEST_CASE("a failure reaches on_error even if the channel is closed before that is due") {
  register_thrower();
  Journal<std::string> errors;
  Channel channel({.stack = loopback_stack(true, ":FRAG:THROWER"),
                   .cluster = "unpolled",
                   .delivery = Delivery::polled,
                   .on_error = [&](const ErrorReport& error) { errors.add(error.text); }});
  channel.connect(patience);
  channel.signal(1);
  REQUIRE(eventually([&] { return channel.failure() != nullptr; }));
  channel.close();
  channel.close();
  CHECK(errors.size() == 1);
}

TEST_CASE("a request's function may hold the last reference to its channel") {
  Gate gate;
  auto channel =
      std::make_shared<Channel>(ChannelOptions{.stack = loopback_stack(true), .cluster = "owned"});
  channel->connect(patience);
  const std::shared_ptr<std::latch> ended = std::make_shared<std::latch>(1);
  std::shared_ptr<Channel> owner(channel.get(), [channel, ended](Channel*) mutable {
    channel.reset();
    ended->count_down();
  });
  const Status status =
      channel->request(everyone, "unanswered", 1ms, [owner, &gate](const Reply&) { gate.pass(); });
  REQUIRE(status == Status::ok);
  channel.reset();
  owner.reset();
  gate.open();
  ended->wait();
}

TEST_CASE("a member counts the times that its own callback holds up its senders") {
  Gate gate;
  Channel channel({.stack = loopback_stack(true),
                   .cluster = "stalled",
                   .on_message = [&](const Message&) { gate.pass(); }});
  channel.connect(patience);
  CHECK(eventually([&] {
    channel.try_send(everyone, std::string(1 << 20, 'x'));
    return channel.counters().at("CHANNEL.blocked_by_self") > 0;
  }));
  gate.open();
}

TEST_CASE("without a leader, nothing that is meant for one or needs a majority succeeds") {
  Peers group;
  Peer& lone = group.join({.quorum = 2}, answer_with_name);
  const MemberId leader = lone->leadership().leader;
  CHECK(leader == everyone);
  CHECK(lone->send(leader, "write") == Status::not_member);
  CHECK(lone->try_send(leader, "write") == Status::not_member);
  CHECK(lone->request(leader, "write", patience).status == Status::not_member);
  CHECK(lone->request_group("write", {.await = Await::majority}).status == Status::not_member);
  CHECK(lone->request(everyone, "anyone", patience).status == Status::ok);
  CHECK(lone.messages.now() == Texts{"anyone"});
  group.join({.quorum = 2}, answer_with_name);
  CHECK(lone->request_group("write", {.await = Await::majority}).replies.size() == 2);
}

TEST_CASE("in C, too, a send to the missing leader fails") {
  covey_options* options = covey_options_new(nullptr);
  covey_set_stack(options, loopback_stack(true).c_str());
  covey_set_quorum(options, 2);
  covey_channel* channel = nullptr;
  REQUIRE(covey_open("leaderless", options, &channel) == COVEY_OK);
  covey_options_free(options);
  REQUIRE(covey_connect(channel, -1) == COVEY_OK);
  CHECK(covey_send(channel, covey_leader(channel), "", 0, 0, 0) == COVEY_NOT_MEMBER);
  CHECK(covey_send(channel, COVEY_EVERYONE, "", 0, 0, 0) == COVEY_OK);
  covey_close(channel);
  CHECK(covey_undelivered_bytes(channel) == 0);
  covey_free(channel);
}

}  // namespace
}  // namespace covey::test
