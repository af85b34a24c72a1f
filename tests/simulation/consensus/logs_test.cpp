#include "consensus/repair.h"
#include "voters.h"

namespace covey::sim {

TEST_CASE("the first start waits for every voter, and names the missing one") {
  Voters group;
  group.start(0, 3);
  group.start(1, 3);
  const Outcome early = group.add(group[0], 3s);
  CHECK(early.failure() == Outcome::UNAVAILABLE);
  CHECK(says(early.reason(), "it waits for m2"));
  group.start(2, 3);
  CHECK(group.add(group[0]).number() == 1);
}

TEST_CASE("voters whose members differ do not start") {
  Voters group;
  group.start(0, 2);
  group.start(1, 3);
  group.start(2, 3);
  CHECK(says(group.add(group[1], 3s).reason(), "the same members everywhere"));
  CHECK(group.leader() == nullptr);
}

TEST_CASE("a lost log does not vote, even if the voter that lacks a write would then win") {
  Voters group;
  group.form();
  const Machine keeper = group.leader()->machine();
  const Machine loser = group.follower(1).machine();
  const Machine behind = group.follower(2).machine();
  group[behind].kill();
  CHECK(group.add(group[keeper]).number() == 1);
  group[keeper].kill();
  group[loser].kill();
  group.wipe(loser);
  group.start(loser, 3);
  group.start(behind, 3);
  CHECK(group.add(group[behind], 5s).failure() == Outcome::UNAVAILABLE);
  CHECK(group[loser].warnings("is not the one with which") == 1);

  group.start(keeper, 3);
  CHECK(group.add(group[behind]).number() == 2);
  group.await("new vote", 5s, [&] { return group.is_voter(loser); });
  group.settle();
  group[keeper].kill();
  CHECK(group.add(group[loser]).number() == 3);
}

TEST_CASE("a log that is cut short after a loss of power is not taken for a torn one") {
  Voters cluster;
  cluster.form();
  cluster.add(cluster[0]);
  cluster.run_for(200ms);
  cluster[2].kill();
  SimulatedDisk& disk = cluster.disk(2);
  disk = disk.synced();
  disk.write("log", disk.read("log").value().size() - 1, "\xFF");
  CHECK(says(cluster.refusal(2), "is damaged"));
}

TEST_CASE("the first start goes on although a voter has lost the write with which it began") {
  for (Duration lag{}; lag < 100ms; lag += 7ms) {
    for (const Machine failing : {0, 1}) {
      Voters group;
      group.start(0, 2).host().set_longest_job(100ms);
      group.run_for(lag);
      group.start(1, 2).host().set_longest_job(100ms);
      group.disk(failing).fail_after(0);
      for (const Machine machine : {0, 1}) group.network().conditions(machine).loss = 0.3;
      group.await("the failure", 60s, [&] { return !group[failing].running(); });
      group.network().heal();
      group.disk(failing).repair();
      group.start(failing, 2);
      CHECK(group.add(group[0]).number() == 1);
    }
  }
}

TEST_CASE("two lost logs of three found nothing anew, and recovery keeps tokens rising") {
  Voters group;
  group.form();
  group.add(group[0]);
  const Wish before(group[1], 1s);
  group.await("lock", 5s, [&] { return before.held(); });
  group.settle();
  for (Machine machine = 0; machine < 3; ++machine) group[machine].kill();
  for (const Machine machine : {1, 2}) {
    group.wipe(machine);
    group.start(machine, 3);
  }
  CHECK(group.add(group[1], 5s).failure() == Outcome::UNAVAILABLE);

  CHECK(says(raft::recover_from(group.network().disk(0), 12345), "the voters are m0, m1, m2"));
  group.invariants().begin_new_history();
  group.start(0, 3);
  CHECK(group.add(group[1]).number() == 2);
  const Wish after(group[2], 1s);
  group.await("lock", 5s, [&] { return after.held(); });
  CHECK(after.reports.front().token > before.reports.front().token + 1'000'000'000);
  group.await("three voters", 5s, [&] { return group.is_voter(1) && group.is_voter(2); });
}

TEST_CASE("any damage to a log is refused, or loses nothing") {
  Voters group("max_log_size=300");
  group.form();
  for (int i = 0; i < 12; ++i) group.add(group[0]);
  group.settle();
  const raft::Index last = group[2].storage()->log().last();
  group[2].kill();
  const SimulatedDisk whole = group.disk(2);
  for (int trial = 0; trial < 200; ++trial) {
    (group.disk(2) = whole).damage();
    if (says(group.refusal(2), "is damaged")) continue;
    CHECK(group[2].storage()->log().last() == last);
    group[2].kill();
  }
}

TEST_CASE("a copy of a log is refused until it is accepted") {
  Voters group;
  group.form();
  group[2].kill();
  group.disk(2) = group.disk(2).copied();
  CHECK(says(group.refusal(2), "is a copy"));
  raft::accept_copy(group.network().disk(2));
  CHECK(group.refusal(2) == "");
  group.settle();
  CHECK(group.is_voter(2));
}

TEST_CASE("a disk that has gone back in time is found out, and refused from then on") {
  Voters group;
  group.form();
  const Machine machine = group.follower().machine();
  const SimulatedDisk earlier = group.disk(machine);
  group.add(*group.leader());
  group.settle();
  group[machine].kill();
  group.invariants().excuse(
      group.leader()->storage()->log().voters().list(static_cast<int>(machine)).log());
  group.disk(machine) = earlier;
  const RaftProcess& restored = group.start(machine, 3);
  group.await("failure", 5s, [&] { return !restored.running(); });
  CHECK(says(restored.failure(), "lacks entries that it once had"));
  CHECK(says(group.refusal(machine), "older than it once was"));
}

TEST_CASE("two running members with one log are not both left to vote") {
  Voters group;
  group.form();
  group.disk(5) = group.disk(1);
  const RaftProcess& twin = group.start(5, 3, "m1");
  group.await("failure", 5s, [&] { return !twin.running() || !group[1].running(); });
  CHECK(says(twin.failure() + group[1].failure(), "has a copy of the log"));
}

TEST_CASE("a second member with a running voter's name gets no vote") {
  Voters group;
  group.form();
  RaftProcess& twin = group.start(5, 3, "m1");
  CHECK(group.add(twin).number() == 1);
  group.run_for(3s);
  CHECK(group.is_voter(1));
  CHECK_FALSE(group.is_voter(5));
  CHECK(twin.warnings("another member has it") == 1);
}

TEST_CASE("a failed write stops the voter, and the others go on") {
  Voters group;
  group.form();
  RaftProcess& leader = *group.leader();
  RaftProcess& other = group.follower();
  group.disk(leader.machine()).fail_after(0);
  CHECK(group.add(other).number() == 1);
  group.await("failure", 1s, [&] { return !leader.running(); });
  CHECK(says(leader.failure(), "the disk has failed"));
  CHECK(group.add(other).number() == 2);
}

TEST_CASE("a voter that is far behind gets a large snapshot through a lossy network") {
  Voters group("max_log_size=200K");
  group.form();
  const Machine behind = group.follower().machine();
  RaftProcess& client = *group.leader();
  group[behind].kill();
  for (int i = 0; i < 16; ++i) group.put(client, std::to_string(i % 6), std::string(100'000, 'v'));
  CHECK(client.counter("RAFT.snapshots") >= 2);
  group.network().conditions(behind).loss = 0.2;
  group.start(behind, 3);
  group.settle();
  CHECK(group[behind].counter("RAFT.snapshots_received") == 1);
}

}  // namespace covey::sim
