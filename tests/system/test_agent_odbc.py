"""Agents on databases that they reach through Debian's ODBC drivers."""

import contextlib
import sqlite3

from support.agents import COUNT_RUN, AgentTest
from support.odbc import OdbcContract, OdbcServerContract
from support.postgres import PrivatePostgres, odbc_url


class OnSqlite(OdbcContract, AgentTest):
    slow_query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

    def setUp(self):
        super().setUp()
        self.odbc = f"odbc:Driver=SQLite3;Database={self.folder}/orders.db;Timeout=100"
        self.sql("PRAGMA journal_mode=WAL")

    def check(self, database, **options):
        keys = [f"-D{key}={value}" for key, value in (self.settings | {"agent.work.database": database}).items()]
        done = self.covey("config", "check", *keys, **options)
        self.assertNotIn("hunter2", done.stdout + done.stderr)
        return done.stdout + done.stderr

    def test_a_locked_file_costs_no_attempt(self):
        self.numbered_orders(3)
        self.agent(maxAttempts=1)
        node = self.node("a")
        with contextlib.closing(sqlite3.connect(self.folder / "orders.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            ticket = self.trigger(node)
            self.wait_for_status(node, lambda status: "locked" in status["error"], "the reason")
        self.assertEqual(self.wait_for_pass(node, ticket)["done"], 3)

    def test_a_value_that_a_function_refuses_fails_its_job_alone(self):
        self.numbered_orders(3)
        self.agent(executeJob_sql=f"{COUNT_RUN} AND json(CASE id WHEN 2 THEN '[' ELSE '1' END) = '1'")
        self.assertEqual(self.run_pass(self.node("a"))["failed"], 1)
        self.assertEqual(self.run_counts(), {0: 1, 1: 2})

    def test_a_missing_driver_or_data_source_is_named(self):
        self.numbered_orders(3)
        sources = {"ODBCINI": str(self.write("odbc.ini", "[shop]\nDriver=SQLite3\n[old]\nDriver=/opt/none.so\n"))}
        self.check("odbc:DSN=shop;PWD={;hunter2}", env=sources)
        self.assertRegex(self.check("odbc:DSN=shp;PWD=hunter2", env=sources, status=2), "no data source 'shp'.*shop")
        self.assertIn("/opt/none.so does not exist", self.check("odbc:DSN=old", env=sources, status=2))
        self.assertRegex(self.check("odbc:Driver={Db 2};PWD=hunter2", status=2), "no driver 'Db 2'.*SQLite3")
        node = self.node("a", {"agent.work.database": "odbc:Driver=Db2;PWD=hunter2"})
        node.wait_for_log("agent.work.database: odbcinst.ini has no driver 'Db2'")
        self.assertIn("no driver 'Db2'", self.run_pass(node)["error"])

    def test_a_store_cannot_be_reached_through_odbc(self):
        done = self.covey("node", "-Dstore.url=odbc:DSN=shop;PWD=hunter2", status=2)
        self.assertIn("ODBC is for an agent's database", done.stderr)
        self.assertNotIn("hunter2", done.stderr)


class OnPostgres(OdbcServerContract, AgentTest):
    slow_query = "SELECT pg_sleep(600)"
    short_sleep = "SELECT pg_sleep(0.01)"

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(PrivatePostgres())

    def setUp(self):
        super().setUp()
        self.database = self.server.database()
        self.odbc = odbc_url(self.database)

    def test_the_ansi_driver_serves_too(self):
        self.odbc = odbc_url(self.database, "PostgreSQL ANSI")
        self.test_wide_keys_nulls_and_long_data_arrive_whole()

    def test_decimal_keys_binary_data_and_the_standard_limit(self):
        self.sql(r"CREATE TABLE orders(id numeric(30), runs integer DEFAULT 0, image bytea DEFAULT '\x00ff41');"
                 " INSERT INTO orders(id) SELECT 1e25 + i FROM generate_series(1, 9) i")
        self.use_odbc(numRecordsToBuffer=2, executeJob_sql=f"{COUNT_RUN} AND image = :data",
                      getJobs_sql="SELECT id, image FROM orders WHERE id > :last_key ORDER BY id"
                                  " FETCH FIRST :limit ROWS ONLY")
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.run_counts(), {1: 9})

    def test_the_password_may_come_from_a_file(self):
        self.odbc = self.odbc.replace(self.server.password, "{${file:password}}")
        self.numbered_orders(3)
        self.write("password", "hunter2\n")
        node = self.node("a")
        self.trigger(node)
        status = self.wait_for_status(node, lambda status: "authentication failed" in status["error"], "the reason")
        self.assertNotIn("hunter2", f"{status} {node.log()}")
        node.stop()
        self.write("password", self.server.password + "\n")
        self.run_pass(self.node("a"))
        self.assertEqual(self.run_counts(), {1: 3})

    def test_a_job_may_call_a_procedure(self):
        self.numbered_orders(9)
        self.sql("CREATE FUNCTION ship(n bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN"
                 " UPDATE orders SET runs = runs + 1 WHERE id = n; IF n = 7 THEN RAISE 'no stock'; END IF; END $$")
        self.agent(executeJob_sql="{call ship(:key)}")
        node = self.node("a")
        self.run_pass(node)
        self.assertEqual(self.run_counts(), {0: 1, 1: 8})
        self.assertIn("no stock", self.command(node, "failed").stdout)
