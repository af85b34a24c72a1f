#include "covey/fork.h"

#include <list>

#include "covey/covey.h"
#include "covey/protocol.h"
#include "peers.h"

namespace covey::test {
namespace {

/// A fork that notes what it gets, and answers requests with its own name unless it has a gate.
struct NotingFork {
  NotingFork(Peer& peer, const std::string& name, Gate* gate = nullptr)
      : fork(*peer.channel, {.name = name,
                             .on_view = [this](const View& view) { views.add(view); },
                             .on_message =
                                 [this, name, gate](const Message& message) {
                                   if (gate != nullptr) gate->pass();
                                   messages.add(std::string(message.data.substr(0, 20)));
                                   if (message.reply_to && gate == nullptr)
                                     fork.reply(message.reply_to, name);
                                 },
                             .on_error = [this](const ErrorReport& error) { errors.add(error); }}) {
  }
  Fork* operator->() { return &fork; }

  Journal<std::string> messages;
  Journal<View> views;
  Journal<ErrorReport> errors;
  Fork fork;
};

/// Sends until there is no room, even after a wait. Returns how many messages were taken.
template <typename Sender>
std::size_t fill_up(Sender& sender) {
  const std::string block(50'000, 'x');
  std::size_t sent = 0;
  while (sent < 2000 && sender->multicast(block, {.timeout = 200ms}) == Status::ok) ++sent;
  REQUIRE(sent < 2000);
  return sent;
}

TEST_CASE("forks carry their own messages, requests and views") {
  Peers peers(":FORK");
  Peer& a = peers.join({}, answer_with_name);
  NotingFork red_a(a, "red");
  Peer& b = peers.join({}, answer_with_name);
  NotingFork red_b(b, "red");
  NotingFork blue_a(a, std::string(255, 'b'));
  NotingFork blue_b(b, std::string(255, 'b'));

  CHECK(red_a->multicast("red") == Status::ok);
  CHECK(blue_b->try_send(a.id(), "blue") == Status::ok);
  CHECK(a->multicast("main") == Status::ok);
  CHECK(red_b.messages.await(1) == Texts{"red"});
  CHECK(blue_a.messages.await(1) == Texts{"blue"});
  CHECK(b.messages.await(1) == Texts{"main"});
  CHECK(red_a->request(b.id(), "?", patience).data == "red");
  CHECK(a->request(b.id(), "?", patience).data == "m2");
  CHECK(blue_a->request_group("?", {Await::majority, patience}).replies.size() == 2);
  Journal<std::string> answers;
  red_b->request(a.id(), "?", patience, [&](const Reply& reply) { answers.add(reply.data); });
  CHECK(answers.await(1) == Texts{"red"});
  CHECK(red_a->send(Address::master_of("far"), "?") == Status::not_member);

  CHECK(red_b.views.await(1).front().joined.size() == 2);
  b->close();
  CHECK(red_b->multicast("late") == Status::closed);
  CHECK(red_a.views.await(3).back().departed.size() == 1);
  CHECK_THROWS_WITH_AS(Fork(*b.channel, {"late"}), "the channel is closed", Error);
}

TEST_CASE("a stalled fork stops only its own senders, and loses nothing") {
  Gate gate;
  Peers peers(":FORK(max_credits=500K)");
  Peer& a = peers.join();
  Peer& b = peers.join({}, answer_with_name);
  NotingFork slow_a(a, "slow");
  NotingFork slow_b(b, "slow", &gate);
  NotingFork fast_a(a, "fast");
  NotingFork fast_b(b, "fast");
  const std::size_t sent = fill_up(slow_a);
  for (int i = 0; i < 200; ++i) {
    REQUIRE(fast_a->multicast(std::string(50'000, 'f'), {patience}) == Status::ok);
    REQUIRE(a->multicast(std::string(50'000, 'm'), {patience}) == Status::ok);
  }
  fast_b.messages.await(200);
  CHECK(a->request(b.id(), "?", patience).data == "m2");
  CHECK(slow_b.messages.size() == 0);
  gate.open();
  CHECK(slow_b.messages.await(sent).size() == sent);
}

TEST_CASE("a fork that is opened for each message waits for a slow receiver all the same") {
  Gate gate;
  Peers peers(":FORK(max_credits=500K)");
  Peer& a = peers.join();
  NotingFork slow(peers.join(), "slow", &gate);
  const std::string block(200'000, 'x');
  std::size_t sent = 0;
  while (sent < 500 && Fork(*a.channel, {"slow"}).multicast(block, {200ms}) == Status::ok) ++sent;
  CHECK(sent < 500);
  gate.open();
  CHECK(Fork(*a.channel, {"slow"}).multicast(block, {patience}) == Status::ok);
  CHECK(slow.messages.await(sent + 1).size() == sent + 1);
}

TEST_CASE("a callback of the main channel waits for no fork") {
  Gate gate;
  std::optional<NotingFork> slow_a;
  Journal<Status> results;
  Peers peers(":FORK(max_credits=500K)");
  Peer& a = peers.join({}, [&](Peer& peer, const Message& /*message*/) {
    results.add((*slow_a)->request(peer.id(), "?", patience).status);
    Status status = Status::ok;
    while (status == Status::ok)
      status = (*slow_a)->multicast(std::string(50'000, 'x'), {patience});
    results.add(status);
  });
  slow_a.emplace(a, "slow");
  NotingFork slow_b(peers.join(), "slow", &gate);
  a->send(a.id(), "go");
  CHECK(results.await(2) == std::vector{Status::would_deadlock, Status::full});
  gate.open();
}

TEST_CASE("the loop thread closes a fork without waiting for its callback") {
  Gate gate;
  std::atomic<bool> closed = false;
  Peers peers(":FORK");
  std::optional<Fork> fork;
  Peer& a =
      peers.join({.delivery = Delivery::loop}, [&](Peer& /*peer*/, const Message& /*message*/) {
        fork->close();
        closed = true;
      });
  fork.emplace(*a.channel, ForkOptions{"fork", [&](const View& /*view*/) { gate.pass(); }});
  REQUIRE(eventually([&] { return gate.reached.load(); }));
  a->multicast("close it");
  CHECK(eventually([&] { return closed.load(); }));
  gate.open();
}

TEST_CASE("a fork that was opened within a view passes into the next with no other member") {
  Peers peers(":FLUSH:FORK");
  Peer& a = peers.join();
  peers.join();
  NotingFork late(a, "late");
  peers.join();
  peers.join();
  const std::vector<View> views = late.views.await(3);
  CHECK(views[1].transitional == std::vector{a.id()});
  CHECK(views[2].transitional.size() == 3);
}

TEST_CASE("a stalled main channel stops no fork") {
  Gate gate;
  Peers peers(":FORK(max_credits=500K)");
  Peer& a = peers.join();
  Peer& b = peers.join({}, [&](Peer& /*peer*/, const Message& /*message*/) { gate.pass(); });
  NotingFork fork_a(a, "fork");
  NotingFork fork_b(b, "fork");
  const std::size_t sent = fill_up(a);
  for (int i = 0; i < 200; ++i) {
    REQUIRE(fork_a->multicast(std::string(50'000, 'f'), {patience}) == Status::ok);
  }
  fork_b.messages.await(200);
  CHECK(fork_b->request(a.id(), "?", patience).data == "fork");
  gate.open();
  CHECK(b.messages.await(sent).size() == sent);
}

TEST_CASE("a member declines requests for a fork that it has not opened, or closes unanswered") {
  Gate gate;
  gate.open();
  Peers peers(":FORK");
  Peer& a = peers.join();
  Peer& b = peers.join();
  NotingFork asker(a, "late");
  CHECK(asker->multicast("missed") == Status::ok);
  const Replies replies = asker->request_group("?", {Await::all, Duration::max()});
  CHECK(replies.replies.size() == 1);
  CHECK(replies.silent == std::vector{b.id()});
  CHECK(asker->request(b.id(), "?", Duration::max()).status == Status::not_member);
  CHECK(b->counters().at("CHANNEL.unopened_fork_batches") >= 2);

  NotingFork mute(b, "late", &gate);
  auto waiting = std::async([&] { return asker->request(b.id(), "open", Duration::max()); });
  CHECK(mute.messages.await(1) == Texts{"open"});
  mute->close();
  CHECK(waiting.get().status == Status::not_member);
  NotingFork again(b, "late");
  CHECK(asker->request(b.id(), "?", patience).data == "late");
}

TEST_CASE("a reply is taken neither by another channel nor by the next fork of the name") {
  Journal<ReplyTo> questions;
  Peers peers(":FORK");
  Peer& a = peers.join();
  Peer& b = peers.join();
  Fork server(*b.channel, {"rpc", {}, [&](const Message& got) { questions.add(got.reply_to); }});
  Journal<std::string> answers;
  const auto note = [&](const Reply& reply) { answers.add(reply.data); };
  Fork(*a.channel, {"rpc"}).request(b.id(), "first", patience, note);
  Fork client(*a.channel, {"rpc"});
  client.request(b.id(), "second", patience, note);
  const auto asked = questions.await(2);
  CHECK(b->reply(asked[1], "on the main channel") == Status::not_member);
  server.reply(asked[0], "to the first");
  server.reply(asked[1], "to the second");
  CHECK(answers.await(1) == Texts{"to the second"});
}

TEST_CASE("what forks have queued arrives when their channel is destroyed first") {
  Peers peers(":FORK");
  Peer& a = peers.join();
  Peer& b = peers.join();
  NotingFork sender(a, "fork");
  NotingFork receiver(b, "fork");
  for (int i = 0; i < 1000; ++i) sender->multicast(std::to_string(i));
  a.channel.reset();
  CHECK(receiver.messages.await(1000).back() == "999");
  CHECK(sender->request(b.id(), "?", patience).status == Status::closed);
}

TEST_CASE("with SEQUENCER, a fork's multicasts have one order") {
  Peers peers(":SEQUENCER:FORK");
  Peer& a = peers.join();
  Peer& b = peers.join();
  NotingFork one(a, "ordered");
  NotingFork other(b, "ordered");
  const auto send = [](NotingFork* from, const std::string& mark) {
    for (int i = 0; i < 500; ++i) (*from)->multicast(mark + std::to_string(i));
  };
  std::thread second(send, &other, "b");
  send(&one, "a");
  second.join();
  CHECK(one.messages.await(1000) == other.messages.await(1000));
}

TEST_CASE("a fork hears of its channel's failure, and the channel of the fork's exceptions") {
  Gate gate;
  Journal<std::string> reports;
  Peers peers(":FORK(max_credits=100K)");
  Peer& a = peers.join({.on_error = [&](const ErrorReport& error) { reports.add(error.text); }});
  Fork throwing(*a.channel, {"throwing", [](const View& /*view*/) { throw Error("no views"); }});
  CHECK(reports.await(1).front() == "the callback on_view of the fork throwing threw: no views");

  register_layer({.name = "FAILS_ON_SIGNAL", .create = [](Environment& environment, auto&) {
                    struct Failing : Protocol {
                      using Protocol::Protocol;
                      void notify_down(Event&& event) override {
                        if (signal_if<int>(event) != nullptr) throw Error("told to fail");
                        env().pass_down(std::move(event));
                      }
                    };
                    return std::make_unique<Failing>(environment);
                  }});
  Peers failing(":FORK:FAILS_ON_SIGNAL");
  Peer& b = failing.join();
  NotingFork fork(b, "fork", &gate);
  gate.open();
  auto waiting = std::async([&] { return fork->request(b.id(), "?", Duration::max()); });
  fork.messages.await(1);
  b->signal(1);
  CHECK(waiting.get().status == Status::closed);
  b->close();
  const ErrorReport error = fork.errors.await(1).front();
  CHECK(error.fatal);
  CHECK(mentions(error.text, "told to fail"));
}

TEST_CASE("a fork may be destroyed by its own callback") {
  Peers peers(":FORK");
  Peer& a = peers.join();
  Gate sent;
  std::promise<void> gone;
  std::optional<Fork> fork;
  fork.emplace(*a.channel, ForkOptions{"fork", {}, [&](const Message& /*message*/) {
                                         sent.pass();
                                         fork.reset();
                                         gone.set_value();
                                       }});
  fork->multicast("go");
  sent.open();
  gone.get_future().wait();
  CHECK_NOTHROW(Fork(*a.channel, {"fork"}));
}

TEST_CASE("a fork that cannot work is refused") {
  Channel plain({.stack = loopback_stack(true), .cluster = "plain"});
  CHECK_THROWS_WITH_AS(Fork(plain, {"x"}), doctest::Contains("needs FORK"), ConfigError);
  Channel channel({.stack = loopback_stack(true, ":FORK"), .cluster = "limits"});
  CHECK_THROWS_AS(Fork(channel, {""}), ConfigError);
  CHECK_THROWS_AS(Fork(channel, {std::string(256, 'n')}), ConfigError);
  CHECK_THROWS_AS(Fork(channel, {.name = "x", .delivery = Delivery::loop}), ConfigError);
  std::list<Fork> forks;
  for (int i = 0; i < 256; ++i) {
    forks.emplace_back(channel,
                       ForkOptions{.name = std::to_string(i), .delivery = Delivery::polled});
  }
  CHECK_THROWS_WITH_AS(Fork(channel, {"0"}), doctest::Contains("open already"), Error);
  CHECK_THROWS_WITH_AS(Fork(channel, {"more"}), doctest::Contains("limit of 256"), Error);
  CHECK(forks.front().multicast("before connect") == Status::not_member);
  channel.connect();
  CHECK(forks.front().poll(patience) == Status::ok);
  CHECK(forks.front().request_group("own answer").status == Status::would_deadlock);
}

TEST_CASE("the C interface opens forks, and refuses options that a fork cannot obey") {
  covey_fork* fork = nullptr;
  covey_options* options = covey_options_new(static_cast<void*>(&fork));
  covey_set_stack(options, loopback_stack(true, ":FORK").c_str());
  covey_channel* channel = nullptr;
  REQUIRE(covey_open("c forks", options, &channel) == COVEY_OK);
  REQUIRE(covey_connect(channel, -1) == COVEY_OK);
  CHECK(covey_fork_open(channel, "echo", options, &fork) == COVEY_INVALID);
  CHECK(mentions(covey_last_error(), "only the main channel has a stack"));
  covey_options_free(options);

  options = covey_options_new(static_cast<void*>(&fork));
  covey_on_message(options, [](void* user, const covey_message* got) {
    covey_fork_reply(*static_cast<covey_fork**>(user), got, covey_message_data(got),
                     covey_message_size(got));
  });
  REQUIRE(covey_fork_open(channel, "echo", options, &fork) == COVEY_OK);
  covey_options_free(options);
  std::string answer;
  const auto keep = [](void* text, uint64_t /*from*/, const void* data, size_t size) {
    static_cast<std::string*>(text)->assign(static_cast<const char*>(data), size);
  };
  CHECK(covey_fork_request(fork, COVEY_EVERYONE, "hi", 2, 0, -1, keep, &answer) == COVEY_OK);
  CHECK(answer == "hi");
  CHECK(covey_fork_descriptor(fork) == -1);
  CHECK(covey_fork_poll(fork, 0) == COVEY_INVALID);
  covey_free(channel);
  CHECK(covey_fork_send(fork, COVEY_EVERYONE, "x", 1, 0, -1) == COVEY_CLOSED);
  covey_fork_free(fork);
}

}  // namespace
}  // namespace covey::test
