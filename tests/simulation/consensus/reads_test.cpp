#include "consensus/waiting_reads.h"
#include "voters.h"

namespace covey::sim {
namespace {

raft::Read read_of(std::uint64_t client, std::uint64_t id, const std::string& name = {}) {
  raft::Read read{MemberId{client}, {}, 1, TimePoint::max()};
  read.request.set_id(id);
  *read.request.mutable_operation() = make_operation(Operation::CHANGES, name);
  return read;
}

std::vector<std::uint64_t> take_ids(raft::WaitingReads& reads, std::uint64_t full_client = 0) {
  std::vector<std::uint64_t> ids;
  for (const auto& read : reads.take(9, [&](MemberId to) { return to != MemberId{full_client}; })) {
    ids.push_back(read.request.id());
  }
  return ids;
}

TEST_CASE("clients take turns at reads, one with a full link waits, and repeats are dropped") {
  raft::WaitingReads reads;
  for (const std::uint64_t id : {11, 12, 11, 21, 22, 31}) reads.add(read_of(id / 10, id));
  CHECK(take_ids(reads).empty());
  reads.confirm(1, 1, 1);
  CHECK(take_ids(reads, 2) == std::vector<std::uint64_t>{11, 31, 12});
  CHECK(take_ids(reads) == std::vector<std::uint64_t>{21, 22});
}

TEST_CASE("a write wakes just the watches whose prefixes its key has") {
  raft::WaitingReads reads;
  std::uint64_t id = 0;
  for (const char* prefix : {"", "a", "a/", "a/", "a/a", "a/b", "a/b/c", "a/c", "b"}) {
    reads.put_to_sleep(read_of(1, id++, prefix));
  }
  reads.wake_for_key("a/b", 7);
  CHECK(take_ids(reads) == std::vector<std::uint64_t>{5, 3, 2, 1, 0});
  CHECK(reads.sleeping() == 4);
}

TEST_CASE("large listings over a slow link are each sent about once, and depose no leader") {
  Voters cluster;
  cluster.form();
  RaftProcess& client = cluster.start(3, 3);
  REQUIRE(cluster.put(client, "big", std::string(2'500'000, 'x')).failure() == Outcome::NONE);
  const raft::Term term = cluster.leader()->node()->term();
  cluster.network().conditions(cluster.leader()->machine()).bytes_per_second = 10'000'000;
  int answered = 0;
  client.call([&](raft::Claims& claims) {
    for (int i = 0; i < 10; ++i) {
      claims.client().submit(make_operation(Operation::CHANGES), TimePoint::max(),
                             [&](Outcome&& outcome) { answered += outcome.changes_size(); });
    }
  });
  cluster.await("the listings", 30s, [&] { return answered == 10; });
  CHECK(cluster.perform(client, make_operation(Operation::GET, "small"), 2s).failure() ==
        Outcome::NONE);
  CHECK(cluster.leader()->node()->term() == term);
}

}  // namespace
}  // namespace covey::sim
