"""The dashboard's tests in other surroundings and in outages. See tools/test-long."""

import functools
import json
import unittest

import test_dashboard
import test_dashboard_repair
import test_dashboard_screens
from support.dashboard import CONFIRM, FAULT, DashboardTest, button
from support.nginx import https_proxy, proxy_into
from support.nodes import Node
from support.postgres import PrivatePostgres, shared_postgres

from private_broker import PrivateBroker  # support.postgres has put tools/ on the path.

CASES = [test_dashboard.Nodes, test_dashboard.Agents, test_dashboard_repair.Submitting, test_dashboard_repair.Repair,
         test_dashboard_screens.Screens, test_dashboard_screens.Access]


class OnPostgres:
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = shared_postgres().database()


class OnMemory:
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = "memory"


class BehindProxy:
    def setUp(self):
        super().setUp()
        self._proxy_for = functools.cache(functools.partial(https_proxy, self))

    def page_url(self, node):
        return self._proxy_for(node.url)


for surroundings in (OnPostgres, OnMemory, BehindProxy):
    for name, bases in ((case.__name__ + surroundings.__name__, (surroundings, case)) for case in CASES):
        globals()[name] = type(name, bases, {"__module__": __name__})


@functools.cache
def shared_broker():
    return unittest.enterModuleContext(PrivateBroker())


class AgentsOnBroker(test_dashboard.Agents):
    def setUp(self):
        super().setUp()
        shared_broker().wait()
        self.agent(queue=f"{shared_broker().url}/{self._testMethodName}")

    def test_a_broker_that_is_away_is_a_problem(self):
        self.commands(3)
        with PrivateBroker() as broker:
            broker.wait()
            self.agent(queue=broker.url)
            self.visit(node := self.node("one"))
            self.browser.wait_for("#problems", "All clear")
            broker.crash()
            self.trigger(node)
            self.browser.wait_for("#problems .grave", "Agent work:")
            self.assertNotIn(broker.password, self.browser.texts("body")[0])
            broker.start()
            self.browser.wait_for("#problems", "All clear")
            self.assertEqual({job.key for job in self.jobs()}, {1, 2, 3})


class Outages(DashboardTest):
    def test_nothing_is_all_clear_while_postgres_is_away(self):
        browser = self.browser
        server = self.enterContext(PrivatePostgres())
        self.settings["store.url"] = server.database()
        self.define_agent("sweep", 1)
        one, two = self.cluster("one", "two")
        self.visit(one)
        browser.wait_for("#problems", "All clear")
        server.crash()
        browser.wait_for("#problems .grave", "the store is unreachable")
        browser.wait_for("#parked strong", "?")
        two.kill()
        browser.wait_for("#problems .grave", "two is missing")
        self.go("instances")
        browser.wait_for("#instances .unread", "the store is unreachable")
        self.go("agents")
        browser.wait_for("#agents .badge", "unknown")
        server.start()
        self.go("overview")
        browser.wait_for_texts("#problems li span", ["two is missing: its process has died."])

    def test_a_frozen_node_is_not_taken_for_live(self):
        self.visit(node := self.lone_node("one"))
        self.browser.wait_for("#problems", "All clear")
        node.freeze()
        self.browser.wait_for("#outage", "one does not answer")
        self.assertEqual(self.browser.texts("#problems .clear"), [])
        node.thaw()
        self.browser.wait_for("#problems", "All clear")

    def node_on(self, host, name):
        keys = {"node.name": name, "node.host": host.address} | self.settings
        words = [word for key, value in keys.items() for word in ("-D", f"{key}={value}")]
        node = self.start("node", *words, name=name, host=host, kind=Node)
        node.url = proxy_into(self, host, "http://127.0.0.1:7700")
        node.wait_until(node.ready, "readiness")
        return node

    def test_each_side_of_a_partition_says_what_it_cannot_reach(self):
        browser, lan = self.browser, self.network(3)
        self.define("work", "a", mandatoryNode="three")
        self.settings["MaxThreads"] = 2
        one, two, three = nodes = [self.node_on(*pair) for pair in zip(lan.hosts, ("one", "two", "three"))]
        self.wait_for_cluster(*nodes)
        lan.partition(lan.hosts[:2], lan.hosts[2:])
        self.visit(three)
        browser.wait_for("#problems .grave", "two is missing: it still uses the store, but three does not reach")
        numbers = two.submit_many("work", 5)
        self.visit(one)
        browser.wait_for("#problems .grave", "three is missing: it still uses the store, but one does not reach it")
        browser.wait_for(".node.missing", "5 instances pinned to it")
        self.assertEqual(browser.texts(button("Forget three")), [])

        browser.click(button("Tune one"))
        browser.fill("dialog [name=MaxThreads]", "5")
        browser.click("dialog [name=all]")
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "Changed: one, two\nNot changed: three")
        lan.heal()
        browser.wait_for("#problems", "All clear")
        one.wait_for_state("completed", *numbers)
        self.assertEqual([json.loads(node.api("settings")["settings"]["MaxThreads"]) for node in nodes], [5, 5, 2])
