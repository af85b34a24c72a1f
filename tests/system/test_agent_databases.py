"""Agents on the jobs' databases that people really have: changed, in LATIN1, out of order, and behind PgBouncer."""

import contextlib
import os
import sqlite3
import subprocess
import unittest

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

    def test_a_table_that_is_locked_for_longer_than_the_timeout(self):
        self.prepare()
        self.agent(executeJob_timeout="1s")
        session = self.enterContext(subprocess.Popen(["psql", "-XqAt", self.database], stdin=subprocess.PIPE,
                                                     stdout=subprocess.PIPE, text=True, bufsize=1))

        def lock():
            print("BEGIN; LOCK orders IN SHARE MODE; SELECT 1;", file=session.stdin)
            session.stdout.readline()
        self.check_waits_in_mid_pass(lock, "cannot run jobs", session.stdin.close)

    def test_away(self):
        server = self.enterContext(PrivatePostgres())
        self.database = server.database()
        self.prepare()
        server.stop()
        self.check_waits("getJobs waits for its database", server.start)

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
