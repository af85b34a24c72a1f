"""`covey node` on hosts in network namespaces, whose HTTP API only the tool there can reach."""

import collections
import json

from .nodes import NodeTest
from .waiting import wait_until


class HostedNodeTest(NodeTest):
    def node_on(self, host, name, settings):
        keys = {"node.name": name, "node.host": host.address, "MaxThreads": 1} | self.settings | settings
        words = [word for key, value in keys.items() for word in ("-D", f"{key}={value}")]
        return self.start("node", *words, name=name, host=host)

    def wait_for_nodes(self, host, count):
        def active():
            done = self.covey("status", "--json", host=host, status=None)
            nodes = json.loads(done.stdout)["nodes"] if done.returncode == 0 else []
            return sum(node["state"] == "active" for node in nodes) == count
        wait_until(active, f"{count} active nodes")

    def run_spread(self, host, count, nodes):
        """Holds up all work until that many nodes have some. Each must run once; gives the count by node."""
        documents = [self.write(f"documents/{number}", "in") for number in range(count)]
        with self.holding("step"):
            submit = self.start("submit", "--wait", "work", *documents, host=host)
            wait_until(lambda: len({run.node for run in self.runs()}) >= nodes, f"work on {nodes} nodes")
        self.assertEqual(submit.wait(), 0)
        self.assertEqual(len(self.runs()), count)
        self.assertEqual(len({run.instance for run in self.runs()}), count)
        return collections.Counter(run.node for run in self.runs())
