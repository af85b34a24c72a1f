"""Missing nodes, what a node tells of its peers and processes, and overrides of a queue and weight."""

import urllib.error

from support import bpml
from support.nodes import NodeTest


class MissingNodes(NodeTest):
    def missing(self, node):
        return {each["name"]: each["reason"] for each in node.api("status")["missing"]}

    def test_a_node_that_starts_later_knows_who_died_and_not_who_stopped(self):
        self.settings["node.lease"] = "1s"
        self.lone_node("dead").kill()
        self.assertEqual(self.lone_node("drained").stop(), 0)
        node = self.lone_node("late")
        node.wait_until(lambda: self.missing(node) == {"dead": "it went without stopping"}, "the dead node")
        self.assertIn("covey_nodes_missing 1", node.request("/metrics").decode())
        self.assertIn("late is running", self.covey("forget", "--node", node.url, "late", status=2).stderr)
        self.assertIn("no node named", self.covey("forget", "--node", node.url, "drained", status=None).stderr)
        node.wait_until(lambda: self.covey("forget", "--node", node.url, "dead", status=None).returncode == 0,
                        "its lease to end")
        self.assertEqual(self.missing(node), {})

    def test_a_node_that_still_uses_the_store_cannot_be_forgotten(self):
        node, _ = self.lone_node("one"), self.lone_node("apart")
        node.wait_until(lambda: "still uses the store" in self.missing(node).get("apart", ""), "the other node")
        self.assertIn("still has its lease", self.covey("forget", "--node", node.url, "apart", status=2).stderr)


class Descriptions(NodeTest):
    def test_a_node_names_the_agents_that_it_lacks_and_says_when_a_peer_does_not_answer(self):
        one = self.launch("one", {"node.lease": "60s"})
        self.define_agent("sweep", 1)
        two = self.launch("two", {"node.lease": "60s", "MaxThreads": 5})
        self.wait_for_cluster(one, two)
        one.wait_until(lambda: one.api("status")["agents_elsewhere"] == {"sweep": ["two"]}, "the other's agent")
        self.assertEqual(two.api("status")["agents_elsewhere"], {})
        settings = one.api("tuning", on="two")["settings"]
        self.assertEqual(settings["MaxThreads"], "5")
        self.assertNotIn("store.url", settings)
        self.freeze(two)
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            one.api("tuning", on="two")
        self.assertRegex(refusal.exception.read(), b"two: no answer|sees no node named two")

    def test_the_graph_of_a_list_has_its_fault_steps_and_the_place_in_them(self):
        self.define("spare", "tidy")
        self.define("work", "a", "b")
        node = self.lone_node("one", {"step.a.command": "false", "step.a.onFault": "tidy",
                                      "step.a.continueAfterFault": "true"})
        with self.holding("tidy"):
            number = node.submit("work")
            self.wait_for_runs("tidy", 1)
            graph = node.api(f"instances/{number}/graph")
        edges = [(each["title"], [(edge["kind"], edge["to"]) for edge in each["edges"]])
                 for each in graph["activities"]]
        self.assertEqual(edges, [("a", [("next", 1), ("fault", 2)]), ("b", [("next", 3)]), ("tidy", [("next", 1)])])
        self.assertEqual(graph["places"], [2])
        node.wait_for_state("completed", number)
        self.assertEqual(node.api(f"instances/{number}/graph")["places"], [3])


class Overrides(NodeTest):
    def override(self, node, *words, status=0):
        return self.covey("process", "override", "--node", node.url, *words, status=status)

    def test_it_outlasts_a_restart_and_an_edit_until_it_is_removed(self):
        self.define("work", "a", queue=2)
        node = self.lone_node("one", {"MaxPoolSize.8": 0})
        self.assertIn("leave queue 8 no thread", self.override(node, "work", "--queue", "8", status=2).stderr)
        self.assertIn("has the process", self.override(node, "wrok", "--queue", "7", status=2).stderr)
        self.override(node, "work", "--queue", "7")
        self.assertEqual(node.instance(node.submit("work"))["queue"], 7)
        self.assertEqual(node.stop(), 0)

        self.define("work", "a", "b", queue=3)
        node = self.lone_node("one")
        self.assertEqual(node.instance(node.submit("work"))["queue"], 7)
        self.assertIn("get queue 7", self.covey("process", "versions", "--node", node.url, "work").stdout)
        self.assertIn("covey process override work", str(node.api("processes/reload", b"")["warnings"]))
        self.override(node, "work")
        self.assertEqual(node.instance(node.submit("work"))["queue"], 3)

    def test_children_follow_it_and_a_deployment_that_names_a_queue_ends_it(self):
        self.define("child", "a")
        node = self.lone_node("one")
        text = bpml.process(bpml.invoke("child", "SYNC")).encode()
        node.api("processes/deploy", text, process="parent")
        for name in ("parent", "child"):
            self.override(node, name, "--queue", "6", "--weight", "9")
        node.wait_for_state("completed", node.submit("parent"))
        self.assertEqual([row["queue"] for row in node.instances()], [6, 6])
        node.api("processes/deploy", text, process="parent", queue=2)
        listing = node.api("versions", process="parent")
        self.assertEqual(listing["overridden"], {"queue": None, "weight": 9})
        self.assertEqual([(each["queue"], each["weight"]) for each in listing["versions"]], [(4, 3), (2, 3)])

    def test_a_memory_store_refuses_it(self):
        self.define("work", "a")
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            self.lone_node("one", {"store.url": "memory"}).api("processes/override", b"", process="work", queue=7)
        self.assertIn(b"needs a shared store", refusal.exception.read())
