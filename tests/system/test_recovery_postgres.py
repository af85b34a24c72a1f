"""Faults at chosen moments of a commit, and outages of the store."""

import concurrent.futures
import time
import unittest

from support import wait_until
from support.nodes import NodeTest
from support.postgres import query, shared_postgres
from support.side_by_side import SideBySide

# Holds a commit at the server while `holds` has a row for its process and stage.
HOLDS = """
CREATE TABLE holds(process text, stage text, fails boolean DEFAULT false);
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  reached text := CASE WHEN TG_OP = 'INSERT' THEN 'submit' WHEN NEW.owner <> OLD.owner THEN 'handoff'
                       WHEN NEW.state = 1 THEN 'start' ELSE 'finish' END;
  failing boolean;
BEGIN
  SELECT fails INTO failing FROM holds WHERE process = NEW.process AND stage = reached;
  WHILE EXISTS (SELECT FROM holds WHERE process = NEW.process AND stage = reached) LOOP
    PERFORM pg_advisory_xact_lock_shared(hashtext(NEW.process)), pg_sleep(0.05);
  END LOOP;
  IF failing THEN RAISE 'rolled back'; END IF;
  RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER hold AFTER INSERT OR UPDATE ON covey_instances INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION hold();
"""


def load_tests(loader, *_):
    return unittest.TestSuite([loader.loadTestsFromTestCase(FaultsOfMany),
                               SideBySide(loader.loadTestsFromTestCase(FaultsOfOneNode))])


class PostgresTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.server = shared_postgres()
        self.url = self.server.database()
        self.settings |= {"store.url": self.url, "node.lease": "2s", "DistributionThreshold": 100}
        self.define("work", "only", recovery="resume")

    def wait_for_held_commits(self, count):
        held = ("SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database"
                " WHERE locktype = 'advisory' AND mode = 'ShareLock' AND datname = current_database()")
        wait_until(lambda: query(self.url, held) == [[str(count)]], f"{count} held commits")


class FaultsOfMany(PostgresTest):
    """These need the server to themselves."""

    def test_a_kill_on_either_side_of_any_commit_loses_nothing(self):
        # One node for each moment, with a process of its own name.
        victims = {f"{stage}-{'lost' if fails else 'kept'}": (stage, fails)
                   for stage in ("submit", "handoff", "start", "finish") for fails in (False, True)}
        for name, (stage, _) in victims.items():
            self.define(name, name, recovery="resume", preferredNode="heir" if stage == "handoff" else name)
        self.define("receiver", "receiver", recovery="resume", preferredNode="receiver")
        self.settings |= {"store.timeout": "60s", "node.lease": "3s"}
        heir, receiver, *nodes = self.cluster("heir", "receiver", *victims)
        holds = [f"('{name}', '{stage}', {fails})" for name, (stage, fails) in victims.items()]
        query(self.url, f"{HOLDS} INSERT INTO holds VALUES ('receiver', 'handoff', false), {', '.join(holds)}")

        with concurrent.futures.ThreadPoolExecutor(len(nodes)) as clients:
            replies = {node.name: clients.submit(node.submit, node.name, key="k") for node in nodes}
            heir.submit("receiver", key="k")
            self.wait_for_held_commits(len(nodes) + 1)
            acknowledged = {name: reply.result() for name, reply in replies.items() if victims[name][0] != "submit"}
            for node in (receiver, *nodes):
                node.kill()
        query(self.url, "DELETE FROM holds")
        self.wait_for_held_commits(0)
        self.assertTrue(replies["submit-lost"].exception() and replies["submit-kept"].exception())
        self.assertEqual({row["process"] for row in heir.instances()}, {"receiver", *victims} - {"submit-lost"})

        # A client that heard nothing submits again under its key.
        numbers = {name: heir.submit(name, key="k") for name in ("receiver", *victims)}
        self.assertLessEqual(acknowledged.items(), numbers.items())
        heir.wait_for_state("completed", *numbers.values())
        self.assertEqual(len(heir.instances()), len(numbers))
        for name, number in numbers.items():
            with self.subTest(name):
                self.assertEqual(heir.result(number), f"in {name}")
                self.assertEqual(sum(line.endswith(" ok") for line in heir.outcomes(number)), 1)
                self.assertEqual(len(self.runs(name)), 2 if name == "finish-lost" else 1)

    def test_an_outage_between_a_steps_end_and_its_commit_costs_no_repeat_and_no_lease(self):
        self.settings["MaxThreads"] = 1
        a, b = self.cluster("a", "b")
        leases = "SELECT name, holder, token FROM covey_leases ORDER BY name"
        before = query(self.url, leases)
        with self.holding("only"):
            numbers = a.submit_many("work", 2)
            self.wait_for_runs("only", 1)
            self.server.crash()
        try:
            for node in (a, b):
                node.wait_for_log("the store is unreachable")
            self.assertFalse(a.ready())
            time.sleep(2.5)  # Longer than a lease.
            self.assertEqual(len(self.runs()), 1)
            a.freeze()  # So that the other is back first, and finds a lease that has long stood still.
        finally:
            self.server.start()
        b.wait_for_log("the store is back")
        a.thaw()
        b.wait_for_state("completed", *numbers)
        self.assertEqual([run.instance for run in self.runs()], numbers)
        self.assertEqual(b.outcomes(numbers[0]), ["a only ok"])
        self.assertEqual(query(self.url, leases), before)


class FaultsOfOneNode(PostgresTest):
    def test_a_commit_whose_reply_is_lost_completes_once(self):
        node = self.node("a", {"store.timeout": "1s", "node.lease": "60s"})
        query(self.url, f"{HOLDS} INSERT INTO holds VALUES ('work', 'finish')")
        number = node.submit("work")
        self.wait_for_held_commits(1)
        node.wait_for_log("the store is unreachable")
        query(self.url, "DELETE FROM holds")
        node.wait_for_log("the store is back")
        node.wait_for_state("completed", number, node.submit("work"))
        self.assertEqual(node.outcomes(number), ["a only ok"])
        self.assertEqual(len(self.runs(instance=number)), 1)

    def test_a_node_cut_off_from_the_store_starts_nothing_and_carries_on_when_it_returns(self):
        self.settings["MaxThreads"] = 1
        query(self.url, "CREATE ROLE cut SUPERUSER LOGIN PASSWORD 'cut'")
        a = self.launch("a", {"store.url": f"postgresql://cut:cut@{self.url.partition('@')[2]}"})
        b = self.launch("b")
        self.wait_for_cluster(a, b)
        with self.holding("only"):
            running, waiting = a.submit_many("work", 2)
            self.wait_for_runs("only", 1)
            query(self.url, "ALTER ROLE cut NOLOGIN;"
                            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'cut'")
            a.wait_for_log("the store is unreachable")
        b.wait_for_state("completed", running, waiting)
        self.assertEqual(b.states()["a"], "throttled")

        query(self.url, "ALTER ROLE cut LOGIN")
        self.wait_for_cluster(a, b)
        later = a.submit("work")
        a.wait_for_state("completed", later)
        self.assertEqual(a.outcomes(running), ["a interrupted", "b only ok"])
        self.assertEqual([run.instance for run in self.runs() if run.node == "a"], [running, later])

    def test_a_node_that_wakes_while_its_vacant_lease_is_locked_carries_on(self):
        a, _ = self.cluster("a", "b")
        a.freeze()
        lease = "SELECT holder = '' FROM covey_leases WHERE name = 'node/a'"
        wait_until(lambda: query(self.url, lease) == [["t"]], "the lease to be revoked")
        sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        with concurrent.futures.ThreadPoolExecutor() as pool:
            # A takeover locks the row like this.
            locker = pool.submit(query, self.url, f"BEGIN; {lease} FOR SHARE; SELECT pg_sleep(3); COMMIT")
            wait_until(lambda: locker.done() or query(self.url, sleeping) == [["1"]], "the lock")
            a.thaw()
            locker.result()
        a.wait_for_log("it carries on")
        a.wait_for_state("completed", a.submit("work"))

    def test_a_start_that_is_confirmed_only_after_a_takeover_runs_nothing(self):
        self.define("once", "only", recovery="manual")
        a, b = self.cluster("a", "b")
        query(self.url, f"{HOLDS} INSERT INTO holds VALUES ('once', 'start')")
        number = a.submit("once")
        self.wait_for_held_commits(1)
        a.freeze()
        query(self.url, "DELETE FROM holds")
        b.wait_for_state("interrupted", number)
        self.covey("process", "resume", "--node", b.url, number)
        b.wait_for_state("completed", number)
        a.thaw()
        a.wait_for_state("completed", a.submit("work"))
        self.assertEqual([run.node for run in self.runs(instance=number)], ["b"])
