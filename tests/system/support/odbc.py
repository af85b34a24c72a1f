"""What an agent must do on any database that it reaches through ODBC."""

from .agents import ALL_ORDERS, COUNT_RUN, NEW_ORDERS


class OdbcContract:
    """Mixed into an `AgentTest`, whose `sql` must reach the database of `self.odbc` in another way."""

    long_text = "text"
    slow_query = None

    def use_odbc(self, **keys):
        self.agent(database=self.odbc, **keys)

    def numbered_orders(self, count):
        self.sql("CREATE TABLE orders(id bigint PRIMARY KEY, runs integer DEFAULT 0, allowed integer DEFAULT 9,"
                 " CHECK (runs <= allowed))")
        self.sql("INSERT INTO orders(id) VALUES " + ",".join(f"({key})" for key in range(1, count + 1)))
        self.use_odbc(getJobs_sql=NEW_ORDERS, executeJob_sql=COUNT_RUN, numRecordsToBuffer=70)

    def test_each_row_runs_once_and_a_bad_one_fails_alone(self):
        self.numbered_orders(500)
        self.sql("INSERT INTO orders(id) VALUES (9007199254740993), (9007199254740995)")
        self.sql("UPDATE orders SET allowed = 0 WHERE id IN (333, 9007199254740995)")
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["failed"], 2)
        self.assertEqual(self.run_counts(), {0: 2, 1: 500})
        self.sql("UPDATE orders SET allowed = 1")
        self.command(node, "replay", "--all")
        self.wait_for_status(node, lambda status: status["dead_letters"] == 0, "the replay")
        self.assertEqual(self.run_counts(), {1: 502})

    def test_a_statement_may_change_no_row(self):
        self.numbered_orders(100)
        some = f"{COUNT_RUN} AND id % 10 = 5"
        for runs, statements in [(1, some), (3, f"{some}; {some}")]:
            self.agent(getJobs_sql=ALL_ORDERS, executeJob_sql=statements)
            node = self.node("a")
            self.assertEqual(self.run_pass(node)["done"], 100)
            self.assertEqual(self.run_counts(), {0: 90, runs: 10})
            node.stop()

    def test_wide_keys_nulls_and_long_data_arrive_whole(self):
        self.sql(f"CREATE TABLE towns(name varchar(40) PRIMARY KEY, note {self.long_text}, copy {self.long_text},"
                 " runs integer DEFAULT 0)")
        long = "a😀é" * 60000
        for row in ("'Köln', NULL", "'O''Hare; ?', ''", f"'東京', '{long}'", f"'😀', '{'x' * 70000}'", "'Łódź', 'ż'"):
            self.sql(f"INSERT INTO towns(name, note) VALUES ({row})")
        self.use_odbc(firstKey="", numRecordsToBuffer=2,
                      getJobs_sql="SELECT name, note FROM towns WHERE name > :last_key ORDER BY name LIMIT :limit",
                      executeJob_sql="UPDATE towns SET copy = :data WHERE name = :key AND name = :key;"
                                     " UPDATE towns SET runs = runs + 1 WHERE name = :key")
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.sql("SELECT count(*) FROM towns WHERE copy = coalesce(note, '') AND runs = 1"), [["5"]])

    def test_keys_of_mixed_widths_share_a_batch(self):
        self.sql("CREATE TABLE orders(id varchar(40) PRIMARY KEY, runs integer DEFAULT 0)")
        keys = [f"{word}{'x' * count}" for word in ("a", "é", "😀") for count in range(20)]
        self.sql("INSERT INTO orders(id) VALUES " + ",".join(f"('{key}')" for key in keys))
        self.use_odbc(firstKey="", getJobs_sql=NEW_ORDERS, executeJob_sql=COUNT_RUN)
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.run_counts(), {1: 60})

    def test_a_number_needs_a_first_key(self):
        self.numbered_orders(3)
        self.agent(firstKey="")
        self.assertIn("set agent.work.firstKey", self.run_pass(self.node("a"))["error"])

    def test_a_statement_that_hangs_is_cancelled(self):
        self.numbered_orders(1)
        self.agent(executeJob_sql=f"{COUNT_RUN}; {self.slow_query}", executeJob_timeout="300ms", maxAttempts=1)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["failed"], 1)
        self.assertIn("timed out", self.command(node, "failed").stdout)
        self.assertEqual(self.run_counts(), {0: 1})

    def test_a_query_that_hangs_is_cancelled(self):
        self.use_odbc(getJobs_sql=self.slow_query, executeJob_command="true", getJobs_timeout="300ms")
        self.assertIn("getJobs.timeout", self.run_pass(self.node("a"))["error"])

    def test_a_missing_table_costs_no_attempt(self):
        self.numbered_orders(3)
        self.agent(executeJob_sql=f"{COUNT_RUN}; INSERT INTO shipped VALUES (:key)", maxAttempts=1)
        node = self.node("a")
        self.trigger(node)
        self.wait_for_status(node, lambda status: "shipped" in status["error"], "the reason")
        self.sql("CREATE TABLE shipped(id integer)")
        self.assertEqual(self.run_pass(node)["dead_letters"], 0)
        self.assertEqual(self.run_counts(), {1: 3})


class OdbcServerContract(OdbcContract):
    """`self.server` can `crash` and `start`, and has a `password`."""

    def test_an_outage_costs_no_attempt_and_shows_no_password(self):
        self.numbered_orders(150)
        self.agent(executeJob_sql=f"{COUNT_RUN}; {self.short_sleep}", maxAttempts=1)
        node = self.node("a")
        ticket = self.trigger(node)
        self.wait_for_status(node, lambda status: status["done"] > 0, "the first jobs")
        self.server.crash()
        shown = self.wait_for_status(node, lambda status: "SQLSTATE" in status["error"], "the reason")
        self.server.start()
        self.assertEqual(self.wait_for_pass(node, ticket)["failed"], 0)
        self.assertNotIn(0, self.run_counts())
        self.server.crash()
        self.server.start()
        self.sql("INSERT INTO orders(id) VALUES (1000)")
        self.assertEqual([self.run_pass(node)[name] for name in ("done", "failed")], [1, 0])
        stored = b"".join(file.read_bytes() for file in self.folder.glob("covey.db*")).decode("latin-1")
        self.assertNotIn(self.server.password, f"{shown} {node.log()} {stored}")
