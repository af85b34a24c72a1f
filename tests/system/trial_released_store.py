"""Stores that the released build wrote, whose covey is at $COVEY_RELEASED. `tools/test-long released` runs it."""

import collections
import os
import urllib.error
from unittest import mock

from support import COVEY, wait_until
from support.agents import AgentTest
from support.postgres import shared_postgres

RELEASED = os.environ["COVEY_RELEASED"]


class UpgradeOnSqlite(AgentTest):
    def setUp(self):
        super().setUp()
        self.settings["MaxThreads"] = 1
        self.define("work", "first", "second")
        self.commands(30)
        self.program = RELEASED

    def stand_by(self, name):
        self.program = COVEY
        node = self.launch(name)
        node.wait_for_log("standing by: nodes of the previous release")
        self.assertFalse(node.ready())
        return node

    def test_nodes_are_replaced_one_at_a_time_while_they_work(self):
        old = self.cluster("a", "b")
        done = old[0].submit("work", "kept", key="k", label="Order 17")
        old[0].wait_for_state("completed", done)
        with self.holding("second"), self.gate_shut():
            numbers = old[0].submit_many("work", 20)
            ticket = self.trigger(old[0])
            self.wait_until_busy(*old)
            new = self.stand_by("c")
            with self.assertRaisesRegex(urllib.error.HTTPError, "503"):
                new.submit("work")
            for node in old:
                node.api("drain", b"")
                node.wait_for_log("draining")
        self.assertEqual([node.wait() for node in old], [0, 0])
        new.wait_until(new.ready, "the migration")
        new.wait_for_state("completed", *numbers)
        self.wait_for_pass(new, ticket)
        self.assertEqual(set(collections.Counter((run.step, run.instance) for run in self.runs()).values()), {1})
        self.assertEqual({job.key for job in self.jobs()}, set(range(1, 31)))
        self.assertEqual({new.result(number) for number in numbers}, {"in first second"})
        self.assertEqual(new.submit("work", "kept", key="k"), done)
        for label in ("order 17", "ORDER*", "*17"):
            self.assertEqual([row["id"] for row in new.api("instances", label=label)["instances"]], [done])
        with self.assertRaisesRegex(urllib.error.HTTPError, "409"):
            new.submit("work", "other", key="k")
        self.program = RELEASED
        self.assertEqual(self.launch("a").wait(), 2)

    def test_instances_in_every_state_open_whole_and_an_edit_is_noticed(self):
        self.define("edited", "first", "gate")
        self.define("gated", "first", "gate", "second")
        self.settings |= {"step.gate.command": f"sh -c 'test -e open && {self._step} gate'", "MaxThreads": 2,
                          "node.lease": "1s"}
        old = self.node("a")
        completed, halted, terminated, edited = (old.submit(name) for name in ("work", "gated", "gated", "edited"))
        old.wait_for_state("completed", completed)
        old.wait_for_state("halted", halted, terminated, edited)
        old.api(f"instances/{terminated}/terminate", b"")
        with self.holding("second"):
            interrupted = old.submit("work")
            self.wait_for_runs("second", 2)
            old.kill()
            old = self.node("a")
            old.wait_for_state("interrupted", interrupted)
            running = old.submit_many("work", 2)
            self.wait_for_runs("second", 4)
            waiting = old.submit("work")
            before = {row["id"]: old.instance(row["id"]) for row in old.instances()}
            old.kill()

        self.program = COVEY
        self.settings["process.edited.steps"] = "second,first,gate"
        new = self.node("a")
        for number in (completed, halted, terminated, interrupted):
            added = {"version": 1, "parent": 0, "waits_because": mock.ANY, "order_key": "", "attributes": {},
                     "not_before": None, "history": [each | {"input": False} for each in before[number]["history"]]}
            self.assertEqual(new.instance(number), before[number] | added)
        new.wait_for_state("interrupted", *running)
        self.write("open", "")
        new.api("instances/resume", b"", all="true")
        new.wait_for_state("completed", halted, interrupted, waiting, *running)
        self.assertEqual(new.result(halted), "in first gate second")
        self.assertEqual({new.result(number) for number in (completed, interrupted, waiting, *running)},
                         {"in first second"})
        new.wait_for_state("halted", edited)
        self.assertIn("edited after this instance ran step gate", new.instance(edited)["error"])
        new.api("instances/move", b"", id=edited, step="gate")
        new.api(f"instances/{edited}/resume", b"")
        new.wait_for_state("completed", edited)
        self.assertEqual(new.result(edited), "in first gate")

    def test_a_released_node_that_wakes_after_the_migration_changes_nothing(self):
        self.settings["process.work.recovery"] = "resume"
        old = self.node("a")
        with self.holding("first"):
            numbers = old.submit_many("work", 3)
            self.wait_for_runs("first", 1)
            new = self.stand_by("b")
            self.freeze(old)
            new.wait_until(new.ready, "the migration")
        new.wait_for_state("completed", *numbers)
        old.thaw()
        wait_until(lambda: not old.ready(), "the released node to give up")
        self.assertEqual([new.outcomes(number)[-2:] for number in numbers], [["b first ok", "b second ok"]] * 3)
        self.assertEqual([run.node for run in self.runs()].count("a"), 1)


class UpgradeOnPostgres(UpgradeOnSqlite):
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = shared_postgres().database()
