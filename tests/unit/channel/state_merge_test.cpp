#include "peers.h"

namespace covey::test {
namespace {

/// A member whose state is one text. It finds others only when it is introduced to them.
struct Holder {
  explicit Holder(std::string initial, ChannelOptions options = {}) : text(std::move(initial)) {
    options.stack =
        "TCP(bind_addr=127.0.0.1):FD_ALL(timeout=120s):GMS(join_timeout=5ms):STATE_TRANSFER";
    options.cluster = "holders";
    options.get_state = [this] {
      return [rest = text]() mutable { return std::exchange(rest, {}); };
    };
    options.on_state = [this](const StatePiece& piece) {
      if (piece.first) text.clear();
      text += piece.data;
      if (piece.last) events.add("took " + text);
    };
    options.on_state_lost = [this] { events.add("lost " + text); };
    options.summarize_state = [this] { return text; };
    channel.emplace(std::move(options)).connect(patience);
    REQUIRE(channel->await_state(patience) == Status::ok);
  }

  void meet(Holder& other) { channel->introduce(other.channel->self().endpoint); }

  std::string text;
  Journal<std::string> events;
  std::optional<Channel> channel;
};

TEST_CASE("a state that was loaded wins over an older and busier one that is empty") {
  Holder empty("");
  Holder loaded("from disk");
  empty.channel->multicast("hello");
  empty.meet(loaded);
  CHECK(empty.events.await(2) == Texts{"lost ", "took from disk"});
  CHECK(loaded.events.size() == 0);
}

TEST_CASE("the application chooses from the summaries, and the loser can read its state first") {
  Journal<Texts> offered;
  const auto choose_shortest = [&](const std::vector<StateCandidate>& candidates) {
    Texts summaries;
    for (const StateCandidate& one : candidates)
      summaries.push_back(one.summary + "@" + one.members.at(0).name);
    offered.add(summaries);
    return candidates[0].summary.size() < candidates[1].summary.size() ? 0 : 1;
  };
  Holder older("long text", {.name = "A"});
  older.channel->multicast("history");
  Holder younger("short", {.name = "B", .choose_state = choose_shortest});
  older.meet(younger);
  CHECK(older.events.await(2) == Texts{"lost long text", "took short"});
  CHECK(offered.now() == std::vector<Texts>{{"long text@A", "short@B"}});
}

TEST_CASE("Covey's choice stands if the application's is no candidate") {
  Journal<std::string> errors;
  Holder full("kept", {.choose_state = [](const auto&) { return 2; },
                       .on_error = [&](const ErrorReport& error) { errors.add(error.text); }});
  Holder empty("");
  empty.meet(full);
  CHECK(empty.events.await(2)[1] == "took kept");
  CHECK(mentions(errors.await(1)[0], "choose_state"));
}

/// A state of five pieces, whose third the taker fails on so many times.
ChannelOptions five_pieces(int& failures, int& held) {
  return {.get_state = [] { return [left = 5]() mutable { return left-- > 0 ? "piece" : ""; }; },
          .on_state =
              [&](const StatePiece& piece) {
                if (piece.first) held = 0;
                if (held == 2 && failures-- > 0) throw std::runtime_error("the disk is full");
                if (!piece.last) ++held;
              }};
}

TEST_CASE("an exception from on_state starts the transfer again, and the third fails the channel") {
  for (const int planned : {2, 3}) {
    int failures = planned;
    int held = 0;
    Peers group(":STATE_TRANSFER");
    REQUIRE(group.join(five_pieces(failures, held))->await_state(patience) == Status::ok);
    ChannelOptions options = five_pieces(failures, held);
    options.delivery = Delivery::polled;
    Peer& joiner = group.join(options);
    CHECK(joiner->await_state(patience) == (planned == 2 ? Status::ok : Status::closed));
    CHECK(held == (planned == 2 ? 5 : 2));
    CHECK(static_cast<bool>(joiner->failure()) == (planned == 3));
  }
}

TEST_CASE("a joiner fails if a state that came from no multicast goes before it is handed over") {
  std::atomic<bool> asked = false;
  const auto unreadable = [&]() -> StateSource {
    asked = true;
    throw std::runtime_error("the disk is slow");
  };
  const ChannelOptions options{.get_state = unreadable, .on_state = [](const StatePiece&) {}};
  Peers group(":STATE_TRANSFER");
  Peer& holder = group.join(options);
  Peer& joiner = group.join(options);
  REQUIRE(eventually([&] { return asked.load(); }));
  holder->close();
  CHECK(joiner->await_state(patience) == Status::closed);
}

TEST_CASE("on the polling thread, a request that this member must answer fails at once") {
  Peers group;
  Peer& peer = group.join({.delivery = Delivery::polled}, answer_with_name);
  peer->poll();
  for (const Await await : {Await::first, Await::majority}) {
    CHECK(peer->request_group("?", {.await = await}).status == Status::would_deadlock);
  }
  CHECK(peer->request(peer.id(), "?", patience).status == Status::would_deadlock);
  CHECK(peer->request_group("?").status == Status::would_deadlock);
}

}  // namespace
}  // namespace covey::test
