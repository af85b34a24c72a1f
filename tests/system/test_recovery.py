"""Nodes that are killed, frozen, doubled or drained, on the default SQLite store."""

import collections
import signal
import time
from pathlib import Path

from support import free_port, wait_until
from support.nodes import NodeTest
from support.side_by_side import SideBySide

LEVELS = ("manual", "resume", "restart", "terminate")


def load_tests(loader, *_):
    # The longest is last by name, and should start first.
    return SideBySide(list(loader.loadTestsFromTestCase(Recovery))[::-1])


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


class Recovery(NodeTest):
    def setUp(self):
        super().setUp()
        # Work stays where it was submitted unless a fault moves it.
        self.settings |= {"node.lease": "2s", "DistributionThreshold": 100, "MaxThreads": 4}

    def crash_in_second_step(self, node):
        """Returns the instances that were running, by level, and those that were waiting."""
        with self.holding("second"):
            running = {level: node.submit(level) for level in LEVELS}
            steps = self.wait_for_runs("second", len(LEVELS))
            waiting = node.submit_many("manual", 6)
            node.signal(signal.SIGKILL)
            wait_until(lambda: all(has_ended(step.pid) for step in steps), "the steps to end with their node")
        return running, waiting

    def check_recovered(self, heir, running, waiting):
        heir.wait_for_state("completed", running["resume"], running["restart"], *waiting)
        heir.wait_for_state("interrupted", running["manual"])
        heir.wait_for_state("terminated", running["terminate"])
        starts = {number: [run.step for run in self.runs(instance=number)] for number in [*running.values(), *waiting]}
        self.assertEqual(starts.pop(running["resume"]), ["first", "second", "second"])
        self.assertEqual(starts.pop(running["restart"]), ["first", "second", "first", "second"])
        self.assertEqual(starts, {number: ["first", "second"] for number in starts})
        self.assertEqual(self.runs("second", running["resume"])[-1].attempt, 2)

        self.covey("process", "resume", "--node", heir.url, running["manual"])
        heir.wait_for_state("completed", running["manual"])
        for level in ("manual", "resume", "restart"):
            self.assertEqual(heir.result(running[level]), "in first second")

    def define_levels(self):
        for level in LEVELS:
            self.define(level, "first", "second", recovery=level)

    def test_a_dead_nodes_work_moves_to_the_survivor_by_its_recovery_level(self):
        self.define_levels()
        a, b = self.cluster("a", "b")
        self.check_recovered(b, *self.crash_in_second_step(a))

    def test_a_lone_node_that_restarts_under_its_name_loses_nothing(self):
        self.define_levels()
        self.settings["node.lease"] = "1s"
        work = self.crash_in_second_step(self.node("a"))
        self.check_recovered(self.node("a"), *work)

    def test_a_frozen_owners_result_is_refused_and_it_carries_on(self):
        self.define("work", "only", recovery="resume")
        a, b = self.cluster("a", "b")
        with self.holding("only"):
            number = a.submit("work")
            self.wait_for_runs("only", 1)
            self.freeze(a)
        b.wait_for_state("completed", number)
        a.thaw()
        a.wait_for_log("lease ran out")
        a.wait_for_state("completed", a.submit("work"))
        self.assertEqual(a.outcomes(number), ["a interrupted", "b only ok"])

    def test_a_memory_store_that_was_frozen_leaves_nothing_running(self):
        self.define("work", "only", recovery="resume")
        self.settings |= {"store.url": "memory", "step.only.preferredNode": "b"}
        a, b = self.cluster("a", "b")
        with self.holding("only"):
            number = a.submit("work")
            self.wait_for_runs("only", 1)
            a.freeze()
            wait_until(lambda: "a" not in b.states(), "the frozen node's removal")
        a.thaw()
        a.wait_for_state("completed", number)

    def test_a_job_that_kills_its_node_is_parked_and_its_neighbours_finish(self):
        self.define("work", "only", recovery="resume")
        self.define("deadly", "kill", recovery="resume")
        self.settings |= {"node.lease": 500, "step.kill.command": "sh -c './step kill; kill -KILL $PPID'"}
        node = self.node("a")
        with self.holding("only"):
            neighbours = node.submit_many("work", 3)
            self.wait_for_runs("only", 3)
            with self.holding("kill"):
                deadly = node.submit("deadly")
            self.assertEqual(node.wait(), -signal.SIGKILL)
        for _ in range(2):
            self.assertEqual(self.launch("a").wait(), -signal.SIGKILL)
        node = self.node("a")
        node.wait_for_state("interrupted", deadly)
        node.wait_for_state("completed", *neighbours)
        self.assertEqual([run.attempt for run in self.runs("kill")], [1, 2, 3])
        self.assertIn("started 3 times", node.instance(deadly)["error"])

    def test_a_second_node_of_one_name_is_refused(self):
        self.define("work", "only")
        self.settings["node.lease"] = "6s"
        first = self.node("a")
        with self.holding("only"):
            number = first.submit("work")
            twin = self.launch("a", {"node.basePort": free_port(2)})
            self.assertEqual(twin.wait(), 1)
        self.assertIn("another running node is named a", twin.log())
        first.wait_for_state("completed", number)
        self.assertEqual(first.outcomes(number), ["a only ok"])

    def test_a_frozen_node_whose_name_was_taken_stops_when_it_wakes(self):
        self.define("work", "only", recovery="resume")
        self.settings["node.lease"] = "1s"
        old = self.node("a")
        with self.holding("only"):
            number = old.submit("work")
            self.wait_for_runs("only", 1)
            self.freeze(old)
        new = self.node("a", {"node.basePort": free_port(2)})
        new.wait_for_state("completed", number)
        old.thaw()
        self.assertEqual(old.wait(), 1)
        self.assertEqual(new.outcomes(number), ["a interrupted", "a only ok"])

    def test_jobs_that_run_or_wait_for_ten_leases_start_once(self):
        self.define("work", "only", recovery="resume")
        self.settings |= {"node.lease": "1s", "MaxThreads": 1}
        a, _ = self.cluster("a", "b")
        with self.holding("only"):
            numbers = a.submit_many("work", 3)
            self.wait_for_runs("only", 1)
            time.sleep(10)  # The time itself is the subject.
        a.wait_for_state("completed", *numbers)
        self.assertEqual([(run.instance, run.node) for run in self.runs()], [(number, "a") for number in numbers])

    def test_a_drained_node_ends_its_running_steps_and_hands_the_rest_over(self):
        self.define("work", "first", "second")
        self.settings |= {"node.lease": "60s", "MaxThreads": 1}
        a, b = self.cluster("a", "b")
        with self.holding("first"):
            running, *waiting = a.submit_many("work", 5)
            self.wait_for_runs("first", 1)
            drain = self.start("drain", "--node", a.url)
            b.wait_until(lambda: b.states()["a"] == "draining", "word of the drain")
            self.covey("submit", "--node", a.url, "work", "step", status=1)
            self.assertTrue(a.running())
        self.assertEqual((a.wait(), drain.wait()), (0, 0))
        b.wait_for_state("completed", running, *waiting)
        self.assertEqual(b.outcomes(running), ["a first ok", "b second ok"])
        for number in waiting:
            self.assertEqual(b.outcomes(number), ["b first ok", "b second ok"])

    def test_a_rolling_restart_repeats_nothing(self):
        self.define("work", "first", "second")
        self.settings |= {"node.lease": "60s", "DistributionThreshold": 10, "MaxThreads": 2}
        nodes = self.cluster("a", "b", "c")
        numbers = []
        for place, node in enumerate(nodes):
            numbers += node.submit_many("work", 30)
            self.assertEqual(node.stop(), 0)
            nodes[place] = self.node(node.name)
        nodes[0].wait_for_state("completed", *numbers)
        starts = collections.Counter((run.instance, run.step) for run in self.runs())
        self.assertEqual(starts, {(number, step): 1 for number in numbers for step in ("first", "second")})
