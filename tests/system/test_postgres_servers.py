"""A store behind PgBouncer, on a pair of servers that fails over, and on servers with unusual settings."""

import concurrent.futures
import signal
import unittest
import urllib.error

from support import wait_until
from support.nodes import NodeTest
from support.postgres import PrivatePgBouncer, PrivatePostgres, query, shared_postgres
from support.side_by_side import SideBySide

# Adds a row whenever a repeated commit finds its receipt.
NOTE_REPEATS = """
CREATE TABLE repeats();
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO repeats DEFAULT VALUES; RETURN NULL; END $$;
CREATE TRIGGER note AFTER UPDATE ON covey_commit_receipts FOR EACH ROW EXECUTE FUNCTION note();
"""


def load_tests(loader, *_):
    shared_postgres()  # It must be started by a thread that outlasts the tests.
    return unittest.TestSuite([SideBySide(loader.loadTestsFromTestCase(kind)) for kind in (OneServer, Failover)])


class StoreTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.define("work", "one", "two", recovery="resume")

    def refusal(self, call, *arguments, **keywords):
        with self.assertRaises(urllib.error.HTTPError) as caught:
            call(*arguments, **keywords)
        with caught.exception as answer:
            return answer.code, answer.read().decode()


class OneServer(StoreTest):
    def setUp(self):
        super().setUp()
        self.server = shared_postgres()
        self.url = self.settings["store.url"] = self.server.database()

    def through_pgbouncer(self, mode, size):
        pooled = self.enterContext(PrivatePgBouncer(self.server, mode, size)).url(self.url)
        self.settings["store.url"] = pooled
        nodes = self.cluster("a", "b", "c")
        with concurrent.futures.ThreadPoolExecutor(30) as clients:
            numbers = list(clients.map(lambda node: node.submit("work"), nodes * 20))
        nodes[0].wait_for_state("completed", *numbers)
        self.assertEqual(len(self.runs()), 120)
        return pooled, nodes

    def test_transaction_pooling_leaves_no_state_on_the_server(self):
        pooled, _ = self.through_pgbouncer("transaction", 1)
        self.assertEqual(query(pooled, "SELECT name FROM pg_prepared_statements"), [])
        changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
        self.assertEqual(query(pooled, changed), [])

    def test_three_nodes_fit_a_session_pool_of_twenty_and_close_what_is_idle(self):
        pooled, nodes = self.through_pgbouncer("session", 20)
        # A session that PgBouncer has taken back has been reset.
        held = ("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                " AND query <> 'DISCARD ALL' AND pid <> pg_backend_pid()")
        wait_until(lambda: int(query(self.url, held)[0][0]) <= 9, "idle connections to be closed")

    def test_a_publication_of_all_tables(self):
        query(self.url, "CREATE PUBLICATION everything FOR ALL TABLES")
        node = self.lone_node("a")
        node.wait_for_state("completed", node.submit("work", key="k"))
        keyless = ("SELECT relname FROM pg_class c WHERE relkind = 'r' AND relname LIKE 'covey%'"
                   " AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)")
        self.assertEqual(query(self.url, keyless), [])

    def test_a_latin1_database_is_refused(self):
        node = self.launch("a", {"store.url": self.server.database("ENCODING LATIN1 TEMPLATE template0")})
        self.assertEqual(node.wait(), 2)
        node.wait_for_log("has the encoding LATIN1")

    def test_a_store_that_fails_submissions_makes_its_node_unready(self):
        node = self.lone_node("a")
        query(self.url, "ALTER TABLE covey_documents RENAME TO mislaid")
        status, text = self.refusal(node.submit, "work", patience=0)
        self.assertEqual(status, 503)
        self.assertIn("covey_documents", text)
        self.assertFalse(node.ready())
        query(self.url, "ALTER TABLE mislaid RENAME TO covey_documents")
        node.wait_for_state("completed", node.submit("work"))

    def test_a_result_that_the_store_rejects_halts_only_its_own_instance(self):
        node = self.lone_node("a")
        query(self.url, "ALTER TABLE covey_documents ADD CHECK (data <> 'bad one' AND data <> 'worse')")
        self.assertEqual(self.refusal(node.submit, "work", "worse")[0], 400)
        with self.holding("one"):
            bad = node.submit("work", "bad")
            good = node.submit_many("work", 20)
        node.wait_for_state("completed", *good)
        node.wait_for_state("halted", bad)
        self.assertIn("check constraint", node.instance(bad)["error"])
        self.assertEqual(node.instance(bad)["step_name"], "one")

    def test_a_store_that_rejects_every_result_loses_none(self):
        node = self.lone_node("a")
        query(self.url, "ALTER TABLE covey_history ADD CONSTRAINT broken CHECK (false) NOT VALID")
        numbers = node.submit_many("work", 60)
        wait_until(lambda: not node.ready(), "the node to stop starting steps")
        query(self.url, "ALTER TABLE covey_history DROP CONSTRAINT broken")
        wait_until(lambda: not node.instances(state="waiting,running"), "the end of all instances")
        self.assertLessEqual(len(node.instances(state="halted")), 1)
        self.assertEqual(len(self.runs("one")), len(numbers))

    def test_a_result_waits_while_the_store_rejects_every_change_to_its_instance(self):
        node = self.lone_node("a")
        with self.holding("one"):
            stuck = node.submit("work")
            self.wait_for_runs("one", 1)
            query(self.url, f"ALTER TABLE covey_instances ADD CONSTRAINT frozen CHECK (id <> {stuck}) NOT VALID")
        node.wait_for_log("the store declines a result")
        node.wait_for_state("completed", node.submit("work"))
        query(self.url, "ALTER TABLE covey_instances DROP CONSTRAINT frozen")
        wait_until(lambda: node.instance(stuck)["state"] != "running", "the instance to go on")
        self.assertEqual(len(self.runs("one", stuck)), 1)


class Failover(StoreTest):
    def setUp(self):
        super().setUp()
        self.primary = self.enterContext(PrivatePostgres(settings={"synchronous_commit": "local"}))
        self.name = self.primary.database().rpartition("/")[2]
        self.standby = self.enterContext(PrivatePostgres(standby_of=self.primary))
        self.wait_for_standby("async")

    def wait_for_standby(self, state):
        states = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
        wait_until(lambda: query(self.primary.url("postgres"), states) == [[state]], f"a {state} standby")

    def synchronise(self):
        query(self.primary.url("postgres"), "ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
        self.wait_for_standby("sync")

    def use(self, *servers):
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        self.settings["store.url"] = f"postgresql://covey:{self.primary.password}@{hosts}/{self.name}"

    def test_a_url_that_lists_the_standby_first_and_a_standby_that_is_not_synchronous(self):
        self.use(self.standby, self.primary)
        node = self.lone_node("a")
        node.wait_for_state("completed", node.submit("work"))
        self.assertIn("a failover can lose", " ".join(node.api("status")["warnings"]))

    def test_nothing_is_acknowledged_that_the_standby_lacks(self):
        self.synchronise()
        self.use(self.primary, self.standby)
        node = self.lone_node("a", {"node.lease": "60s"})
        node.wait_for_state("completed", node.submit("work"))
        url = self.primary.url(self.name)
        query(url, NOTE_REPEATS)
        self.standby.crash()
        with concurrent.futures.ThreadPoolExecutor(1) as client:
            answer = client.submit(node.submit, "work", key="late", patience=60000)

            def repeats_after_cancelling_waits():
                """A commit whose wait is cancelled becomes visible, though the standby lacks it."""
                return query(url, "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = "
                                  "'SyncRep'; SELECT count(*) FROM repeats")[1] != ["0"]

            wait_until(lambda: answer.done() or repeats_after_cancelling_waits(), "the commit to be repeated")
            self.assertFalse(answer.done())
            self.primary.crash()
            self.standby.start()
            self.standby.promote()
            number = answer.result()
        node.wait_for_state("completed", number)
        self.assertEqual(node.instance(number)["key"], "late")

    def test_a_primary_that_falls_silent_costs_no_lease(self):
        self.synchronise()
        self.use(self.primary, self.standby)
        a, b = self.cluster("a", "b")
        a.wait_for_state("completed", *a.submit_many("work", 20))
        leases = "SELECT name, holder, token FROM covey_leases ORDER BY name"
        before = query(self.primary.url(self.name), leases)
        self.primary.signal_all(signal.SIGSTOP)
        self.addCleanup(self.primary.signal_all, signal.SIGCONT)
        self.standby.promote()
        for node in (a, b):
            node.wait_for_log("the store is back")
            node.wait_for_state("completed", node.submit("work"))
        self.assertEqual(query(self.standby.url(self.name), leases), before)
