#include "members.h"

namespace covey::test {
namespace {

/// Keeps the text of all its commands, and throws at "boom".
class Appender final : public StateMachine {
 public:
  std::string name() const override { return "appender"; }
  std::string apply(std::string_view command) override {
    if (command == "boom") throw std::runtime_error("it went boom");
    return text_ += command;
  }
  std::string query(std::string_view /*question*/) const override { return text_; }
  std::string snapshot() const override { return text_; }
  void restore(std::string_view snapshot) override { text_ = snapshot; }

 private:
  std::string text_;
};

}  // namespace

TEST_CASE("the map tells an empty value from a missing key, and keeps any bytes") {
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  peers.join();
  const Coordination group(*peers.join().channel, patience);
  const std::string bytes("\0\xff\n", 3);
  CHECK(group.compare_and_swap(bytes, {}, ""));
  CHECK_FALSE(group.compare_and_swap(bytes, {}, "x"));
  CHECK(group.get(bytes) == "");
  CHECK(group.compare_and_swap(bytes, "", bytes));
  CHECK(group.list("") == std::map<std::string, std::string>{{bytes, bytes}});
  CHECK(group.compare_and_swap(bytes, bytes, {}));
  CHECK_FALSE(group.get(bytes));
  CHECK_FALSE(group.remove(bytes));
  const std::string largest(std::size_t{4} << 20, 'v');
  group.put("large", largest);
  CHECK(bool(group.get("large") == largest));
}

TEST_CASE("what is past a limit, or cannot work, is refused at once") {
  using Kind = CoordinationError::Kind;
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  std::promise<std::optional<Kind>> on_loop;
  Peer& peer =
      peers.join({.delivery = Delivery::loop}, [&](Peer& self, const Message& /*message*/) {
        on_loop.set_value(kind_thrown_by([&] { Coordination(*self.channel).add("n"); }));
      });
  const Coordination group(*peer.channel, patience);
  CHECK(kind_thrown_by([&] { group.put(std::string(4097, 'k'), ""); }) == Kind::refused);
  CHECK(kind_thrown_by([&] { group.put("k", std::string((4 << 20) + 1, 'v')); }) == Kind::refused);
  CHECK(kind_thrown_by([&] { std::ignore = group.lock("x", {.lease = 999ms}); }) == Kind::refused);
  CHECK(kind_thrown_by([&] { std::ignore = group.lock("x", {.lease = Duration::max()}); }) ==
        Kind::refused);
  CHECK(kind_thrown_by([&] { group.execute("no machine"); }) == Kind::refused);
  peer->send(peer.id(), "now");
  CHECK(on_loop.get_future().get() == Kind::refused);

  Channel plain({.stack = loopback_stack(true), .cluster = "plain"});
  CHECK_THROWS_AS(Coordination{plain}, ConfigError);
  CHECK_THROWS_AS(Channel({.stack = loopback_stack(true),
                           .cluster = "c",
                           .state_machine = std::make_shared<Appender>()}),
                  ConfigError);
  CHECK_THROWS_AS(Channel({.stack = loopback_stack(true, logs.layer("o")),
                           .cluster = "c",
                           .name = "o",
                           .observer = true}),
                  ConfigError);
  CHECK_THROWS_AS(
      Channel({.stack = loopback_stack(true, ":RAFT(members=v)"), .cluster = "c", .name = "v"}),
      ConfigError);
}

TEST_CASE("a watch gives a listing and then each change, and its callback may use the group") {
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  const Coordination writer(*peers.join().channel, patience);
  Peer& peer = peers.join();
  const Coordination reader(*peer.channel, patience);
  writer.put("a/1", "old");
  Journal<std::string> seen;
  Watch watch = reader.watch("a/", [&](const MapUpdate& update) {
    if (update.reset) seen.add("reset");
    for (const MapChange& change : update.changes) {
      reader.add("changes");
      seen.add(change.key + "=" + change.value.value_or("gone"));
    }
    if (update.reset) throw std::runtime_error("a fault of the application's");
  });
  writer.put("b/1", "other");
  writer.put("a/2", "x");
  writer.put("a/2", "y");
  writer.remove("a/1");
  CHECK(seen.await(5) == Texts{"reset", "a/1=old", "a/2=x", "a/2=y", "a/1=gone"});
  CHECK(mentions(peer.errors.await(1).front(), "a fault of the application's"));
  watch.cancel();
  writer.put("a/3", "unseen");
  CHECK(reader.count("changes") == 4);
}

TEST_CASE("a state machine is rebuilt from snapshot and log, and its exception fails the voter") {
  const LogFolder logs;
  const auto open = [&](std::shared_ptr<StateMachine> machine) {
    auto channel = std::make_unique<Channel>(
        ChannelOptions{.stack = loopback_stack(true, logs.layer("v", "max_log_size=200")),
                       .cluster = "machine",
                       .name = "v",
                       .on_error = [](const ErrorReport& /*error*/) {},
                       .state_machine = std::move(machine)});
    try {
      channel->connect(patience);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `failure` has it too
    }
    return channel;
  };
  const auto await_failure = [](const Channel& channel, const char* words) {
    REQUIRE(eventually([&] { return channel.failure() != nullptr; }));
    CHECK_THROWS_WITH(std::rethrow_exception(channel.failure()), doctest::Contains(words));
  };
  std::string expected;
  for (int round = 0; round < 2; ++round) {
    const auto channel = open(std::make_shared<Appender>());
    const Coordination group(*channel, patience);
    CHECK(group.query("") == expected);
    for (char letter = 'a'; letter <= 't'; ++letter)
      CHECK(group.execute({&letter, 1}) == (expected += letter));
    CHECK(channel->counters().at("RAFT.snapshots") > 0);
  }
  await_failure(*open(nullptr), "but this member has none");

  const auto channel = open(std::make_shared<Appender>());
  std::atomic<bool> lost = false;
  const Coordination group(*channel, patience);
  const Lock lock = group.lock("printer", {.lease = 1h, .on_lost = [&] { lost = true; }});
  CHECK(kind_thrown_by([&] { group.execute("boom"); }) == CoordinationError::Kind::closed);
  await_failure(*channel, "it went boom");
  CHECK(eventually([&] { return lost.load(); }));
}

}  // namespace covey::test
