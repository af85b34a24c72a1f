#include "fixture.h"

namespace covey::store {

using namespace std::chrono_literals;

TEST_CASE("a lease changes hands only if it has not been renewed") {
  TestStore store(each_store());
  const Lease first = store.acquire("node/a", "one");
  CHECK(first.holder == "one");
  CHECK(store.acquire("node/a", "one") == first);
  CHECK(store.acquire("node/a", "two") == first);

  CHECK(store.renew(first.fence()));
  CHECK(store.acquire("node/a", "two", first).holder == "one");
  CHECK(!store.revoke(first));

  const Lease second = store.acquire("node/a", "two", store.leases().at(0));
  CHECK(second.holder == "two");
  CHECK(second.token > first.token);
  CHECK(!store.renew(first.fence()));
  store.release(first.fence());
  CHECK(store.leases("node/") == std::vector{second});
  CHECK(store.leases("agent/").empty());
  store.release(second.fence());
  CHECK(store.leases().empty());
}

TEST_CASE("a transaction under a lost lease writes nothing") {
  TestStore store(each_store());
  const Lease lease = store.acquire("node/a", "one");
  Transaction early{.vacant = "node/a", .submissions = {submission()}};
  CHECK_THROWS_AS(store.commit(early), Fenced);

  CHECK(store.revoke(lease));
  Transaction late{.fence = lease.fence(), .submissions = {submission()}};
  CHECK_THROWS_AS(store.commit(late), Fenced);
  late.fence = store.acquire("node/a", "one").fence();
  CHECK(store.list({}).empty());
  CHECK(store.commit(late).submissions.at(0).applied());
}

TEST_CASE("owners of active instances are absent while they hold no lease") {
  TestStore store(each_store());
  for (const char* owner : {"b", "a", "", "b", "B"}) store.add(Instance{.owner = owner});
  store.add(Instance{.state = State::halted, .owner = "c"});
  store.acquire(node_lease("a"), "one");
  store.acquire(node_lease("B"), "two");
  CHECK(store.absent_owners() == std::vector<std::string>{"", "b"});
}

TEST_CASE("a new identity frees every lease and keeps the work") {
  TestStore store(each_store());
  const std::string old = store.identity();
  const Lease lease = store.acquire("node/a", "one");
  const Instance row = store.add();
  const std::string renewed = store.renew_identity();
  CHECK(renewed != old);
  CHECK(store.identity() == renewed);
  CHECK(!store.renew(lease.fence()));
  CHECK(store.find(row.id) == row);
}

TEST_CASE("a lease expires after it was seen unchanged for its whole length") {
  LeaseWatch watch(1s);
  Lease busy{"node/a", "one", 1, 0, 1s};
  const Lease idle{"node/b", "two", 1, 0, 6s};
  TimePoint now{100s};
  const auto look = [&](Duration later) {
    ++busy.renewals;
    return watch.observe({busy, idle}, now += later);
  };
  for (int second = 0; second < 6; ++second) CHECK(look(1s).empty());
  CHECK(look(1s) == std::vector{idle});

  SUBCASE("the observer was paused") CHECK(look(4s).empty());
  SUBCASE("the store was away") {
    watch.reset();
    CHECK(look(1s).empty());
  }
  for (int second = 1; second < 6; ++second) CHECK(look(1s).empty());
  CHECK(look(1s) == std::vector{idle});
}

}  // namespace covey::store
