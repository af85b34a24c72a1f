#include "peers.h"

namespace covey::test {
namespace {

/// Notes each term taken, and a zero for each loss of the lead.
ChannelOptions candidate(Journal<std::uint64_t>& terms) {
  return {.on_elected = [&terms](std::uint64_t term) { terms.add(term); },
          .on_deposed = [&terms] { terms.add(0); },
          .quorum = 2};
}

TEST_CASE("the lead needs the quorum, passes on with a higher term, and is lost below it") {
  Journal<std::uint64_t> first_terms;
  Journal<std::uint64_t> second_terms;
  Peers group;
  Peer& first = group.join(candidate(first_terms));
  CHECK(first->leadership().leader == MemberId{});
  Peer& second = group.join(candidate(second_terms));
  Peer& third = group.join();
  const std::uint64_t term = first_terms.await(1)[0];
  CHECK(first->leadership().term == term);
  CHECK(second->leadership().leader == first.id());
  CHECK_FALSE(second->leadership().leading);

  first->close();
  CHECK_FALSE(first->leadership().leading);
  CHECK(second_terms.await(1)[0] > term);
  third->close();
  CHECK(second_terms.await(2)[1] == 0);
  CHECK(first_terms.size() == 1);
}

/// A state that is the list of all multicasts so far.
struct History {
  ChannelOptions options() {
    return {.get_state =
                [this] {
                  if (failures-- > 0) throw Error("not now");
                  return [all = entries->now(), next = std::size_t{0}]() mutable {
                    return next < all.size() ? all[next++] : std::string();
                  };
                },
            .on_state =
                [this](const StatePiece& piece) {
                  if (piece.first) entries.emplace();
                  if (!piece.last) entries->add(std::string(piece.data));
                }};
  }
  Handler handler() {
    return [this](Peer&, const Message& message) { entries->add(std::string(message.data)); };
  }

  std::optional<Journal<std::string>> entries{std::in_place};
  int failures = 0;
};

TEST_CASE("a joiner gets the state and then exactly the messages after it") {
  for (const char* layers : {":STATE_TRANSFER", ":SEQUENCER:pbcast.STREAMING_STATE_TRANSFER"}) {
    History old;
    History young;
    Peers group(layers);
    Peer& provider = group.join(old.options(), old.handler());
    REQUIRE(provider->await_state(patience) == Status::ok);
    std::size_t sent = 0;
    const auto send = [&](std::size_t size) {
      provider->multicast(std::to_string(sent++) + std::string(size, '.'));
    };
    while (sent < 60) send(100'000);
    {
      const std::jthread writer([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(50us)) send(0);
      });
      REQUIRE(group.join(young.options(), young.handler())->await_state(patience) == Status::ok);
    }
    CHECK((young.entries->await(sent) == old.entries->await(sent)));
  }
}

TEST_CASE("a group request does not wait for a joiner whose state contains it") {
  for (const char* layers : {":STATE_TRANSFER", ":SEQUENCER:STATE_TRANSFER"}) {
    Gate gate;
    Journal<Replies> outcomes;
    History young;
    Peers group(layers);
    // The first transfer fails once the request is out, so the second one's state contains it.
    const auto get_state = [&] {
      const bool first = !gate.reached;
      gate.pass();
      if (first) throw Error("not now");
      return StateSource();
    };
    Peer& provider = group.join({.get_state = get_state, .on_state = [](const StatePiece&) {}},
                                answer_with_name);
    REQUIRE(provider->await_state(patience) == Status::ok);
    Peer& joiner = group.join(young.options(), answer_with_name);
    REQUIRE(eventually([&] { return gate.reached.load(); }));
    provider->request_group("?", {.timeout = patience / 2},
                            [&](Replies outcome) { outcomes.add(std::move(outcome)); });
    gate.open();
    const Replies outcome = outcomes.await(1)[0];
    CHECK(outcome.status == Status::ok);
    CHECK(outcome.replies.size() == 1);
    CHECK(outcome.silent == std::vector{joiner.id()});
    CHECK(joiner.messages.size() == 0);
  }
}

TEST_CASE("a state that could not be given is asked for again") {
  History old{.failures = 1};
  History young;
  old.entries->add("kept");
  Peers group(":STATE_TRANSFER");
  Peer& provider = group.join(old.options());
  REQUIRE(provider->await_state(patience) == Status::ok);
  CHECK(group.join(young.options())->await_state(patience) == Status::ok);
  CHECK(young.entries->now() == Texts{"kept"});
  CHECK(mentions(provider.errors.await(1)[0], "get_state threw: not now"));
}

}  // namespace
}  // namespace covey::test
