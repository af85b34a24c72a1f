"""Processes that are edited while they have instances."""

import json
import signal
import unittest

from support import wait_until
from support.nodes import NodeTest
from support.postgres import shared_postgres
from support.side_by_side import SideBySide


def load_tests(loader, *_):
    shared_postgres()  # It must be started by a thread that outlasts the tests.
    return SideBySide(unittest.TestSuite(map(loader.loadTestsFromTestCase, (OnSqlite, OnPostgres, OnMemory))))


class VersionTest(NodeTest):
    """Each node has its processes in a file of its own. The step `gate` fails until the gate is opened."""

    def setUp(self):
        super().setUp()
        self.steps = {name: f"{self._step} {name}" for name in ("credit", "a", "pay", "undo")}
        self.steps["gate"] = f"sh -c 'test -e open && {self._step} gate'"

    def configure(self, name, steps, **keys):
        keys = {f"step.{step}.command": self.steps[step] for step in steps.split(",")} | keys
        lines = "".join(f"{key}={value}\n" for key, value in keys.items())
        self.write(f"{name}.properties", f"process.order.steps={steps}\n{lines}")

    def start_node(self, name, steps, **keys):
        self.configure(name, steps, **keys)
        node = self.launch(name, config=f"{name}.properties")
        node.wait_until(node.ready, "readiness")
        return node

    def reload(self, node, steps, status=0, **keys):
        self.configure(node.name, steps, **keys)
        return self.process(node, "reload", status=status)

    def process(self, node, *words, status=0):
        return self.covey("process", *words, "--node", node.url, status=status)

    def halted(self, node):
        number = node.submit("order")
        node.wait_for_state("halted", number)
        return number

    def finish(self, node, number):
        self.write("open", "")
        self.process(node, "resume", number)
        return self.result(node, number)

    def result(self, node, number):
        node.wait_for_state("completed", number)
        return node.result(number).removeprefix("in ")

    def versions(self, node):
        listed = json.loads(self.process(node, "versions", "order", "--json").stdout)["versions"]
        return [(",".join(each["steps"]), each["nodes"], each["current"]) for each in listed]


class OnAnyStore:
    def test_an_instance_keeps_its_version_and_new_ones_take_the_edit(self):
        node = self.start_node("n", "a,gate,pay")
        old = self.halted(node)
        node.wait_for_log(f"instance {old} of order has halted at step gate")
        self.reload(node, "credit,a,gate,pay")
        self.assertEqual((node.instance(old)["version"], node.instance(old)["step_name"]), (1, "gate"))
        self.assertEqual(self.finish(node, old), "a gate pay")
        self.assertEqual(self.result(node, node.submit("order")), "credit a gate pay")
        self.assertEqual(self.versions(node), [("a,gate,pay", [], False), ("credit,a,gate,pay", ["n"], True)])

    def test_a_corrected_command_is_used_and_a_removed_step_runs_as_it_last_did(self):
        node = self.start_node("n", "a,gate,pay")
        old = self.halted(node)
        self.reload(node, "a,gate", **{"step.gate.command": f"{self._step} mended"})
        self.process(node, "resume", old)
        self.assertEqual(self.result(node, old), "a mended pay")

    def test_a_peer_with_another_version_runs_an_instance_by_its_own(self):
        pinned = {"step.pay.mandatoryNode": "b"}
        a = self.start_node("a", "a,gate,pay", **pinned)
        old = self.halted(a)
        b = self.start_node("b", "pay,credit", **pinned)
        self.wait_for_cluster(a, b)
        self.assertEqual(self.finish(a, old), "a gate pay")
        self.assertEqual([run.node for run in self.runs("pay")], ["b"])

    def test_a_pause_on_all_nodes_outlasts_a_rolling_restart(self):
        nodes = [self.start_node(name, "a") for name in "ab"]
        self.wait_for_cluster(*nodes)
        self.covey("queue", "pause", 4, "--all", "--node", nodes[0].url)
        for place, name in enumerate("ab"):
            nodes[place].stop()
            nodes[place] = self.start_node(name, "a")
            self.wait_for_cluster(*nodes)
        number = nodes[0].submit("order")
        self.assertEqual([each["queues"][3]["paused"] for each in nodes[0].api("status")["nodes"]], [True, True])
        self.assertEqual(self.runs(), [])
        self.covey("queue", "resume", 4, "--all", "--node", nodes[1].url)
        self.assertEqual(self.result(nodes[0], number), "a")


class OnMemory(VersionTest, OnAnyStore):
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = "memory"


class OnSharedStore(OnAnyStore):
    def test_a_node_that_never_had_the_version_finishes_it(self):
        first = self.start_node("a", "a,gate,pay")
        old = self.halted(first)
        first.stop()
        self.assertEqual(self.finish(self.start_node("b", "credit"), old), "a gate pay")

    def test_a_node_that_restarts_with_the_old_settings_does_not_undo_an_edit(self):
        self.start_node("old", "a").stop()
        new = self.start_node("new", "credit,a")
        old = self.start_node("old", "a")
        self.wait_for_cluster(old, new)
        old.wait_for_log("new instances of order take its version 2")
        self.assertEqual(self.result(old, old.submit("order")), "credit a")
        self.assertEqual([run.node for run in self.runs("credit")], ["new"])
        self.reload(new, "a")
        self.assertEqual(self.versions(old), [("a", ["new", "old"], True), ("credit,a", [], False)])


class OnPostgres(VersionTest, OnSharedStore):
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = shared_postgres().database()


class OnSqlite(VersionTest, OnSharedStore):
    def test_instances_move_on_purpose_and_only_to_a_step_that_exists(self):
        node = self.start_node("n", "a,gate,pay")
        first, second = self.halted(node), self.halted(node)
        self.reload(node, "credit,a,gate,undo")
        self.process(node, "move", first)
        self.reload(node, "credit,pay")
        self.assertIn("no step named gate", self.process(node, "move", "--process", "order", status=2).stderr)
        self.process(node, "move", second, "--at", "pay")
        self.assertEqual(self.finish(node, first), "a gate undo")
        self.assertEqual(self.finish(node, second), "a pay")
        self.assertIn("n moved", node.outcomes(first))

    def test_a_wrong_edit_changes_nothing_and_other_keys_are_named(self):
        node = self.start_node("n", "a")
        self.assertIn("retries", self.reload(node, "a,pay", status=2, **{"step.pay.retries": "many"}).stderr)
        self.assertEqual(self.result(node, node.submit("order")), "a")
        self.assertIn("MaxThreads has changed", self.reload(node, "a", MaxThreads=3).stderr)

    def test_a_typo_on_one_node_leaves_the_others_working(self):
        a, b = self.start_node("a", "a,pay"), self.start_node("b", "a,pay")
        self.wait_for_cluster(a, b)
        self.steps["shipp"] = ""
        self.assertIn("no running node can run step shipp", self.reload(b, "a,pay,shipp").stderr)
        self.assertEqual(self.result(a, a.submit("order")), "a pay")
        a.wait_for_log("no running node can run step shipp")

    def test_outdated_settings_do_not_undo_a_correction(self):
        node = self.start_node("n", "gate,pay")
        old = self.halted(node)
        self.reload(node, "gate", **{"step.pay.command": f"{self._step} mended"})
        self.reload(node, "a,gate")
        self.start_node("outdated", "gate,pay").stop()
        self.assertEqual(self.finish(node, old), "gate mended")

    def test_instances_of_a_version_that_was_rolled_back_finish(self):
        self.start_node("a", "gate").stop()
        b = self.start_node("b", "gate,pay")
        later = self.halted(b)
        b.stop()
        self.assertEqual(self.finish(self.start_node("a", "gate"), later), "gate pay")

    def test_a_waiting_instance_that_is_moved_changes_its_queue(self):
        node = self.start_node("n", "a")
        self.covey("queue", "pause", 4, "--node", node.url)
        number = node.submit("order")
        self.reload(node, "credit,a", **{"process.order.queue": 5})
        self.process(node, "move", number)
        self.assertEqual(self.result(node, number), "credit a")

    def test_an_instance_that_has_not_begun_moves_to_the_beginning_whatever_it_waits_for(self):
        node = self.start_node("n", "a")
        first, held = node.submit("order", order_key="k", delay=3600000), node.submit("order", order_key="k")
        self.reload(node, "credit,a")
        self.process(node, "move", "--process", "order")
        self.assertEqual(node.instance(first)["step_name"], "credit")
        self.process(node, "terminate", first)
        self.assertEqual(self.result(node, held), "credit a")

    def test_sighup_reloads(self):
        node = self.start_node("n", "a")
        self.configure("n", "pay")
        node.signal(signal.SIGHUP)
        wait_until(lambda: len(self.versions(node)) == 2, "the new version")

    def test_an_on_fault_step_belongs_to_the_version(self):
        handler = {"step.gate.onFault": "undo", "step.undo.command": self.steps["undo"],
                   "step.gate.continueAfterFault": "true"}
        node = self.start_node("n", "a,gate", **handler)
        with self.holding("a"):
            old = node.submit("order")
            self.reload(node, "a,gate")
        self.assertEqual(self.result(node, old), "a undo")
        self.halted(node)

    def test_a_removed_step_with_secrets_waits_and_is_named(self):
        node = self.start_node("n", "gate,pay", **{"step.pay.env.PASSWORD": "swordfish"})
        old = self.halted(node)
        self.reload(node, "gate")
        self.write("open", "")
        self.process(node, "resume", old)
        node.wait_for_log("1 instance waits for a node that can run the next step, such as pay of order")
        self.assertFalse(any(b"swordfish" in file.read_bytes() for file in self.folder.glob("covey.db*")))
        self.reload(node, "gate", **{"step.pay.command": self.steps["pay"]})
        self.assertEqual(self.result(node, old), "gate pay")

    def test_a_node_that_lacks_a_step_is_no_edit(self):
        a = self.start_node("a", "a,pay")
        b = self.start_node("b", "a,pay", **{"step.pay.command": ""})
        self.wait_for_cluster(a, b)
        self.assertEqual(self.result(b, b.submit("order")), "a pay")
        self.assertEqual([run.node for run in self.runs("pay")], ["a"])
        self.assertEqual([current for _, _, current in self.versions(b)], [True, False])
