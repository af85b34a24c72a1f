"""Agents on the jobs' databases that people really have: changed, in LATIN1, out of order, and behind PgBouncer."""

import contextlib
import os
import sqlite3
import subprocess

from support.agents import ALL_ORDERS, COUNT_RUN, AgentTest
from support.postgres import PrivatePgBouncer, PrivatePostgres, query, shared_postgres
from support.waiting import wait_until


class OnPostgres(AgentTest):
    def setUp(self):
        super().setUp()
        self.database = shared_postgres().database()

    def test_a_statement_may_have_no_parameters(self):
        self.orders(5)
        self.sql("CREATE TABLE tally AS SELECT 0 AS n")
        self.agent(executeJob_sql=f"{COUNT_RUN}; UPDATE tally SET n = n + 1")
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.sql("SELECT n FROM tally"), [["5"]])

    def test_the_key_column_may_change_its_type(self):
        self.orders(5)
        self.agent(executeJob_sql=COUNT_RUN)
        node = self.node("a")
        self.run_pass(node)
        self.sql("ALTER TABLE orders ALTER id TYPE bigint; INSERT INTO orders VALUES (3000000000)")
        self.assertEqual(self.run_pass(node)["error"], "")
        self.assertEqual(self.run_counts(), {1: 6})

    def test_a_local_setting_applies_to_the_next_statement(self):
        self.orders(5, ALL_ORDERS.replace("orders", "other.orders"))
        self.sql("CREATE SCHEMA other; ALTER TABLE orders SET SCHEMA other")
        self.agent(executeJob_sql=f"SET LOCAL search_path = other; {COUNT_RUN}")
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.sql("SELECT sum(runs) FROM other.orders"), [["5"]])

    def test_a_function_that_claims_rows_is_not_run_for_a_replay(self):
        self.orders(1, "SELECT id FROM claim(:last_key, :limit) ORDER BY id")
        self.sql("""ALTER TABLE orders ADD claimed boolean DEFAULT false; UPDATE orders SET allowed = 0;
                    CREATE FUNCTION claim(after integer, most bigint) RETURNS TABLE(id integer) LANGUAGE sql AS
                    'UPDATE orders SET claimed = true WHERE NOT claimed AND id > after RETURNING id'""")
        self.agent(executeJob_sql=COUNT_RUN, maxAttempts=1)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 1)
        self.sql("INSERT INTO orders(id) VALUES (2), (3)")
        self.command(node, "replay", "--all")
        self.wait_for_status(node, lambda status: "getJobs.sql changes rows" in status["error"], "the refusal")
        self.assertEqual(self.run_pass(node)["dead_letters"], 1)
        self.assertEqual(self.run_counts(), {0: 1, 1: 2})

    def test_text_in_a_latin1_database_is_converted_or_refused(self):
        self.database = shared_postgres().database("ENCODING 'LATIN1' TEMPLATE template0")
        self.sql("CREATE TABLE towns(name text PRIMARY KEY, copy text); INSERT INTO towns VALUES (E'K\\xf6ln')")
        self.agent(database=self.database, firstKey="", maxAttempts=1,
                   getJobs_sql="SELECT name, name FROM towns WHERE name > :last_key ORDER BY name LIMIT :limit",
                   executeJob_sql="UPDATE towns SET copy = :data || :sign WHERE name = :key")
        node = self.node("a", {"agent.work.parameter.sign": "\u00a7"})
        self.assertEqual(self.run_pass(node)["last_key"], "K\u00f6ln")
        self.assertEqual(self.sql("SELECT encode(convert_to(copy, 'LATIN1'), 'hex') FROM towns"), [["4bf66c6ea7"]])
        node.stop()
        node = self.node("a", {"agent.work.parameter.sign": "\u20ac"})
        self.assertEqual(self.run_pass(node)["failed"], 1)
        self.assertIn("LATIN1", self.command(node, "failed").stdout)


class ReplacedSqliteFile(AgentTest):
    def replace_after_a_pass(self, journal_mode):
        self.database = f"sqlite:{self.folder}/new.db"
        self.orders(7)
        self.database = f"sqlite:{self.folder}/orders.db"
        self.orders(3)
        self.sql(f"PRAGMA journal_mode={journal_mode}")
        self.agent(executeJob_sql=COUNT_RUN)
        node = self.node("a")
        self.run_pass(node)
        os.replace(self.folder / "new.db", self.folder / "orders.db")
        return node

    def test_the_next_pass_works_in_the_new_file(self):
        self.assertEqual(self.run_pass(self.replace_after_a_pass("DELETE"))["done"], 7)
        self.assertEqual(self.run_counts(), {1: 7})

    def test_the_old_files_log_is_not_applied_to_the_new_one(self):
        node = self.replace_after_a_pass("WAL")
        ticket = self.trigger(node)
        self.wait_for_status(node, lambda status: "the old file's log" in status["error"], "the complaint")
        for name in ("orders.db-shm", "orders.db-wal"):
            (self.folder / name).unlink()
        self.assertEqual(self.wait_for_pass(node, ticket)["done"], 7)
        self.assertEqual(self.run_counts(), {1: 7})


class Outages(AgentTest):
    """With one attempt for each job, any that is charged for the outage becomes a dead letter."""

    def prepare(self):
        self.orders(200)
        self.agent(executeJob_sql=COUNT_RUN, maxAttempts=1, threads=2)

    def check_waits(self, words, mend, node=None, ticket=None):
        node = node or self.node("a")
        ticket = ticket or self.trigger(node)
        self.wait_for_status(node, lambda status: words in status["error"], f"a report of '{words}'")
        mend()
        status = self.wait_for_pass(node, ticket)
        self.assertEqual((status["done"], status["dead_letters"], status["error"]), (200, 0, ""))
        self.assertEqual(self.run_counts(), {1: 200})

    def check_waits_in_mid_pass(self, harm, words, mend):
        """The fault begins after the jobs have been fetched."""
        holder = self.node("a", {"agent.work.threads": 0})
        ticket = self.trigger(holder)
        self.wait_for_status(holder, lambda status: status["pending"] == 200, "the jobs")
        harm()
        self.check_waits(words, mend, self.node("b"), ticket)

    def check_a_missing_table(self):
        self.prepare()
        self.check_waits_in_mid_pass(lambda: self.sql("ALTER TABLE orders RENAME TO aside"), "executeJob.sql",
                                     lambda: self.sql("ALTER TABLE aside RENAME TO orders"))


class OutagesOfPostgres(Outages):
    def setUp(self):
        super().setUp()
        self.database = shared_postgres().database()
        self.name = self.database.rpartition("/")[2]

    def test_read_only(self):
        self.prepare()
        admin = shared_postgres().url("postgres")
        query(admin, f"ALTER DATABASE {self.name} SET default_transaction_read_only = on")
        self.check_waits("read-only", lambda: query(admin, f"ALTER DATABASE {self.name} RESET ALL"))

    def fail_updates(self, statement):
        self.sql(f"""CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {statement}; RETURN NEW; END$$;
                     CREATE TRIGGER fail BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION fail()""")

    def test_full(self):
        self.prepare()
        self.fail_updates("RAISE 'no space' USING ERRCODE = 'disk_full'")
        self.check_waits("no space", lambda: self.sql("DROP TRIGGER fail ON orders"))

    def test_a_missing_table(self):
        self.check_a_missing_table()

    def test_a_missing_table_in_a_trigger(self):
        self.prepare()
        self.fail_updates("INSERT INTO audit VALUES (1)")
        self.check_waits('"audit" does not exist', lambda: self.sql("CREATE TABLE audit(n integer)"))

    def prepare_a_user(self):
        """The agent works in a role that may only read the orders."""
        self.prepare()
        user = f"user_{self.name}"
        self.sql(f"CREATE ROLE {user}; GRANT SELECT ON orders TO {user}")
        self.agent(database=f"{self.database}?options=-crole%3D{user}")
        return user

    def test_a_missing_privilege(self):
        user = self.prepare_a_user()
        self.check_waits("permission denied", lambda: self.sql(f"GRANT UPDATE ON orders TO {user}"))

    def test_row_level_security_fails_only_its_own_job(self):
        user = self.prepare_a_user()
        self.sql(f"GRANT UPDATE ON orders TO {user}; ALTER TABLE orders ENABLE ROW LEVEL SECURITY;"
                 "CREATE POLICY most ON orders USING (true) WITH CHECK (id <> 7)")
        status = self.run_pass(self.node("a"))
        self.assertEqual((status["done"], status["dead_letters"]), (199, 1))

    def test_a_table_that_is_locked_for_longer_than_the_timeout(self):
        self.check_locked("LOCK orders IN SHARE MODE; SELECT 1", "cannot run jobs")

    def test_a_row_that_is_locked_for_longer_than_the_timeout(self):
        self.check_locked("SELECT 1 FROM orders WHERE id = 7 FOR UPDATE", "lock timeout")

    def check_locked(self, statement, words):
        self.prepare()
        self.agent(executeJob_timeout="1s")
        session = self.enterContext(subprocess.Popen(["psql", "-XqAt", self.database], stdin=subprocess.PIPE,
                                                     stdout=subprocess.PIPE, text=True, bufsize=1))

        def lock():
            print(f"BEGIN; {statement};", file=session.stdin)
            session.stdout.readline()
        self.check_waits_in_mid_pass(lock, words, session.stdin.close)

    def test_away(self):
        server = self.enterContext(PrivatePostgres())
        self.database = server.database()
        self.prepare()
        server.stop()
        self.check_waits("getJobs waits for its database", server.start)

    def test_a_restart_in_mid_pass_is_no_change_of_database(self):
        server = self.enterContext(PrivatePostgres())
        self.database = server.database()
        self.prepare()
        self.check_waits_in_mid_pass(server.stop, "cannot run jobs", server.start)

    def test_a_connection_that_is_lost_once_costs_nothing_but_a_job_that_always_ends_it_fails_alone(self):
        self.prepare()
        self.agent(batchSize=1)
        self.sql("CREATE SEQUENCE tries")
        self.fail_updates("PERFORM pg_terminate_backend(pg_backend_pid())"
                          " WHERE CASE NEW.id WHEN 7 THEN nextval('tries') = 1 ELSE NEW.id = 9 END")
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["done"], 199)
        self.assertEqual([letter["key"] for letter in node.api("agents/work/dead-letters")["dead_letters"]], ["9"])


class OutagesOfSqlite(Outages):
    def test_a_missing_table(self):
        self.check_a_missing_table()

    def test_locked(self):
        self.prepare()
        self.agent(executeJob_timeout="100ms")
        rival = self.enterContext(contextlib.closing(sqlite3.connect(self.folder / "orders.db", isolation_level=None)))
        rival.execute("BEGIN IMMEDIATE")
        self.check_waits("locked", rival.rollback)

    def test_read_only(self):
        def set_write_version(version):
            with open(self.folder / "orders.db", "r+b") as file:
                file.seek(18)
                file.write(bytes([version]))
        self.prepare()
        self.sql("PRAGMA journal_mode=DELETE")
        set_write_version(3)  # SQLite only reads a file of a later format, even for root.
        self.check_waits("readonly", lambda: set_write_version(1))

    def test_full(self):
        self.prepare()
        self.sql("CREATE TABLE room(pages integer PRIMARY KEY AUTOINCREMENT)")
        self.sql(f"INSERT INTO room VALUES ({2 ** 63 - 1})")  # Further rows fail with SQLITE_FULL.
        self.agent(executeJob_sql=f"{COUNT_RUN}; INSERT INTO room DEFAULT VALUES")
        self.check_waits("full", lambda: (self.sql("DELETE FROM room"), self.sql("DELETE FROM sqlite_sequence")))


class BehindPgBouncer:
    def setUp(self):
        super().setUp()
        self.direct = shared_postgres().database()
        pooler = self.enterContext(PrivatePgBouncer(shared_postgres(), self.mode))
        self.settings["store.url"] = self.database = pooler.url(self.direct)

    def sql(self, statement):
        return query(self.direct, statement)

    def advisory_locks(self):
        return int(self.sql("SELECT count(*) FROM pg_locks JOIN pg_database AS d ON d.oid = database"
                            " WHERE locktype = 'advisory' AND datname = current_database()")[0][0])

    def test_three_nodes_with_four_agents_share_a_pool_of_twenty(self):
        names = ["a1", "a2", "a3", "a4"]
        for number, name in enumerate(names, 1):
            self.sql(f"CREATE TABLE {name} AS SELECT generate_series(1, 3000) AS id, 0 AS sum;"
                     f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
            keys = {"getJobs.sql": ALL_ORDERS.replace("orders", name), "firstKey": 0, "triggerOnStart": "false",
                    "executeJob.sql": f"UPDATE {name} SET sum = sum + {number} WHERE id = :key", "batchSize": 20,
                    "numRecordsToBuffer": 500}
            self.settings |= {f"agent.{name}.{key}": value for key, value in keys.items()}
        self.settings = {key: value for key, value in self.settings.items() if not key.startswith("agent.work.")}
        nodes = self.cluster("a", "b", "c")
        for name in names:
            nodes[0].api(f"agents/{name}/trigger", b"")
        wait_until(lambda: all(agent["served"] == 1 for agent in nodes[0].api("agents")["agents"]), "the passes")
        for number, name in enumerate(names, 1):
            self.assertEqual(self.sql(f"SELECT sum, count(*) FROM {name} GROUP BY sum"), [[str(number), "3000"]])

    def test_a_claim_outlasts_its_renewal_keeps_another_cluster_out_and_ends_with_its_node(self):
        self.commands(5)
        first = self.node("a")
        self.run_pass(first)
        began = ("SELECT xact_start FROM pg_stat_activity JOIN pg_locks USING (pid)"
                 " WHERE locktype = 'advisory' AND datname = current_database()")
        before = wait_until(lambda: self.sql(began), "the claim")
        wait_until(lambda: self.sql(began) not in ([], before), "its renewal")
        second = self.node("b", {"store.url": "sqlite:other.db"})
        self.assertIn("another cluster runs agent work", self.command(second, "trigger", "--wait", status=1).stderr)
        first.kill()
        wait_until(lambda: self.advisory_locks() == 0, "the end of the claim")
        self.command(second, "trigger", "--wait")
        self.assertEqual(len(self.jobs()), 10)

    def test_the_store_is_recognised_through_the_pooler(self):
        self.orders(50)
        self.agent(executeJob_sql=COUNT_RUN)
        self.settings["store.url"] = self.direct
        status = self.run_pass(self.node("a"))
        self.assertEqual((status["queue"], status["done"], status["error"]), ("store", 50, ""))


class InSessionMode(BehindPgBouncer, AgentTest):
    mode = "session"


class InTransactionMode(BehindPgBouncer, AgentTest):
    mode = "transaction"
