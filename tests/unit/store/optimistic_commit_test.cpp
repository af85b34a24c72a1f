// A node's changes to its own instances, which PostgreSQL commits in one call of a function.
#include <future>

#include "fixture.h"
#include "store/sql/database.h"

namespace covey::store {
namespace {

/// A store that holds the lease of the node `a`.
struct NodeStore : TestStore {
  explicit NodeStore(std::string address) : TestStore(address), url(std::move(address)) {}

  Transaction own(std::vector<Change> changes) const {
    return {.fence = lease.fence(), .owner = "a", .changes = std::move(changes)};
  }
  std::vector<Outcome> commit_own(std::vector<Change> changes) {
    Transaction transaction = own(std::move(changes));
    return commit(transaction).changes;
  }
  void execute(const std::string& statements) const {
    sql::Database({.url = url}).write([&](sql::Connection& db) { db.script(statements); });
  }
  std::int64_t number(const std::string& query) const {
    std::int64_t found = 0;
    sql::Database({.url = url}).read([&](sql::Connection& db) {
      found = db.integer(query).value();
    });
    return found;
  }
  /// Runs the statement as each transaction commits, once for each line of history.
  void at_commit(const std::string& statement) const {
    execute(
        "CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + statement +
        "; RETURN NULL; END $$; CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON covey_history"
        " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()");
  }
  /// Makes every change to an instance fail that does not come from the function.
  void require_function() const {
    execute(
        "ALTER TABLE covey_instances ADD CHECK (epoch = 1 OR"
        " current_query() LIKE '%covey_commit_changes%')");
  }

  const std::string url;
  const Lease lease = acquire("node/a", "one");
};

Change step_result(const Instance& row, const std::string& document = "out") {
  return {row, Bytes(document), {{.node = "a", .step = "one", .outcome = "ok"}}};
}

}  // namespace

TEST_CASE("a node's own changes are stored exactly as their outcomes say") {
  NodeStore store(each_database());
  if (store.url.starts_with("postgres")) store.require_function();
  const Instance first = store.add(submission("in", "key"));
  Instance second = store.add();
  second.state = State::halted;
  second.owner = "b";
  second.queue = 7;
  second.weight = 9;
  second.recovery = Recovery::restart;
  second.version = INT64_MAX;
  second.attempts = 5;
  second.not_before = 1234;
  second.error = std::string("\0\xff'{}", 5);
  second.position = std::string("\1\0\2", 3);
  const std::vector<Event> events{{1, "a", "one", "failed", 2, second.error},
                                  {3, "b", "two", "ok", 4}};
  const auto outcomes = store.commit_own({{second, std::nullopt, events}, step_result(first)});
  CHECK(store.list({}) == std::vector{outcomes.at(1).instance, outcomes.at(0).instance});
  CHECK(outcomes[0].instance.error == second.error);
  CHECK(store.history(second.id) == events);

  const Instance half = outcomes[1].instance;
  const Instance done = store.commit_own({step_result(half, "done")}).at(0).instance;
  CHECK(store.text(done.document) == "done");
  CHECK(store.text(half.document) == "(gone)");
  const Instance rewound = store.commit_own({{.instance = done, .rewind = true}}).at(0).instance;
  CHECK(rewound == store.find(first.id));
  CHECK(store.text(rewound.document) == "in");
  CHECK(store.text(done.document) == "(gone)");
}

TEST_CASE(
    "a row that is not as a node expects is refused, and the node's other changes apply once") {
  NodeStore store(test::fresh_store("postgres"));
  const Instance good = store.add();
  Instance odd = store.add();
  Verdict expected = Verdict::conflict;
  SUBCASE("changed") store.move(odd, State::terminated);
  SUBCASE("another's")
  store.execute("UPDATE covey_instances SET owner = 'b' WHERE id = " + std::to_string(odd.id));
  SUBCASE("of another submission")-- odd.submitted;
  SUBCASE("erased") {
    store.apply({.instance = odd, .erase = true});
    expected = Verdict::missing;
  }
  const std::optional<Instance> before = store.find(odd.id);
  const auto outcomes = store.commit_own({step_result(good), step_result(odd)});
  CHECK(outcomes.at(0).instance == store.find(good.id));
  CHECK(outcomes[0].instance.epoch == 2);
  CHECK(store.history(good.id).size() == 1);
  CHECK(outcomes.at(1).verdict == expected);
  CHECK(store.find(odd.id) == before);
  CHECK(store.history(odd.id).empty());
}

TEST_CASE("of a node's change and an operator's to one row, exactly one applies") {
  NodeStore store(test::fresh_store("postgres"));
  for (int round = 0; round < 30; ++round) {
    const Instance row = store.add();
    auto other = std::async(std::launch::async, [&] { return store.apply({row}).applied(); });
    CHECK(store.commit_own({step_result(row)}).at(0).applied() != other.get());
    CHECK(store.find(row.id)->epoch == 2);
  }
}

TEST_CASE("a node's own changes need its lease, and a store that has not gone back") {
  NodeStore store(test::fresh_store("postgres"));
  const Instance row = store.add();
  SUBCASE("revoked") {
    REQUIRE(TestStore(store.url).revoke(store.lease));
    CHECK_THROWS_AS(store.commit_own({step_result(row)}), Fenced);
  }
  SUBCASE("an older lease") {
    REQUIRE(store.renew(store.lease.fence()));
    store.execute("UPDATE covey_leases SET renewals = renewals - 1");
    CHECK_THROWS_AS(store.commit_own({step_result(row)}), Restored);
  }
  SUBCASE("another identity") {
    store.execute("UPDATE covey_cluster SET identity = 'other'");
    CHECK_THROWS_AS(store.commit_own({step_result(row)}), Restored);
  }
  CHECK(store.find(row.id) == row);
}

TEST_CASE("a node's own changes leave no parts of documents and few receipts behind") {
  NodeStore store(each_database());
  Instance row = store.add();
  const std::string large(3 << 20, 'x');
  row = store.commit_own({step_result(row, large)}).at(0).instance;
  CHECK(store.text(row.document) == large);
  for (int i = 0; i < 70; ++i) row = store.commit_own({step_result(row)}).at(0).instance;
  CHECK(store.number("SELECT count(*) FROM covey_documents") == 2);
  CHECK(store.number("SELECT count(*) FROM covey_commit_receipts") <= 34);
}

TEST_CASE("the function commits with Covey's settings, whatever the database's are") {
  NodeStore store(test::fresh_store("postgres") +
                  "?options=-csynchronous_commit%3Doff%20-cclient_min_messages%3Derror"
                  "%20-cdefault_transaction_isolation%3Dserializable");
  store.require_function();
  store.at_commit(R"(ASSERT current_setting('synchronous_commit') = 'on'
                        AND current_setting('client_min_messages') = 'warning'
                        AND current_setting('transaction_isolation') = 'read committed'
                        AND current_setting('statement_timeout') = '1min')");
  CHECK(store.commit_own({step_result(store.add())}).at(0).applied());
}

TEST_CASE("a node's own change that the database rejects is reported, and writes nothing") {
  NodeStore store(test::fresh_store("postgres"));
  const Instance row = store.add();
  SUBCASE("at once") store.execute("ALTER TABLE covey_history ADD CHECK (false)");
  SUBCASE("as it commits") store.at_commit("RAISE 'no'");
  CHECK_THROWS_AS(store.commit_own({step_result(row)}), Rejected);
  CHECK(store.find(row.id) == row);
  CHECK(store.commit_own({{row}}).at(0).applied());
}

TEST_CASE("a call of the function whose reply is lost is applied once") {
  NodeStore witness(test::fresh_store("postgres"));
  const Instance row = witness.add();
  witness.require_function();
  witness.at_commit("PERFORM pg_advisory_xact_lock(1)");
  Store store({.url = witness.url, .timeout = std::chrono::seconds(1)});
  const Fence fence = store.acquire("node/b", "two").fence();
  Transaction transaction{.fence = fence, .owner = "a", .changes = {step_result(row)}};
  sql::Database({.url = witness.url}).read([&](sql::Connection& db) {
    db.run("SELECT pg_advisory_lock(1)");
    CHECK_THROWS_AS(store.commit(transaction), Unreachable);
  });
  witness.release(fence);  // This waits for the commit, which has pinned the lease.
  const Outcome outcome = witness.commit(transaction).changes.at(0);
  CHECK(outcome.applied());
  CHECK(outcome.instance == witness.find(row.id));
  CHECK(witness.history(row.id).size() == 1);
}

TEST_CASE("the function reads only its own rows, though it was planned for an empty table") {
  NodeStore store(test::fresh_store("postgres"));
  store.execute("ANALYZE; CREATE TABLE reads(n bigint)");
  store.require_function();
  Instance row = store.commit_own({{store.add()}}).at(0).instance;
  Transaction backlog{.submissions = std::vector(3000, submission())};
  store.commit(backlog);
  store.at_commit(
      "INSERT INTO reads SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables");
  for (int i = 0; i < 2; ++i) row = store.commit_own({step_result(row)}).at(0).instance;
  CHECK(store.number("SELECT max(n) FROM reads") < 300);
}

}  // namespace covey::store
