"""Throttled nodes, with the example plug-in loaded from a folder that they share."""

from pathlib import Path

from support import COVEY
from support.nodes import NodeTest


class Throttling(NodeTest):
    def setUp(self):
        super().setUp()
        self.define("work", "only")
        # Announcements are so rare that only a change can have prompted one.
        self.settings |= {"node.plugins": Path(COVEY).parents[1] / "plugins", "plugin.maintenance.folder": self.folder,
                          "jppf.node.throttling.check.period": 50, "MULTICAST_INTERVAL": "10m", "MaxThreads": 1,
                          "DistributionThreshold": 100}

    def wait_for_states(self, node, **states):
        node.wait_until(lambda: node.ready() and node.states() == states, f"the states {states}")

    def test_running_work_goes_on_and_waiting_work_leaves(self):
        a, b = self.cluster("a", "b")
        with self.holding("only"):
            running, *waiting = a.submit_many("work", 4)
            self.wait_for_runs("only", 1)
            self.write("a.maintenance", "new disks")
            self.wait_for_states(b, a="throttled", b="active")
            self.assertIn("maintenance: new disks", self.covey("status", "--node", b.url).stdout)
        a.wait_for_state("completed", running, *waiting)
        self.assertEqual([run.node for run in self.runs()], ["a", "b", "b", "b"])

    def test_work_waits_in_the_store_while_every_node_is_throttled(self):
        flag = self.write("b.maintenance", "")
        a = self.launch("a", {"jppf.node.throttling.memory.threshold.active": "true", "node.memoryLimit": "1M"})
        self.launch("b")
        self.wait_for_states(a, a="throttled", b="throttled")
        numbers = a.submit_many("work", 3)
        self.assertEqual(self.covey_json("store", "show")["waiting"], 3)
        flag.unlink()
        a.wait_for_state("completed", *numbers)
        self.assertEqual({run.node for run in self.runs()}, {"b"})

    def test_a_plug_in_that_throws_is_reported_and_counts_as_refusing(self):
        loop = self.folder / "a.maintenance"
        loop.symlink_to("a.maintenance")
        node = self.node("a")
        number = node.submit("work")
        self.assertEqual(node.states(), {"a": "throttled"})
        self.assertIn("plug-in maintenance failed", " ".join(node.api("status")["warnings"]))
        node.wait_for_log("plug-in maintenance failed")
        self.assertEqual(self.runs(), [])
        loop.unlink()
        node.wait_for_state("completed", number)
