#include "voters.h"

namespace covey::sim {

TEST_CASE("a killed leader is replaced within half a second, with or without FD_SOCK") {
  for (const auto& [layers, limit] : {std::pair(":FD_SOCK", 100ms), std::pair("", 500ms)}) {
    Voters group("", layers);
    group.form();
    RaftProcess& survivor = group.follower();
    CHECK(group.add(survivor).number() == 1);
    group.leader()->kill();
    const TimePoint killed = group.timeline().now();
    CHECK(group.add(survivor).number() == 2);
    CHECK(group.timeline().now() - killed < limit);
  }
}

TEST_CASE("a voter that was cut off does not depose the leader when it returns") {
  Voters group;
  group.form();
  const raft::Term term = group.leader()->node()->term();
  group.isolate(group.follower().machine());
  group.run_for(10s);
  group.network().heal();
  group.run_for(5s);
  CHECK(group.in_step());
  CHECK(group.leader()->node()->term() == term);
}

TEST_CASE("the minority of a partition answers nothing, and says why") {
  Voters group;
  group.form();
  RaftProcess& old = *group.leader();
  RaftProcess& other = group.follower();
  CHECK(group.add(old).number() == 1);
  group.isolate(old.machine());
  CHECK(group.add(old, 100ms).failure() == Outcome::UNCERTAIN);
  CHECK(group.add(other).number() == 2);
  const Outcome read = group.perform(old, make_operation(Operation::COUNT, "counter"));
  CHECK(read.failure() == Outcome::UNAVAILABLE);
  CHECK(says(read.reason(), "a majority of the voters is needed"));
  CHECK(group.add(old, 1s).failure() == Outcome::UNAVAILABLE);
  group.network().heal();
  CHECK(group.add(old).number() == 3);
}

TEST_CASE("disks that are slower than the election timeout still elect a leader") {
  Voters group;
  for (Machine machine = 0; machine < 3; ++machine)
    group.start(machine, 3).host().set_longest_job(3s);
  CHECK(group.add(group[0], 120s).number() == 1);
}

TEST_CASE("consensus goes on while the applications take no messages") {
  Voters group;
  group.form();
  for (RaftProcess* process : group.running()) process->send(Pause{});
  RaftProcess& client = group.follower();
  for (int i = 0; i < 3; ++i)
    CHECK(group.put(client, "key", std::string(1'000'000, 'v')).failure() == Outcome::NONE);
}

TEST_CASE("a holder that is cut off loses its lock a tenth of the lease before the next gets it") {
  Voters group;
  group.form();
  const Wish first(group.start(3, 3), 2s);
  group.await("lock", 5s, [&] { return first.held(); });
  const Wish second(group.follower(), 2s);
  group.run_for(10s);
  CHECK(first.held());
  CHECK(second.reports.empty());

  group.isolate(3);
  group.await("loss", 2s, [&] { return !first.held(); });
  CHECK(group.await("next holder", 1s, [&] { return second.held(); }) >= 199ms);
  CHECK(second.reports.front().token > first.reports.front().token);
  group.network().heal();
  group.run_for(5s);
  CHECK_FALSE(first.held());
}

TEST_CASE("a lock outlives a change of leader, and a restart of all the voters") {
  Voters group;
  group.form();
  const Wish wish(group.start(3, 3), 6s);
  group.await("lock", 5s, [&] { return wish.held(); });
  const Machine leader = group.leader()->machine();
  group[leader].kill();
  group.run_for(7s);
  for (Machine machine = 0; machine < 3; ++machine) group[machine].kill();
  group.form();
  group.run_for(7s);
  CHECK(wish.held());
  CHECK(wish.reports.back().token == wish.reports.front().token);
}

TEST_CASE("a member that leaves hands its lock on at once") {
  Voters group;
  group.form();
  const Wish first(*group.leader(), 60s);
  group.await("lock", 5s, [&] { return first.held(); });
  const Wish second(group.follower(), 60s);
  group.run_for(100ms);
  group.leader()->leave();
  group.await("next holder", 500ms, [&] { return second.held(); });
}

}  // namespace covey::sim
