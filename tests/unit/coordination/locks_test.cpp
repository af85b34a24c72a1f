#include "members.h"

namespace covey::test {

using Kind = CoordinationError::Kind;

TEST_CASE("threads of several members take turns at a lock, with rising tokens") {
  const LogFolder logs;
  Peers peers(logs.layer("m1,m2,m3"));
  std::vector<Coordination> groups;
  groups.reserve(4);
  for (int i = 0; i < 4; ++i) groups.emplace_back(*peers.join().channel, patience);
  Journal<std::uint64_t> tokens;
  std::vector<std::future<void>> threads;
  threads.reserve(8);
  for (std::size_t i = 0; i < 8; ++i) {
    threads.push_back(std::async(std::launch::async, [&, group = groups[i % 4]] {
      for (int turn = 0; turn < 5; ++turn) {
        const Lock lock = group.lock("printer", {.lease = 1h});
        tokens.add(lock.token());
        group.put("count", std::to_string(std::stoi(group.get("count").value_or("0")) + 1));
      }
    }));
  }
  for (auto& thread : threads) thread.get();
  const auto seen = tokens.now();
  CHECK(groups[0].get("count") == "40");
  CHECK(std::ranges::adjacent_find(seen, std::greater_equal()) == seen.end());
}

TEST_CASE("a stopped wait for a lock gives up its place, and a stop leaves a held lock alone") {
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  const Coordination group(*peers.join().channel, patience);
  std::stop_source stop;
  const LockOptions options{.lease = 1h, .stop = stop.get_token()};
  Lock lock = group.lock("printer", options);
  auto waiter = std::async(std::launch::async, [&] {
    return kind_thrown_by([&] { std::ignore = group.lock("printer", options); });
  });
  CHECK_FALSE(group.try_lock("printer", 1ms));
  stop.request_stop();
  CHECK(waiter.get() == Kind::unavailable);
  CHECK(lock.held());
  lock.unlock();
  CHECK(group.try_lock("printer"));
}

TEST_CASE("try_lock gives nothing while another holds the lock, and holder names that one") {
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  const Coordination first(*peers.join().channel, patience);
  Peer& other = peers.join();
  const Coordination second(*other.channel, patience);
  CHECK_FALSE(first.holder("printer"));
  Lock lock = second.lock("printer", {.lease = 1h, .value = "job 7"});
  CHECK_FALSE(first.try_lock("printer"));
  CHECK_FALSE(second.try_lock("printer", 1ms));
  const Holder holder = first.holder("printer").value();
  CHECK(std::tie(holder.member, holder.name, holder.value) ==
        std::tuple(other.id(), "m2", "job 7"));
  CHECK(holder.token == lock.token());
  CHECK(lock.valid_until() > Clock::now() + 30min);
  CHECK_FALSE(lock.await_loss(1ms));

  SUBCASE("unlock") {
    lock.unlock();
  }
  SUBCASE("another lock is moved into its place") {
    Lock moved = std::move(lock);
    lock = second.lock("scanner");
    moved = std::move(lock);
    lock = std::move(moved);
    lock.unlock();
  }
  SUBCASE("its channel is destroyed") {
    other.channel.reset();
  }
  CHECK_FALSE(lock.held());
  CHECK(first.try_lock("printer", patience));
}

TEST_CASE("a holder hears of its loss while its other callbacks are blocked") {
  const LogFolder logs;
  Gate gate;
  Peers peers(logs.layer("m1"));
  Peer& voter = peers.join();
  Peer& holder = peers.join({}, [&](Peer& /*peer*/, const Message& /*message*/) { gate.pass(); });
  holder->send(holder.id(), "block");
  REQUIRE(eventually([&] { return gate.reached.load(); }));
  std::atomic<bool> lost = false;
  const Lock lock =
      Coordination(*holder.channel, patience).lock("printer", {.lease = 2s, .on_lost = [&] {
                                                                 lost = true;
                                                               }});
  voter.channel.reset();
  CHECK(lock.await_loss(patience));
  CHECK(eventually([&] { return lost.load(); }));
  CHECK(lock.valid_until() == TimePoint{});
  gate.open();
}

TEST_CASE("a callback that waits delays no loss but its own, and that one is reported") {
  const LogFolder logs;
  Gate gate;
  Journal<std::string> events;
  Peers peers(logs.layer("m1"));
  Peer& voter = peers.join();
  Peer& holder = peers.join();
  const Coordination group(*holder.channel, 2 * patience);
  const auto note = [&](const char* event) { return [&events, event] { events.add(event); }; };
  const auto write_for_ever = [&](std::uint64_t /*token*/) {
    while (!kind_thrown_by([&] { group.add("writes"); })) {
    }
  };
  const Election stuck = group.campaign(
      "stuck", {3s, "", [&](std::uint64_t /*token*/) { gate.pass(); }, note("stuck")});
  const Election writing = group.campaign("writing", {3s, "", write_for_ever, note("in time")});
  const Lock lock = group.lock("printer", {3s, "", note("in time")});
  REQUIRE(eventually([&] { return gate.reached && group.count("writes") > 0; }));
  voter.channel.reset();
  CHECK(events.await(2) == Texts{"in time", "in time"});
  CHECK(mentions(holder.errors.await(1).front(), "on_deposed waits for on_elected"));
  gate.open();
  CHECK(events.await(3).back() == "stuck");
}

TEST_CASE("on_lost may destroy its lock and its channel") {
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  Peer& voter = peers.join();
  Peer& holder = peers.join();
  std::optional<Lock> lock;
  std::promise<void> assigned;
  std::atomic<bool> done = false;
  lock = Coordination(*holder.channel, patience).lock("printer", {.lease = 1s, .on_lost = [&] {
                                                                    assigned.get_future().wait();
                                                                    lock.reset();
                                                                    holder.channel.reset();
                                                                    done = true;
                                                                  }});
  assigned.set_value();
  voter.channel.reset();
  CHECK(eventually([&] { return done.load(); }));
}

TEST_CASE("closing the channel wakes those who wait, and later calls are refused") {
  const LogFolder logs;
  Peers peers(logs.layer("m1,m9"));
  Peer& peer = peers.join();
  const Coordination group(*peer.channel, patience);
  CHECK(kind_thrown_by([&] { Coordination(*peer.channel, 1ms).add("n"); }) == Kind::unavailable);
  CHECK(kind_thrown_by([&] { std::ignore = Coordination(*peer.channel, 1ms).try_lock("x"); }) ==
        Kind::unavailable);
  auto locking =
      std::async(std::launch::async, kind_thrown_by, [&] { std::ignore = group.lock("printer"); });
  auto adding = std::async(std::launch::async, kind_thrown_by, [&] { group.add("n"); });
  peer->close();
  CHECK(locking.get() == Kind::closed);
  CHECK(adding.get() == Kind::closed);
  peer.channel.reset();
  CHECK(kind_thrown_by([&] { group.get("key"); }) == Kind::closed);
}

TEST_CASE("an election passes on when its leader resigns, and a deposed leader stands again") {
  const LogFolder logs;
  Peers peers(logs.layer("m1"));
  Peer& voter = peers.join();
  Journal<std::string> events;
  const auto campaign = [&](const std::string& name) {
    return Coordination(*peers.join().channel, patience)
        .campaign("manager",
                  {.lease = 3s,
                   .on_elected = [&events,
                                  name](std::uint64_t /*token*/) { events.add(name + " leads"); },
                   .on_deposed = [&events, name] { events.add(name + " is deposed"); }});
  };
  Election first = campaign("first");
  events.await(1);
  const Election second = campaign("second");
  const std::uint64_t token = first.token();
  CHECK_FALSE(second.leading());
  first.resign();
  events.await(2);
  CHECK(second.token() > token);
  voter.channel.reset();
  events.await(3);
  Channel again(
      {.stack = loopback_stack(false, logs.layer("m1")), .cluster = peers.cluster(), .name = "m1"});
  again.connect(patience);
  CHECK(events.await(4) ==
        Texts{"first leads", "second leads", "second is deposed", "second leads"});
}

}  // namespace covey::test
