"""A pass that succeeds has run every job once, whatever the query, and whoever else is started or changed."""

import collections

from support import wait_until
from support.agents import ALL_ORDERS, COUNT_RUN, AgentTest
from support.postgres import PrivatePostgres, query, shared_postgres
from support.side_by_side import SideBySide


def load_tests(loader, *_):
    shared_postgres()
    cases = (Queries, ChangesInMidPass, TwoSqliteFiles, TwoPostgresDatabases, ClaimsOnSqlite, ClaimsOnPostgres,
             TheStoreByAnotherName)
    return SideBySide(test for case in cases for test in loader.loadTestsFromTestCase(case))


class Queries(AgentTest):
    def check_fails(self, get_jobs, words):
        self.orders(12, get_jobs)
        self.agent(executeJob_sql=COUNT_RUN, numRecordsToBuffer=4)
        said = self.command(self.node("a"), "trigger", "--wait", status=1).stderr
        self.assertRegex(said, f"agent.work.getJobs.sql: .*{words}")

    def test_another_order_fails_although_each_page_rises(self):
        self.check_fails(ALL_ORDERS.replace("BY id", "BY id % 3, id"), "could skip rows")

    def test_a_key_that_repeats_across_the_end_of_a_page_fails(self):
        self.check_fails("SELECT id FROM (SELECT id FROM orders UNION ALL SELECT 4) WHERE id > :last_key"
                         " ORDER BY id LIMIT :limit", "have the key '4'")

    def test_pages_of_one_row_with_an_inclusive_comparison_miss_nothing(self):
        self.orders(5, ALL_ORDERS.replace(">", ">="))
        self.agent(executeJob_sql=COUNT_RUN, numRecordsToBuffer=1)
        self.command(self.node("a"), "trigger", "--wait")
        self.assertEqual(self.run_counts(), {1: 5})


class ChangesInMidPass(AgentTest):
    def drain_in_mid_pass(self, queue):
        self.commands(40)
        self.agent(queue=queue, numRecordsToBuffer=15)
        node = self.node("a")
        with self.gate_shut():
            ticket = self.trigger(node)
            self.wait_until_busy(node)
            node.api("drain", b"")
            node.wait_for_log("draining")
        self.assertEqual(node.wait(), 0)
        self.assertLess(len(self.jobs()), 40)
        return ticket

    def check_queue_change(self, before, after):
        ticket = self.drain_in_mid_pass(before)
        self.agent(queue=after)
        status = self.wait_for_pass(self.node("a"), ticket)
        self.assertEqual(sorted(job.key for job in self.jobs()), list(range(1, 41)))
        self.assertEqual((status["done"], status["error"]), (40, ""))

    def test_from_the_group_queue_to_the_stores(self):
        self.check_queue_change("group", "store")

    def test_from_the_stores_queue_to_the_group(self):
        self.check_queue_change("store", "group")

    def test_jobs_that_were_left_in_the_store_run_once_through_more_handovers(self):
        ticket = self.drain_in_mid_pass("store")
        self.agent(queue="group")
        for _ in range(2):
            before = len(self.jobs("started"))
            with self.gate_shut():
                node = self.node("a")
                wait_until(lambda: len(self.jobs("started")) > before, "a job")
                node.api("drain", b"")
                node.wait_for_log("draining")
            self.assertEqual(node.wait(), 0)
        self.wait_for_pass(self.node("a"), ticket)
        self.assertEqual(sorted(job.key for job in self.jobs()), list(range(1, 41)))

    def test_another_query_ends_the_pass_with_an_error(self):
        ticket = self.drain_in_mid_pass("store")
        self.agent(getJobs_sql=ALL_ORDERS.replace("WHERE", "WHERE id <> 7 AND"))
        self.assertIn("changed in mid-pass", self.wait_for_pass(self.node("a"), ticket)["error"])
        self.assertEqual(len(self.jobs()), len({job.key for job in self.jobs()}))

    def test_another_layout_and_spelling_change_nothing(self):
        ticket = self.drain_in_mid_pass("store")
        self.agent(getJobs_sql=ALL_ORDERS.replace(" ", "  "), database="sqlite:./orders.db", parameter_unused=1)
        self.assertEqual(self.wait_for_pass(self.node("a"), ticket)["error"], "")
        self.assertEqual(sorted(job.key for job in self.jobs()), list(range(1, 41)))

    def test_a_node_with_another_queue_takes_no_jobs_and_says_so(self):
        self.commands(10)
        holder = self.node("a", {"agent.work.queue": "store"})
        self.run_pass(holder)
        other = self.node("b", {"agent.work.queue": "group"})
        self.wait_for_status(other, lambda status: "takes no jobs" in status["error"], "the complaint")
        self.assertEqual(self.run_pass(holder)["done"], 10)
        self.assertEqual({job.node for job in self.jobs()}, {"a"})


class TwoSqliteFiles(AgentTest):
    """Two databases have the same orders. The node `a` fetches from the first, and runs no jobs."""

    def new_database(self, name):
        return f"sqlite:{self.folder}/{name}.db"

    def begin_pass(self, queue):
        self.first, self.second = self.new_database("first"), self.new_database("second")
        for self.database in (self.second, self.first):
            self.orders(20)
        self.agent(executeJob_sql=COUNT_RUN, queue=queue)
        holder = self.node("a", {"agent.work.threads": 0})
        ticket = self.trigger(holder)
        self.wait_for_status(holder, lambda status: status["pending"] == 20, "the jobs")
        return holder, ticket

    def counts(self):
        return [self.run_counts() for self.database in (self.first, self.second)]

    def check_another_worker(self, queue):
        holder, ticket = self.begin_pass(queue)
        self.wait_for_status(holder, lambda status: "no node takes" in status["error"], "the complaint")
        other = self.node("b", {"agent.work.database": self.second})
        self.wait_for_status(other, lambda status: "another database" in status["error"], "the complaint")
        self.node("c")
        self.assertEqual(self.wait_for_pass(holder, ticket)["error"], "")
        self.assertEqual(self.counts(), [{1: 20}, {0: 20}])

    def check_another_lock_holder(self, queue):
        holder, ticket = self.begin_pass(queue)
        holder.stop()
        other = self.node("b", {"agent.work.database": self.second})
        self.assertIn("not the one in which the pass began", self.wait_for_pass(other, ticket)["error"])
        self.assertEqual(self.counts(), [{0: 20}, {0: 20}])
        self.assertEqual(self.run_pass(other)["error"], "")
        self.assertEqual(self.counts(), [{0: 20}, {1: 20}])

    def test_a_worker_of_the_group_queue_runs_no_job_in_another_database(self):
        self.check_another_worker("group")

    def test_a_worker_of_the_stores_queue_runs_no_job_in_another_database(self):
        self.check_another_worker("store")

    def test_a_new_lock_holder_takes_no_cursor_into_another_database(self):
        self.check_another_lock_holder("group")

    def test_a_new_lock_holder_takes_no_queued_job_into_another_database(self):
        self.check_another_lock_holder("store")


class TwoPostgresDatabases(TwoSqliteFiles):
    def new_database(self, name):
        return shared_postgres().database()


class ClaimsOnSqlite(AgentTest):
    def test_a_second_cluster_is_refused_until_the_first_has_stopped(self):
        self.commands(5)
        first = self.node("a")
        self.run_pass(first)
        for settings in ({"store.url": "memory"}, {"store.url": "sqlite:other.db"}):
            second = self.node(f"b{len(self._launched)}", settings)
            said = self.command(second, "trigger", "--wait", status=1).stderr
            self.assertIn("another cluster runs agent work", said)
        self.assertEqual(len(self.jobs()), 5)
        first.kill()
        self.command(second, "trigger", "--wait")
        self.assertEqual(len(self.jobs()), 10)

    def test_a_copy_of_the_store_replays_nothing_and_keeps_its_dead_letters(self):
        self.commands(2)
        self.agent(maxAttempts=1)
        self.write("bad-1", "")
        self.run_pass(self.node("a"))
        self.covey("store", "backup", "sqlite:covey.db", "copy.db")
        clone = self.node("a2", {"store.url": "sqlite:copy.db", "node.name": "a"})
        self.command(clone, "replay", "--all")
        status = self.wait_for_status(clone, lambda status: "another cluster runs" in status["error"], "the refusal")
        self.assertEqual((status["dead_letters"], len(self.jobs("started"))), (1, 2))

    def test_a_frozen_coordinator_of_memory_stores_does_not_lock_its_own_cluster_out(self):
        self.settings["store.url"] = "memory"
        self.commands(2)
        holder, other = self.holder_first(self.cluster("a", "b"))
        self.run_pass(other)
        holder.freeze()
        self.wait_for_status(other, lambda status: status["holder"] == other.name, "the lock")
        self.assertEqual(self.run_pass(other)["error"], "")

    def test_a_copy_of_the_store_drops_the_jobs_that_were_queued_in_it(self):
        self.commands(5)
        self.agent(queue="store")
        original = self.node("a")
        with self.gate_shut():
            ticket = self.trigger(original)
            self.wait_until_busy(original)
            self.covey("store", "backup", "sqlite:covey.db", "copy.db")
            clone = self.node("a2", {"store.url": "sqlite:copy.db", "node.name": "a"})
            self.assertIn("another cluster runs", self.wait_for_pass(clone, ticket)["error"])
        self.wait_for_pass(original, ticket)
        self.assertEqual(collections.Counter(job.key for job in self.jobs("started")), {key: 1 for key in range(1, 6)})


class ClaimsOnPostgres(ClaimsOnSqlite):
    def setUp(self):
        super().setUp()
        self.database = shared_postgres().database()

    def test_nodes_still_share_the_claim_after_their_stores_server_has_restarted(self):
        server = self.enterContext(PrivatePostgres())
        self.settings["store.url"] = server.database()
        self.orders(2000, ALL_ORDERS)
        self.agent(executeJob_sql=COUNT_RUN, batchSize=10, queue="store")
        nodes = self.cluster("a", "b")
        self.run_pass(nodes[0])
        server.stop()
        server.start()
        late = self.node("c")
        self.wait_for_cluster(*nodes, late)
        self.assertEqual(self.run_pass(late)["error"], "")
        self.assertEqual(self.run_counts(), {2: 2000})


class TheStoreByAnotherName(AgentTest):
    """A trigger on the store's queue shows whether a job and its removal were one transaction."""

    def setUp(self):
        super().setUp()
        self.settings["store.url"] = self.database = shared_postgres().database()
        self.orders(3, ALL_ORDERS)
        self.agent(executeJob_sql="INSERT INTO seen SELECT txid_current(), :key", batchSize=1)
        self.sql("CREATE TABLE seen(xid bigint, key text); CREATE TABLE removed(xid bigint)")

    def test_another_spelling_and_search_path_still_give_one_transaction(self):
        self.sql("CREATE SCHEMA shop; ALTER TABLE orders SET SCHEMA shop; ALTER TABLE seen SET SCHEMA shop")
        self.agent(database=self.database.replace("postgresql:", "postgres:") + "?options=-csearch_path%3Dshop")
        node = self.node("a")
        self.sql("""CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                    AS 'BEGIN INSERT INTO public.removed SELECT txid_current(); RETURN NULL; END';
                    CREATE TRIGGER note AFTER DELETE ON covey_agent_jobs FOR EACH ROW EXECUTE FUNCTION note()""")
        self.assertEqual(self.run_pass(node)["error"], "")
        self.assertEqual(self.sql("SELECT count(DISTINCT key) FROM shop.seen JOIN removed USING (xid)"), [["3"]])

    def test_another_database_on_the_same_server_gets_the_group_queue(self):
        self.agent(database=shared_postgres().database())
        self.assertEqual(self.node("a").api("agents/work")["queue"], "group")

    def test_a_user_who_may_not_change_the_queue_is_told(self):
        query(self.database, "CREATE ROLE clerk LOGIN PASSWORD 'clerk'; GRANT ALL ON orders, seen TO clerk")
        self.agent(database="postgresql://clerk:clerk@" + self.database.split("@")[1])
        node = self.node("a")
        self.assertIn("DELETE on public.covey_agent_jobs", self.run_pass(node)["error"])
        self.sql("GRANT SELECT, UPDATE, DELETE ON covey_agent_jobs TO clerk")
        self.assertEqual(self.run_pass(node)["done"], 3)
