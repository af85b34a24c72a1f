#include "peers.h"

namespace covey::test {
namespace {

Texts answers(const Replies& outcome) {
  Texts texts;
  texts.reserve(outcome.replies.size());
  for (const Reply& reply : outcome.replies) texts.push_back(reply.data);
  std::ranges::sort(texts);
  return texts;
}

TEST_CASE("a request gets its reply, also from another thread and later") {
  Journal<ReplyTo> asked;
  Peers group;
  Peer& caller = group.join({}, answer_with_name);
  Peer& callee =
      group.join({}, [&](Peer&, const Message& message) { asked.add(message.reply_to); });
  CHECK(caller->request(caller.id(), "who?", patience).data == "m1");

  Journal<Reply> replies;
  REQUIRE(caller->request(callee.id(), "?", patience,
                          [&](Reply reply) { replies.add(std::move(reply)); }) == Status::ok);
  callee->reply(asked.await(1)[0], "later");
  const Reply reply = replies.await(1)[0];
  CHECK(reply.data == "later");
  CHECK(reply.from == callee.id());
  caller->close();
}

TEST_CASE("a request without an answer ends at its deadline") {
  Journal<Status> outcomes;
  Peers group;
  Peer& caller = group.join();
  Peer& mute = group.join();
  CHECK(caller->request(mute.id(), "?", 10ms).status == Status::timed_out);
  caller->request(mute.id(), "?", 10 * patience, {});
  caller->request(mute.id(), "?", 10ms, [&](const Reply& reply) { outcomes.add(reply.status); });
  CHECK(outcomes.await(1)[0] == Status::timed_out);
  CHECK(caller->request(MemberId{1}, "?", patience).status == Status::not_member);
}

TEST_CASE("a group request waits for the first, a majority or all") {
  Peers group;
  Peer& caller = group.join({}, answer_with_name);
  group.join({}, answer_with_name);
  CHECK(answers(caller->request_group("?")) == Texts{"m1", "m2"});
  CHECK(answers(caller->request_group("?", {.no_loopback = true})) == Texts{"m2"});

  Peer& mute = group.join();
  CHECK(caller->request_group("?", {.await = Await::first}).replies.size() == 1);
  const Replies majority = caller->request_group("?", {.await = Await::majority});
  CHECK(majority.status == Status::ok);
  CHECK(answers(majority) == Texts{"m1", "m2"});
  CHECK(majority.silent == std::vector{mute.id()});
  CHECK(caller->request_group("?", {.timeout = 20ms}).status == Status::timed_out);
}

TEST_CASE("a member that goes ends the wait for it") {
  Peers group;
  Peer& caller = group.join({}, answer_with_name);
  Peer& quitter = group.join({}, [](Peer& peer, const Message&) { peer->close(); });

  SUBCASE("of a request to it") {
    CHECK(caller->request(quitter.id(), "?", patience).status == Status::not_member);
  }
  SUBCASE("of a request to all") {
    const Replies outcome = caller->request_group("?", {.timeout = patience});
    CHECK(outcome.status == Status::ok);
    CHECK(answers(outcome) == Texts{"m1"});
    CHECK(outcome.departed == std::vector{quitter.id()});
  }
  SUBCASE("of a majority that can no longer be had") {
    CHECK(caller->request_group("?", {Await::majority, patience}).status == Status::not_member);
  }
}

TEST_CASE("a reply reaches a waiting caller while its callback is blocked") {
  Gate gate;
  Peers group;
  Peer& caller = group.join({}, [&](Peer&, const Message&) { gate.pass(); });
  Peer& callee = group.join({}, answer_with_name);
  callee->send(caller.id(), "block");
  REQUIRE(eventually([&] { return gate.reached.load(); }));
  CHECK(caller->request(callee.id(), "?", patience).data == "m2");
  gate.open();
}

TEST_CASE("close wakes a waiting request") {
  Peers group;
  Peer& caller = group.join();
  Peer& mute = group.join();
  auto waiting = std::async(std::launch::async,
                            [&] { return caller->request(mute.id(), "?", Duration::max()); });
  mute.messages.await(1);
  caller->close();
  CHECK(waiting.get().status == Status::closed);
}

}  // namespace
}  // namespace covey::test
