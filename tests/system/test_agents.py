"""Agents as their users meet them: the commands, triggers, faulty SQL and the examples."""

import json
import os
import sqlite3
from pathlib import Path

from support.agents import COUNT_RUN, AgentTest
from support.postgres import odbc_url, shared_postgres
from support.processes import COVEY
from support.waiting import wait_until

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ENDLESS_IF = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE {}) SELECT max(i) FROM n"


class Commands(AgentTest):
    def test_status_shows_the_pass_and_unknown_names_are_refused(self):
        self.commands(3)
        self.write("bad-2", "")
        node = self.node("a")
        self.command(node, "trigger", "--wait", status=1)
        shown = self.covey("agent", "status", "--node", node.url).stdout
        for line in (r"work +idle", r"lock holder +a", r"pass 1 +2 done, 0 pending, 1 failed", r"bottleneck +\w+ing"):
            self.assertRegex(shown, line)
        self.assertRegex(self.command(node, "failed").stdout, r"2 +3 +a .* exited with 3: order 2 is bad")
        self.assertEqual([job.attempt for job in self.jobs("started") if job.key == 2], [1, 2, 3])
        self.assertIn("either keys or --all", self.command(node, "replay", status=2).stderr)
        self.assertIn("no dead letter", self.command(node, "replay", "9", status=1).stderr)
        self.assertIn("it has work", self.covey("agent", "trigger", "--node", node.url, "wrok", status=2).stderr)

    def test_waiting_shows_progress(self):
        self.commands(3)
        node = self.node("a")
        with self.gate_shut():
            waiter = self.start("agent", "trigger", "--wait", "--json", "--node", node.url, "work")
            waiter.wait_for_log("work is running: 0 done, 3 pending")
        self.assertEqual(waiter.wait(), 0)
        self.assertEqual(waiter.events()[0]["done"], 3)

    def test_a_command_gets_the_second_column_and_the_parameters_as_text(self):
        self.orders(1, "SELECT '$(touch oops); x', 'some data' WHERE :last_key = 0")
        script = self.write("job", '#!/bin/sh\necho "$COVEY_KEY|$(cat)|$COVEY_PARAMETER_shop" > seen\n', 0o700)
        self.agent(executeJob_command=script, parameter_shop="north 'east'")
        self.run_pass(self.node("a"))
        self.assertEqual((self.folder / "seen").read_text(), "$(touch oops); x|some data|north 'east'\n")

    def test_a_throttled_node_takes_no_job(self):
        self.commands(10)
        throttled = self.node("a", {"jppf.node.throttling.memory.threshold.active": "true", "node.memoryLimit": "1M"})
        ticket = self.trigger(throttled)
        self.assertEqual(throttled.api("agents/work")["state"], "throttled")
        self.node("b")
        self.wait_for_pass(throttled, ticket)
        self.assertEqual([job.node for job in self.jobs()], ["b"] * 10)

    def test_a_node_without_the_program_says_so_and_leaves_the_jobs_until_it_has_it(self):
        self.commands(5)
        self.agent(maxAttempts=1)
        lacking = self.node("a", {"agent.work.executeJob.command": "./later"})
        self.wait_for_status(lacking, lambda status: "a cannot run jobs" in status["error"], "the complaint")
        other = self.node("b")
        self.assertEqual(self.run_pass(other)["done"], 5)
        other.stop()
        ticket = self.trigger(lacking)
        (self.folder / "later").symlink_to("job")
        status = self.wait_for_pass(lacking, ticket)
        self.assertEqual((status["done"], status["dead_letters"], status["error"]), (5, 0, ""))

    def test_idle_agents_need_no_threads_of_their_own(self):
        for number in range(150):
            self.define_agent(f"idle{number}", 1)
            self.settings[f"agent.idle{number}.triggerOnStart"] = "false"
        self.commands(1)
        node = self.node("a")
        wait_until(lambda: all(agent["holder"] for agent in node.api("agents")["agents"]), "every lock")
        workers = [task.read_text() for task in Path(f"/proc/{node.pid}/task").glob("*/comm")].count("covey-worker\n")
        self.assertLess(workers, 30)

    def test_config_check_reports_the_agents_keys(self):
        self.orders(1)
        self.agent(executeJob_sql=COUNT_RUN, treads=4, queue="amqp://covey:hunter2@broker.example")
        self.settings["yfs.yfs.jms.session.disable.pooling"] = "N"
        words = [word for key, value in self.settings.items() for word in ("-D", f"{key}={value}")]
        shown = self.covey("config", "check", "--json", *words, status=2).stdout
        self.assertNotIn("hunter2", shown)
        report = json.loads(shown)
        self.assertEqual(report["settings"]["agent.work.numRecordsToBuffer"], 5000)
        self.assertIs(report["settings"]["yfs.jms.session.disable.pooling"], False)
        self.assertIn("did you mean agent.work.threads", " ".join(report["notes"]))


class Triggers(AgentTest):
    def test_a_cluster_that_starts_triggers_itself_once(self):
        self.commands(4)
        self.agent(triggerOnStart="true")
        with self.gate_shut():  # A node that starts after the first pass has ended would trigger another.
            nodes = [self.launch(name) for name in "abc"]
            self.wait_for_cluster(*nodes)
            for node in nodes:
                self.wait_for_status(node, lambda status: status["state"] == "running", "the first pass")
        self.wait_for_status(nodes[0], lambda status: status["state"] == "idle", "its end")
        self.assertEqual(self.run_pass(nodes[0])["state"], "idle")
        self.assertEqual(len(self.jobs()), 8)
        self.assertEqual(sum("this node has the lock" in node.log() for node in nodes), 1)

    def test_interval_and_cron_triggers_find_new_records(self):
        self.orders(1)
        self.agent(executeJob_sql=COUNT_RUN)
        for number, (key, value) in enumerate({"triggerInterval": "100ms", "triggerCron": "* * * * * ?"}.items()):
            node = self.node("a", {f"agent.work.{key}": value})
            self.sql(f"INSERT INTO orders(id) VALUES ({number + 2})")
            wait_until(lambda: self.run_counts() == {1: number + 2}, f"a pass by {key}")
            self.assertEqual(node.stop(), 0)

    def test_an_agent_with_a_cron_expression_does_not_run_when_its_node_starts(self):
        self.commands(1)
        del self.settings["agent.work.triggerOnStart"]
        self.agent(triggerCron="0 0 0 1 1 ? 2199")
        node = self.node("a")
        status = self.wait_for_status(node, lambda status: status["next_trigger"], "the plan")
        self.assertEqual((status["state"], status["passes"]), ("idle", 0))


class Sql(AgentTest):
    def fault(self, node):
        return self.command(node, "trigger", "--wait", status=1).stderr

    def check_faults_are_named(self):
        self.orders(5)
        self.agent(executeJob_sql="UPDATE oders SET runs = 1 WHERE id = :key")
        node = self.node("a")
        self.assertRegex(self.fault(node), r"agent\.work\.executeJob\.sql: .*oders")
        self.assertEqual(node.api("agents/work")["dead_letters"], 0)
        self.sql("CREATE TABLE oders(id integer, runs integer)")
        self.sql("ALTER TABLE orders RENAME TO gone")
        self.assertRegex(self.fault(node), r"agent\.work\.getJobs\.sql: .*orders")

    def test_faulty_sql_is_reported_with_its_key_on_sqlite(self):
        self.check_faults_are_named()

    def test_faulty_sql_is_reported_with_its_key_on_postgres(self):
        self.database = shared_postgres().database()
        self.check_faults_are_named()

    def test_a_missing_database_file_is_reported_and_not_created(self):
        self.agent(database=self.database, getJobs_sql="SELECT 1", executeJob_sql=COUNT_RUN)
        self.assertIn("agent.work.database: cannot open", self.fault(self.node("a")))
        self.assertFalse((self.folder / "orders.db").exists())

    def test_without_a_first_key_sqlite_starts_at_the_beginning(self):
        self.orders(5)
        self.agent(executeJob_sql=COUNT_RUN, firstKey="")
        self.assertEqual(self.run_pass(self.node("a"))["done"], 5)

    def test_without_a_first_key_postgres_asks_for_one(self):
        self.database = shared_postgres().database()
        self.orders(5)
        self.agent(executeJob_sql=COUNT_RUN, firstKey="")
        self.assertIn("set agent.work.firstKey", self.fault(self.node("a")))

    def test_a_parameter_in_another_style_ends_the_pass_at_once(self):
        self.orders(5)
        self.agent(executeJob_sql="UPDATE orders SET runs = 1 WHERE id = ?")
        self.assertRegex(self.fault(self.node("a")), r"agent\.work\.executeJob\.sql: .*unknown parameter")

    def test_a_query_that_changes_rows_is_not_run_for_a_replay(self):
        self.orders(2, "UPDATE orders SET allowed = 0 WHERE allowed = 9 RETURNING id")
        self.agent(executeJob_sql=COUNT_RUN, maxAttempts=1)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 2)
        self.assertIn("getJobs.sql changes rows", self.command(node, "replay", "--all", status=2).stderr)

    def test_a_query_without_the_last_key_serves_a_replay(self):
        self.orders(2, "SELECT id FROM orders WHERE runs = 0 ORDER BY id LIMIT :limit")
        self.sql("UPDATE orders SET allowed = 0")
        self.agent(executeJob_sql=COUNT_RUN, maxAttempts=1)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 2)
        self.sql("UPDATE orders SET allowed = 9")
        self.command(node, "replay", "1")
        status = self.wait_for_status(node, lambda status: status["dead_letters"] == 1, "the replay")
        self.assertEqual((status["error"], self.run_counts()), ("", {0: 1, 1: 1}))

    def test_a_replay_that_cannot_get_past_the_first_page_says_so(self):
        self.orders(1, "SELECT id FROM orders WHERE runs = 0 ORDER BY id LIMIT :limit")
        self.sql("UPDATE orders SET allowed = 0")
        self.agent(executeJob_sql=COUNT_RUN, maxAttempts=1, numRecordsToBuffer=2)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 1)
        self.sql("INSERT INTO orders(id) VALUES (-3), (-2), (-1)")
        self.command(node, "replay", "--all")
        self.wait_for_status(node, lambda status: "did not reach 1 of" in status["error"], "the replay")

    def test_a_cron_expression_that_is_over_or_differs_from_the_lock_holders_is_warned_of(self):
        self.commands(1)
        holder = self.node("a", {"agent.work.triggerCron": "0 0 12 * * ? 2020"})
        holder.wait_for_log("will never fire")
        self.holder_first([holder])
        self.node("b").wait_for_log("triggerCron is not set here")

    def test_a_query_that_never_ends_is_interrupted_on_sqlite(self):
        self.orders(1, ENDLESS_IF.format("true"))
        self.agent(executeJob_sql=COUNT_RUN, getJobs_timeout="50ms")
        self.assertIn("agent.work.getJobs.timeout", self.fault(self.node("a")))

    def test_a_statement_that_never_ends_fails_alone_on_sqlite(self):
        self.orders(3)
        self.agent(executeJob_sql=f"{COUNT_RUN}; {ENDLESS_IF.format(':key = 2')}", executeJob_timeout="100ms",
                   maxAttempts=1)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["failed"], 1)
        self.assertEqual(self.run_counts(), {0: 1, 1: 2})
        self.assertIn("interrupted after 100 ms", self.command(node, "failed").stdout)

    def test_a_statement_that_times_out_fails_alone_on_postgres(self):
        self.database = shared_postgres().database()
        self.orders(3)
        self.agent(executeJob_sql=f"SELECT pg_sleep(600) WHERE :key = 2; {COUNT_RUN}", executeJob_timeout="1s",
                   maxAttempts=1)
        self.assertEqual(self.run_pass(self.node("a"))["failed"], 1)
        self.assertEqual(self.run_counts(), {0: 1, 1: 2})


class Examples(AgentTest):
    def test_orders_are_scheduled_and_availability_follows(self):
        shop = sqlite3.connect(self.folder / "shop.db", isolation_level=None, timeout=60)
        self.addCleanup(shop.close)
        shop.executescript((EXAMPLES / "agents/shop.sql").read_text())
        self.start("node", "--config", EXAMPLES / "agents/shop.properties", "-D", f"node.basePort={self._ports['a']}",
                   "-D", f"multicastBasePort={self.settings['multicastBasePort']}").wait_for_log("is ready")
        for agent in ("schedule", "availability"):
            self.covey("agent", "trigger", "--wait", "--node", f"http://127.0.0.1:{self._ports['a']}", agent)

        def one(query):
            return shop.execute(query).fetchone()[0]
        self.assertEqual(one("SELECT group_concat(status) FROM (SELECT DISTINCT status FROM orders ORDER BY 1)"),
                         "backordered,scheduled")
        self.assertEqual(one("SELECT sum(reserved) FROM inventory"),
                         one("SELECT sum(quantity) FROM orders WHERE status = 'scheduled'"))
        self.assertEqual(one("SELECT count(*) FROM inventory JOIN availability USING (item)"
                             " WHERE available = on_hand - reserved"), 1000)
        self.assertEqual(one("SELECT count(*) FROM inventory_activity"), 0)

    def test_an_agent_in_cpp_runs_in_its_own_program(self):
        program = self.start(f"node.basePort={self._ports['a']}", f"multicastBasePort={self._ports['b']}",
                             program=os.path.join(os.path.dirname(COVEY), "example_prime_agent"))
        self.assertEqual(program.wait(), 0)
        self.assertEqual(program.lines(), ["9592 primes among 100000 numbers"])


class Benchmark(AgentTest):
    def test_it_reports_each_figure_and_leaves_no_rows_behind(self):
        self.database = shared_postgres().database()
        figures = self.covey_json("bench", "agent", "--jobs", 5000, "--store", self.database)
        for name in ("group", "store", "skip_locked", "updates"):
            self.assertGreater(figures[f"{name}_per_second"], 0)
        self.assertEqual(self.sql("SELECT to_regclass('covey_bench_rows') IS NULL"), [["t"]])

    def test_it_compares_a_handler_with_a_command_and_odbc_with_libpq(self):
        figures = self.covey_json("bench", "agent", "--handler", "--jobs", 1000, "--seconds", 0.5)
        self.assertGreater(figures["handler_ratio"], 0)
        store = shared_postgres().database()
        figures = self.covey_json("bench", "agent", "--jobs", 5000, "--store", store, "--odbc", odbc_url(store))
        self.assertGreater(figures["odbc_ratio"], 0)
