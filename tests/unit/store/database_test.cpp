// What SQLite and PostgreSQL add to the contract: sharing, versions and outages.
#include "store/sql/database.h"

#include <sqlite3.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <utility>

#include "fixture.h"

namespace covey::store {
namespace {

using namespace std::chrono_literals;

void run_sql(const std::string& url, const std::string& statements) {
  sql::Database({.url = url}).write([&](sql::Connection& db) { db.script(statements); });
}

std::int64_t count_rows(const std::string& url, const std::string& table) {
  std::int64_t count = 0;
  sql::Database({.url = url}).read([&](sql::Connection& db) {
    count = *db.integer("SELECT count(*) FROM " + table);
  });
  return count;
}

/// Whether it returned rather than found the store unreachable.
template <typename Work>
bool reaches(const Work& work) {
  try {
    work();
    return true;
  } catch (const Unreachable&) {
    return false;
  }
}

/// A busy machine may make any call miss the short timeouts that are used here.
template <typename Work>
void insist(const Work& work) {
  for (int tries = 0; tries < 200; ++tries) {
    if (reaches(work)) return;
  }
  FAIL("the store stayed unreachable");
}

std::unique_ptr<Store> impatient_store(const std::string& url) {
  std::unique_ptr<Store> store;
  insist([&] { store = std::make_unique<Store>(Options{.url = url, .timeout = 400ms}); });
  return store;
}

}  // namespace

TEST_CASE("nodes that create a store together agree on its identity, and it lasts") {
  const std::string url = each_database();
  std::vector<std::future<std::string>> identities(4);
  for (auto& identity : identities) {
    identity = std::async(std::launch::async, [&] {
      TestStore store(url);
      store.add();
      return store.identity();
    });
  }
  for (auto& identity : identities) identity.wait();
  TestStore store(url);
  for (auto& identity : identities) CHECK(identity.get() == store.identity());
  CHECK(store.identity().size() == 32);
  CHECK(store.list({}).size() == 4);
}

TEST_CASE("a schema from a newer release is refused, and an older one is upgraded") {
  const std::string url = each_database();
  CHECK(message_of([&] { Store({.url = url, .create = false}); }) != "no ConfigError");
  TestStore(url).add();
  run_sql(url, "UPDATE covey_schema SET version = 99");
  CHECK(message_of([&] { TestStore{url}; }).find("a newer Covey") != std::string::npos);

  sql::Database database({.url = url});
  sql::Schema schema{"trial", {"CREATE TABLE trial(id {id})"}};
  database.install(schema);
  schema.upgrades.emplace_back("INSERT INTO trial VALUES (1)");
  database.install(schema);
  database.install(schema);
  CHECK(count_rows(url, "trial") == 1);
}

TEST_CASE("a database in which the tables cannot be created is named") {
  const std::string url = each_database();
  run_sql(url, "CREATE TABLE covey_cluster(other integer)");
  CHECK_THROWS_WITH(TestStore{url}, doctest::Contains("cannot create Covey's tables in "));
}

TEST_CASE("finished work leaves no rows behind") {
  const std::string url = each_database();
  TestStore store(url);
  const std::string large(5 << 20, 'x');
  const Instance row = store.add(submission(large));
  store.move(row, State::completed);
  CHECK(store.apply({row, Bytes(large)}).verdict == Verdict::conflict);
  store.purge(INT64_MAX);
  for (const char* table :
       {"covey_instances", "covey_documents", "covey_staged", "covey_history"}) {
    CHECK(count_rows(url, table) == 0);
  }
  // The receipts of the last submission and the last change are removed by the next ones.
  CHECK(count_rows(url, "covey_commit_receipts") <= 2);
}

TEST_CASE("a locked store is unreachable, and the same transaction goes through afterwards") {
  const std::string url = each_database();
  const auto store = impatient_store(url);
  Transaction transaction{.submissions = {submission()}};
  sql::Database({.url = url}).write([&](sql::Connection& db) {
    if (db.dialect() == sql::Dialect::postgres) {
      db.script("SET idle_in_transaction_session_timeout = 0; LOCK covey_instances");
    }
    CHECK_THROWS_AS(store->commit(transaction), Unreachable);
  });
  insist([&] { CHECK(store->commit(transaction).submissions.at(0).applied()); });
  CHECK(count_rows(url, "covey_instances") == 1);
}

TEST_CASE("a commit whose reply is lost is applied once, with its own outcomes") {
  const std::string url = test::fresh_store("postgres");
  TestStore witness(url);
  const Instance row = witness.add();
  const Lease lease = witness.acquire("node/a", "one");
  // Holds each commit at the server until the client has given up on it.
  run_sql(url, R"(
      CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
      CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON covey_history INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION hold())");
  const auto store = impatient_store(url);
  Transaction transaction{.fence = lease.fence(),
                          .submissions = {submission()},
                          .changes = {{row, Bytes("out"), {{.outcome = "completed"}}}}};
  sql::Database({.url = url}).read([&](sql::Connection& db) {
    db.run("SELECT pg_advisory_lock(1)");
    do {
      REQUIRE(!reaches([&] { store->commit(transaction); }));
    } while (!db.integer("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"));
  });
  witness.release(lease.fence());

  Outcomes outcomes;
  insist([&] { outcomes = store->commit(transaction); });
  CHECK(outcomes.changes.at(0).applied());
  CHECK(witness.list({}) ==
        std::vector{outcomes.changes.at(0).instance, outcomes.submissions.at(0).instance});
  CHECK(witness.history(row.id).size() == 1);
}

TEST_CASE("a commit reads only its own rows, however wrong PostgreSQL's statistics are") {
  const std::string url = test::fresh_store("postgres");
  constexpr int backlog = 10'000;
  {
    TestStore store(url);
    SUBCASE("never gathered") {}
    SUBCASE("gathered while it was empty") run_sql(url, "ANALYZE");
    for (int added = 0; added < backlog;) {
      Transaction transaction;
      for (int i = 0; i < 500; ++i)
        transaction.submissions.push_back(submission("in", std::to_string(++added)));
      auto outcomes = store.commit(transaction).submissions;
      outcomes.resize(30);
      for (const char* document : {"half", "out"}) {
        Transaction step;
        for (const Outcome& last : outcomes)
          step.changes.push_back({last.instance, Bytes(document)});
        outcomes = store.commit(step).changes;
        CHECK(store.text(outcomes[0].instance.document) == document);
      }
      CHECK(store.list({.states = {State::running}, .owner = "a"}).empty());
      CHECK(store.tally({.states = {State::halted, State::interrupted}}).empty());
    }
  }
  sql::Database({.url = url}).read([&](sql::Connection& db) {
    // A session reports what it has read as it ends.
    while (
        db.integer("SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
                   " AND application_name = 'covey' AND pid <> pg_backend_pid()")) {
      db.run("SELECT pg_sleep(0.01)");
    }
    CHECK(*db.integer("SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_user_tables") <
          backlog);
  });
}

TEST_CASE("SQLite finds a node's running instances without passing its waiting ones") {
  // Counts the steps of SQLite's virtual machine, in hundreds, on every connection made from now.
  static int effort = 0;
  const auto count = +[](sqlite3* db, char**, const sqlite3_api_routines*) {
    const auto tick = [](void*) {
      ++effort;
      return 0;
    };
    sqlite3_progress_handler(db, 100, tick, nullptr);
    return SQLITE_OK;
  };
  sqlite3_auto_extension(reinterpret_cast<void (*)()>(count));
  TestStore store(test::fresh_store("sqlite"));
  sqlite3_reset_auto_extension();
  Transaction backlog{.submissions = std::vector(5000, submission(""))};
  const Instance running =
      store.move(store.commit(backlog).submissions[0].instance, State::running);

  REQUIRE(std::exchange(effort, 0) > 50);
  CHECK(store.ids({.states = {State::running}, .owner = "a"}) == Ids{running.id});
  CHECK(store.absent_owners().size() == 1);
  CHECK(store.tally({.states = {State::halted, State::interrupted}}).empty());
  CHECK(effort < 20);
}

TEST_CASE("nothing is acknowledged while the SQLite file is gone or is another") {
  TestStore store(test::fresh_store("sqlite"));
  const std::string path = store.location();
  store.add();
  std::filesystem::rename(path, path + ".away");
  CHECK_THROWS_AS(store.add(), Unreachable);
  CHECK(!std::filesystem::exists(path));
  std::filesystem::rename(path + ".away", path);
  store.add();
  CHECK(store.list({}).size() == 2);

  std::filesystem::rename(path, path + ".away");
  std::filesystem::copy_file(path + ".away", path);
  CHECK_THROWS_AS(store.add(), Restored);
  CHECK(std::filesystem::exists(path + ".replaced-wal"));
}

TEST_CASE("a store outlasts a crash of PostgreSQL") {
  const std::string url = test::fresh_store("postgres");
  TestStore store(url);
  const Instance row = store.add();
  Transaction transaction{.changes = {{row, Bytes("out")}}};
  test::Postgres::shared().crash();
  CHECK_THROWS_AS(store.commit(transaction), Unreachable);
  CHECK_THROWS_AS(store.list({}), Unreachable);
  test::Postgres::shared().start();
  CHECK(store.commit(transaction).changes.at(0).applied());
  CHECK(store.text(store.find(row.id)->document) == "out");
}

TEST_CASE("a wrong URL or file is named, and a password never is") {
  const auto folder = test::scratch_folder();
  const auto refusal = [](const std::string& url) { return message_of([&] { TestStore{url}; }); };
  std::ofstream(folder / "notes.txt") << std::string(4096, 'x');
  CHECK(refusal("sqlite:" + (folder / "notes.txt").string()).ends_with("file is not a database"));
  CHECK(refusal("sqlite:" + (folder / "no/covey.db").string()).ends_with("such file or directory"));
  for (const char* url : {"sqlite:", "sqlite:a.db # the store", "sqlite:a.db?mode=rw"}) {
    CHECK(message_of([&] { check_url(url); }).ends_with("write sqlite:FILE"));
  }
  for (const char* url : {"mysql://u:secret@h/d", "postgresql://u:se@cret@h/d",
                          "postgresql://u:se/cret@h/d", "postgresql://h/d?x=1&password=secret"}) {
    const std::string message = message_of([&] { check_url(url); });
    CHECK(message.find("***") != std::string::npos);
    CHECK(message.find("cret") == std::string::npos);
  }
  CHECK(TestStore(test::fresh_store("postgres")).location().starts_with("postgresql://covey:***@"));
}

}  // namespace covey::store
