"""A node's two channels over real sockets: routes, security, and what happens when they are blocked."""

import json
import os
from pathlib import Path

from support import COVEY, free_port, wait_until
from support.nodes import NodeTest


class LoopbackTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.settings["MaxThreads"] = 1
        self.define("work", "work")

    def check_work_spreads(self):
        first, second = self.cluster("a", "b")
        with self.holding("work"):
            numbers = first.submit_many("work", 4)
            self.assertEqual({run.node for run in self.wait_for_runs("work", 2)}, {"a", "b"})
        first.wait_for_state("completed", *numbers)
        self.assertEqual(len(self.runs()), 4)
        self.assertEqual(second.stop(), 0)
        return first

    def counters(self, node):
        return " ".join(node.api("status")["counters"])

    def test_default_channels_secured_by_one_key(self):
        self.settings["security.keyFile"] = self.write("key", os.urandom(32))
        counters = self.counters(self.check_work_spreads())
        self.assertIn("load.ENCRYPT.", counters)
        self.assertIn("distribution.ENCRYPT.", counters)

    def test_the_stores_key_seals_both_channels_unless_that_is_declined(self):
        counters = self.counters(self.check_work_spreads())
        self.assertIn("load.ENCRYPT.", counters)
        self.assertIn("distribution.ENCRYPT.", counters)
        unsealed = self.lone_node("c", {"store.url": "sqlite:c.db", "security.unsealed": "true"})
        self.assertNotIn("ENCRYPT", self.counters(unsealed))

    def test_both_channels_over_tcp(self):
        port = free_port(2)
        self.settings["property_string"] = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=1):"
                                            f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=1)")
        self.assertNotIn(".UDP.", self.counters(self.check_work_spreads()))

    def test_both_channels_through_a_router(self):
        port = free_port()
        self.start("router", "--bind", f"127.0.0.1:{port}")
        self.settings["property_string"] = f"TUNNEL(gossip_router_hosts=127.0.0.1[{port}])"
        self.assertIn("distribution.TUNNEL.", self.counters(self.check_work_spreads()))

    def test_memory_stores(self):
        self.settings["store.url"] = "memory"
        self.check_work_spreads()

    def test_a_node_with_another_store_is_kept_out_with_one_message(self):
        own = self.node("a")
        clone = self.node("b", {"store.url": "sqlite:clone.db"})
        own.wait_until(lambda: own.api("status")["counters"]["load.UDP.foreign_frames"] > 3, "foreign traffic")
        clone.wait_for_log("need the same store.url")
        for node in (own, clone):
            self.assertEqual(list(node.states()), [node.name])
            self.assertEqual(node.log().count("need the same store.url"), 1)
        self.assertIn("multicastBasePort", own.api("status")["warnings"][0])

    def test_both_sides_explain_another_store_when_only_one_calls(self):
        port = free_port(2)
        self.settings["property_string"] = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=1):"
                                            f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=0)")
        seed = self.node("a")
        joiner = self.node("b", {"store.url": "sqlite:other.db"})
        seed.wait_for_log("is rejected: it has a different store")
        joiner.wait_for_log("check that this one has their store.url")

    def test_the_example_controls_a_process(self):
        example = self.start(program=Path(COVEY).with_name("example_processes"))
        self.assertEqual(example.wait(), 0)
        self.assertEqual(example.lines()[:2], ["order-17 is stored once", "halted: step deliver: the partner is down"])
        self.assertEqual(example.lines()[-1], "result: TEN WIDGETS")


class NetworkTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.lan = self.network(2)
        self.settings["MaxThreads"] = 1
        self.define("work", "work")
        self.files = [self.write(f"in{number}", "in") for number in range(4)]

    def start_on(self, host, name, settings=None):
        keys = {"node.name": name, "node.host": host.address} | self.settings | (settings or {})
        node = self.start("node", *(f"-D{key}={value}" for key, value in keys.items()), name=name, host=host)
        node.wait_for_log("is ready")
        return node

    def states(self):
        status = self.covey("status", "--json", host=self.lan.hosts[0])
        return {node["name"]: node["state"] for node in json.loads(status.stdout)["nodes"]}

    def check_work_spreads(self):
        wait_until(lambda: self.states() == {"a": "active", "b": "active"}, "both nodes to be active")
        before = len(self.runs())
        with self.holding("work"):
            self.covey("submit", "work", *self.files, host=self.lan.hosts[0])
            self.assertEqual({run.node for run in self.wait_for_runs("work", before + 2)[before:]}, {"a", "b"})

    def test_work_runs_locally_while_the_distribution_port_is_blocked(self):
        self.lan.drop(match="tcp dport 7701")
        self.start_on(self.lan.hosts[0], "a")
        self.start_on(self.lan.hosts[1], "b")
        wait_until(lambda: self.states() == {"a": "active", "b": "suspect"}, "b to be suspect")
        self.covey("submit", "--wait", "work", *self.files, host=self.lan.hosts[0])
        self.assertEqual([run.node for run in self.runs()], ["a"] * 4)
        self.lan.heal()
        self.check_work_spreads()

    def test_handoff_uses_the_external_address(self):
        """Each node binds an address that the other cannot reach, behind one that is translated."""
        outside = ",".join(f"{host.address}[7800]" for host in self.lan.hosts)
        self.settings["security.keyFile"] = self.write("key", os.urandom(32))
        for number, (host, name) in enumerate(zip(self.lan.hosts, "ab")):
            inside = f"198.19.{number}.1"
            host.ip(f"address add {inside}/32 dev lo")
            host.nft("add table ip nat",
                     "add chain ip nat inbound { type nat hook prerouting priority -100; }",
                     "add chain ip nat outbound { type nat hook postrouting priority 100; }",
                     f"add rule ip nat inbound ip daddr {host.address} dnat to {inside}",
                     f"add rule ip nat outbound oifname eth0 snat to {host.address}")
            self.start_on(host, name, {
                "node.host": inside, "node.externalHost": host.address,
                "property_string": f"TCP(bind_port=7800):TCPPING(initial_hosts={outside};port_range=0):FD_SOCK"})
        self.check_work_spreads()
