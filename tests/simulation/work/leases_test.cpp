#include "scene.h"

namespace covey::test {

TEST_CASE_FIXTURE(Scene, "a killed node's late renewal does not lock its successor out") {
  start(1);
  kill((*this)["n1"]);
  const sim::Node& successor = add("n1");
  time.run_for(100ms);
  REQUIRE(logged("n1", "waiting for the lease") == 1);
  REQUIRE(stores.front().renew(stores.front().leases().at(0).fence()));
  CHECK(run_until([&] { return successor.joined(); }, 20s));
  CHECK(successor.scheduler.failure() == "");
}

TEST_CASE_FIXTURE(Scene, "each node is judged by the length of its own lease") {
  settings.lease = 1s;
  start(1);
  settings.lease = 2min;
  sim::Node& patient = add("patient");
  REQUIRE(run_until([&] { return patient.joined(); }));
  const InstanceId id = send("patient", 1, 1h).at(0);
  REQUIRE(run_until([&] { return row(id).state == State::running; }));
  kill(patient);
  time.run_for(110s);
  CHECK(row(id).state == State::running);
  CHECK(run_until([&] { return row(id).state == State::interrupted; }, 20s));
}

TEST_CASE_FIXTURE(Scene, "a node on a copy of the store shares no work with the original's nodes") {
  settings.threads = 1;
  start(2);
  store::Store& copy = stores.emplace_back(store::Options{"memory"});
  for (const store::Lease& lease : stores.front().leases()) copy.acquire(lease.name, lease.holder);
  sim::Node& clone = add("clone");
  clone.store = &copy;
  REQUIRE(run_until([&] { return clone.joined(); }));
  send("n1", 40, 100ms);
  finish();
  CHECK(starts_by_node().size() == 2);
  CHECK(counters("clone").received == 0);
  CHECK(clone.scheduler.status().nodes.size() == 1);
  CHECK((*this)["n1"].scheduler.status().nodes.size() == 2);
}

TEST_CASE_FIXTURE(Scene, "a node does not start a row that its own store gives to another") {
  start(1);
  stores.front().acquire(store::node_lease("other"), "run", {}, 1h);
  store::Transaction transaction{
      .submissions = {{{.process = "work", .owner = "other"}, Bytes("1")}}};
  store::Instance claimed = stores.front().commit(transaction).submissions.at(0).instance;
  claimed.owner = "n1";
  (*this)["n1"].post({}, [&] { (*this)["n1"].scheduler.stored({claimed}, {Bytes("1")}); });
  time.run_for(5s);
  CHECK(starts_by_node().empty());
  CHECK(row(claimed.id).owner == "other");
}

TEST_CASE_FIXTURE(Scene, "a newcomer that asks for a shorter retention is told, and gets none") {
  start(1);
  settings.retention.finished = 5s;
  const sim::Node& hasty = add("hasty");
  REQUIRE(run_until([&] { return hasty.joined(); }));
  CHECK(logged("hasty", "the cluster's 7d is in force") == 1);
  CHECK(hasty.scheduler.status().warnings.size() == 1);
  CHECK(store::read_retention(stores.front()).finished == std::chrono::days(7));
}

}  // namespace covey::test
