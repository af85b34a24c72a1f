// From version 1 of the store. `tools/test-long released` does the same with the released build.
#include "fixture.h"
#include "process/position.h"
#include "store/cluster_settings.h"
#include "store/sql/restore_detector.h"
#include "store/sql/schema.h"

namespace covey::store {
namespace {

/// It holds a halted instance, a completed one with a key, and a node's lease.
std::string store_of_version_1() {
  const std::string url = each_database();
  sql::Database database({.url = url});
  sql::Schema schema = store_schema(database.dialect());
  schema.upgrades.resize(1);
  database.install(schema);
  database.write([](sql::Connection& db) {
    db.run(R"(INSERT INTO covey_instances
              VALUES (7, 3, 4, 'old', 4, 3, 0, 1, 0, 0, 5, 5, 0, 0, 0, 0, 'order', 'k', '', $1, $1))",
           {sql::Blob{}});
    // This one has halted at its second step, whose two failures are in its retry state.
    db.run(R"(INSERT INTO covey_instances
              VALUES (6, 3, 2, 'old', 4, 3, 0, 1, 0, 0, 5, 5, 0, 0, 0, 0, 'order', '', '', $1, $2))",
           {sql::Blob{}, sql::Blob{"\x08\x02"}});
    db.run("INSERT INTO covey_history VALUES (6, 3, 0, 5, 'old', 'gate', 'failed', 0, $1)",
           {sql::Blob{}});
    raise_instance_ids(db, 7);
    db.script("INSERT INTO covey_leases VALUES ('node/old', 'run', 1, 9)");
  });
  return url;
}

TEST_CASE("an outdated store is read, and is migrated only once no lease is renewed") {
  const std::string url = store_of_version_1();
  TestStore store(url);
  REQUIRE(store.outdated());
  CHECK(store.find(7)->key == "k");
  CHECK_THROWS_AS(store.add(), Unreachable);
  const std::vector<Lease> seen = store.migrate({});
  REQUIRE(seen.size() == 1);
  CHECK(seen[0].level == 1);

  sql::Database old_node({.url = url});
  const auto run = [&](const std::string& text) {
    old_node.write([&](sql::Connection& db) { db.script(text); });
  };
  run("UPDATE covey_leases SET renewals = 10");
  const std::vector<Lease> renewed = store.migrate(seen);
  REQUIRE(renewed.size() == 1);
  CHECK(store.migrate(renewed).empty());
  CHECK_FALSE(store.outdated());
  const process::Position position = process::decode_position(store.find(6)->position);
  CHECK(std::tuple(position.step, position.failures, position.last_step) ==
        std::tuple(1, 2, "gate"));
  CHECK(store.find(6)->version == 0);
  CHECK(process::decode_position(store.find(7)->position).step == 1);

  CHECK(store.offer(submission("", "k")).verdict == Verdict::duplicate);
  CHECK(store.offer(submission("other", "k")).verdict == Verdict::changed);
  CHECK(propose_retention(store, {.finished = std::chrono::seconds(5)}).finished ==
        Retention().finished);
  CHECK(store.acquire(node_lease("old"), "new").level == feature_level);
  // What a node of version 1 would try on waking from a freeze.
  CHECK_THROWS(run("INSERT INTO covey_leases VALUES ('node/x', '', 0, 0)"));
  CHECK_THROWS(run("INSERT INTO covey_receipts VALUES (1, 0, 0)"));
}

}  // namespace
}  // namespace covey::store
