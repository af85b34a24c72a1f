"""Plug-ins that are deployed through the store."""

import contextlib
import hashlib
import sqlite3
import urllib.error

from support import COVEY, free_port
from support.builds import BUILD
from support.nodes import Node, NodeTest
from support.postgres import PrivatePostgres

SCRIPT = b"<the script of the probe plug-in, padded with blanks>"
STAMP = b"covey plug-in interface\0"


def probe(script):
    """The probe plug-in, changed to follow this script. See support/probe_plugin.cpp."""
    return (BUILD / "probe/probe.so").read_bytes().replace(SCRIPT, script.encode().ljust(len(SCRIPT)))


class PluginTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.define("work", "only")
        self.settings |= {"node.acceptPlugins": "true", "jppf.node.throttling.check.period": 50,
                          "plugin.password": "open-sesame"}

    def file(self, name, library):
        path = self.folder / f"{name}.so"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(library)
        return path

    def deploy(self, node, name, library, *words, status=0):
        return self.covey("plugin", "deploy", "--node", node.url, *words, self.file(name, library), status=status)

    def outcomes(self, node, name):
        """The plug-in's state and detail on each node."""
        plugin, = (each for each in node.api("plugins")["plugins"] if each["name"] == name)
        return {each["node"]: ": ".join(filter(None, (each["state"], each["detail"]))) for each in plugin["nodes"]}

    def reason(self, node):
        """Why the node is throttled, or nothing."""
        return next(each for each in node.api("status")["nodes"] if each["name"] == node.name).get("reason") or ""

    def wait_for_reason(self, node, reason):
        node.wait_until(lambda: self.reason(node) == reason, f"the reason '{reason}'")

    def warnings(self, node):
        return "\n".join(node.api("status")["warnings"])

    def assert_works(self, node):
        node.wait_for_state("completed", node.submit("work"))


class Deploying(PluginTest):
    def test_running_and_later_nodes_load_it_if_they_have_opted_in(self):
        a, b = self.launch("a"), self.launch("b", {"node.acceptPlugins": "false"})
        self.wait_for_cluster(a, b)
        library = probe("refuse gate first")
        self.assertRegex(self.deploy(b, "gate", library).stdout, r"a +loaded.*\nb +not opted in")
        self.wait_for_reason(a, "gate: first")
        self.assertEqual(self.reason(b), "")

        c = self.node("c")
        self.assertEqual(self.reason(c), "gate: first")
        self.assertLess(c.log().index("throttled by gate"), c.log().index("load channel"))
        self.assertEqual(self.outcomes(a, "gate"), {"a": "loaded", "b": "not opted in", "c": "loaded"})
        self.assertIn(hashlib.sha256(library).hexdigest(), self.covey("plugin", "list", "--node", c.url).stdout)

    def test_a_new_build_replaces_the_old_while_running_and_removal_ends_it(self):
        node = self.lone_node("a")
        self.deploy(node, "gate", probe("refuse gate first"))
        self.wait_for_reason(node, "gate: first")
        number = node.submit("work")
        self.deploy(node, "gate", probe("refuse gate second"))
        self.wait_for_reason(node, "gate: second")

        self.assertIn("previous build stays in use", self.deploy(node, "gate", probe("crash"), status=1).stdout)
        self.assertEqual(self.reason(node), "gate: second")
        self.assertEqual(self.runs(), [])

        self.covey("plugin", "remove", "--node", node.url, "gate.so")
        node.wait_for_state("completed", number)
        node.wait_until(lambda: self.warnings(node) == "", "the warning to go")
        self.assertEqual(self.covey_json("plugin", "list", "--node", node.url), {"plugins": []})
        self.assertIn("no plug-in named gate", self.covey("plugin", "remove", "--node", node.url, "gate",
                                                          status=1).stderr)

    def test_a_throttle_sees_its_node_with_secrets_masked(self):
        self.define("purge", "sweep", queue=2)
        node = self.lone_node("a", {"MaxThreads": 1, "queue.2.windows.refuse": "Mon-Sun"})
        node.submit("purge")  # It waits for no thread, and so is no load.
        self.deploy(node, "load", probe("observe load"))
        with self.holding("only"):
            node.submit_many("work", 3)
            self.wait_for_reason(node, "load: a runs 1 and holds 2 with 1 threads and the password ****")
            self.covey("config", "set", "--node", node.url, "MaxThreads=5")
            self.wait_for_reason(node, "load: a runs 1 and holds 2 with 5 threads and the password ****")

    def test_its_release_hook_runs_while_memory_is_short(self):
        node = self.lone_node("a", {"jppf.node.throttling.memory.threshold.active": "true", "node.memoryLimit": "1M"})
        self.deploy(node, "cache", probe("hook cache released"))
        node.wait_until((self.folder / "released").exists, "the hook")

    def test_it_needs_an_admin_and_is_audited(self):
        tokens = {role: self.write(role, role * 4, 0o600) for role in ("admin", "operator")}
        listed = self.write("tokens", "".join(f"{role}-one {role} {role * 4}\n" for role in tokens), 0o600)
        node = self.lone_node("a", {"admin.tokenListFile": listed})
        library = probe("accept gate")
        for role, status in ("operator", 1), ("admin", 0):
            self.deploy(node, "gate", library, "--token-file", tokens[role], status=status)
        for role, status in ("operator", 1), ("admin", 0):
            self.covey("plugin", "remove", "--node", node.url, "--token-file", tokens[role], "gate", status=status)
        deployed, removed = self.covey_json("audit", "--node", node.url, "--token-file", tokens["admin"])["entries"]
        self.assertEqual((deployed["who"], deployed["action"]), ("admin-one", "plugins"))
        self.assertIn(hashlib.sha256(library).hexdigest(), deployed["detail"])
        self.assertEqual((removed["who"], removed["action"]), ("admin-one", "plugins/gate/remove"))

    def test_an_embedded_node_loads_it_once_it_finds_the_tool(self):
        port = free_port(2)
        node = self.start("node.name=a", f"node.basePort={port}", "store.url=sqlite:covey.db",
                          "node.acceptPlugins=true", name="a", kind=Node, program=BUILD / "bin/example_embedded_api",
                          env={"PATH": str(self.folder)})
        node.url = f"http://127.0.0.1:{port}"
        node.wait_until(node.ready, "readiness")
        self.assertIn("cannot run covey", self.deploy(node, "gate", probe("refuse gate found"), status=1).stdout)
        (self.folder / "covey").symlink_to(COVEY)
        self.wait_for_reason(node, "gate: found")

    def test_bad_requests_store_nothing(self):
        node = self.lone_node("a", {"node.acceptPlugins": "false"})
        self.assertIn("is empty", self.deploy(node, "gate", b"", status=2).stderr)
        self.assertIn("limit of 33554432", self.deploy(node, "gate", bytes((32 << 20) + 1), status=2).stderr)
        self.assertIn("no name for a plug-in", self.deploy(node, "gate", b"x", "--name", "../up", status=2).stderr)
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            node.api("plugins", b"damaged", name="gate", sha256=hashlib.sha256(b"whole").hexdigest())
        with refusal.exception as answer:
            self.assertIn(b"SHA-256 of what has arrived", answer.read())
        self.assertEqual(node.api("plugins"), {"plugins": []})

        for number in range(64):
            node.api("plugins", b"x", name=number)
        self.assertIn("64 plug-ins are deployed", self.deploy(node, "more", b"x", status=2).stderr)
        self.assertIn("no running node has node.acceptPlugins", self.deploy(node, "7", b"y").stderr)


class Failing(PluginTest):
    def test_each_fault_is_reported_and_stops_nothing_else(self):
        good = probe("accept gate")
        release = good.index(STAMP) + len(STAMP)
        faults = {
            "text": (b"#!/bin/sh\n", "not a shared library"),
            "short": (good[:len(good) // 2], "cut short"),
            "machine": (good[:18] + b"\x16\0" + good[20:], "another architecture"),
            "symbol": (good.replace(b"\0pause\0", b"\0pauze\0"), "undefined symbol: pauze"),
            "library": (good.replace(b"libc.so.6", b"libq.so.6"), "libq.so.6: cannot open"),
            "unstamped": (good.replace(STAMP, STAMP.upper()), "headers of Covey 0.1"),
            "later": (good.replace(good[release - len(STAMP):release + 3], STAMP + b"9.9"), "headers of Covey 9.9"),
            "layout": (good.replace(good[release:release + 12], good[release:release + 8] + b"\1\0\0\0"),
                       "against other headers"),
            "throws": (probe("throw"), "covey_plugin_v1 threw: bad ****"),
            "crashes": (probe("crash"), "killed by signal 6"),
            "crashes-later": (probe("crash-in-check gate"), "killed by signal 6"),
            "exits": (probe("exit"), "ended the process"),
            "service": (probe("service upper"), "not used: service upper"),
        }
        node = self.lone_node("a")
        for name, (library, _) in faults.items():
            node.api("plugins", library, name=name)
        self.deploy(node, "valid", good)
        for name, (_, cause) in faults.items():
            with self.subTest(name):
                self.assertRegex(self.outcomes(node, name)["a"], "^failed: ")
                self.assertIn(cause, self.outcomes(node, name)["a"])
                self.assertIn(cause, self.warnings(node))
                node.wait_for_log(f"the deployed plug-in {name} is not loaded")
        self.assertNotIn("open-sesame", node.log())
        self.assert_works(node)

    def test_one_that_hangs_on_loading_holds_up_neither_work_nor_a_restart(self):
        self.settings["node.pluginTimeout"] = "2s"
        node = self.lone_node("a")
        self.assertIn("timed out", self.deploy(node, "stuck", probe("hang"), status=1).stdout)
        self.assert_works(node)
        self.assertEqual(node.stop(), 0)
        node = self.lone_node("a")
        self.assertIn("timed out", self.warnings(node))
        self.assertIn("timed out", self.deploy(node, "stuck", probe("hang-in-node"), status=1).stdout)
        self.assert_works(node)
        self.assertEqual(node.stop(), 0)

        waiting = self.launch("a", {"node.pluginTimeout": "10m"})
        waiting.wait_for_log("uses the store")
        self.assertEqual(waiting.stop(), 0)

    def test_one_that_passes_its_trial_and_ends_the_node_is_not_loaded_again(self):
        node = self.lone_node("a", {"node.lease": "2s"})
        node.api("plugins", probe("crash-in-node"), name="gate")
        self.assertEqual(node.wait(), -9)
        node = self.lone_node("a")
        self.assertIn("this node ended while loading it", self.outcomes(node, "gate")["a"])
        self.assert_works(node)
        self.deploy(node, "gate", probe("accept gate"))

    def test_a_throttle_that_hangs_can_be_removed(self):
        node = self.lone_node("a", {"jppf.node.throttling.check.timeout": 200})
        self.assertIn("slow does not answer", self.deploy(node, "slow", probe("hang-in-check slow"), status=1).stdout)
        self.wait_for_reason(node, "slow does not answer")
        self.covey("plugin", "remove", "--node", node.url, "slow")
        self.assert_works(node)

    def test_a_throttle_that_throws_fails_its_deployment_until_it_answers(self):
        node = self.lone_node("a")
        deployed = self.deploy(node, "gate", probe("throw-in-check gate licence"), status=1)
        self.assertRegex(deployed.stdout, "a +failed .*takes no work, since its throttle gate failed: no file")
        self.write("licence", "")
        node.wait_until(lambda: self.outcomes(node, "gate") == {"a": "loaded"}, "the plug-in to count as loaded")
        self.assert_works(node)

    def test_names_that_are_taken_and_parts_that_do_not_apply(self):
        self.file("local/own", probe("accept mine"))
        node = self.lone_node("a", {"node.plugins": self.folder / "local"})
        self.assertIn("its own own.so", self.deploy(node, "own", probe("refuse other"), status=1).stdout)
        self.assertIn("own throttle named mine", self.deploy(node, "x", probe("refuse mine"), status=1).stdout)
        self.assertRegex(self.deploy(node, "first", probe("both gate")).stdout, "loaded .*not used: service gate")
        self.assertIn("first applies only in part", self.warnings(node))
        self.assertIn("first already has", self.deploy(node, "second", probe("refuse gate two"), status=1).stdout)
        self.assert_works(node)
        self.covey("plugin", "remove", "--node", node.url, "first")
        self.wait_for_reason(node, "gate: two")

    def test_a_local_plug_in_of_another_release_is_refused_by_name(self):
        path = self.file("local/old", probe("crash").replace(STAMP, STAMP.upper()))
        said = self.covey("node", "-D", f"node.plugins={path.parent}", status=2).stderr
        self.assertIn("old.so: it was built against the headers of Covey 0.1", said)


class Stores(PluginTest):
    def test_a_restored_backup_has_it_and_a_changed_row_is_not_loaded(self):
        node = self.lone_node("a")
        self.deploy(node, "gate", probe("refuse gate kept"))
        self.deploy(node, "other", probe("accept other"))
        self.assertEqual(node.stop(), 0)
        self.covey("store", "backup", "sqlite:covey.db", "backup.db")
        self.covey("store", "restore", "backup.db", "sqlite:restored.db")
        with contextlib.closing(sqlite3.connect(self.folder / "restored.db")) as store, store:
            store.execute("UPDATE covey_plugins SET library = ? WHERE name = 'other'", [probe("refuse other")])
        node = self.lone_node("a", {"store.url": "sqlite:restored.db"})
        self.assertEqual(self.reason(node), "gate: kept")
        self.assertIn("does not match its SHA-256", self.outcomes(node, "other")["a"])

    def test_postgres_holds_the_largest_and_an_outage_unloads_nothing(self):
        server = PrivatePostgres()
        self.addCleanup(server.close)
        node = self.lone_node("a", {"store.url": server.database()})
        self.deploy(node, "gate", probe("refuse gate large").ljust(32 << 20, b"\0"))
        number = node.submit("work")
        server.stop()
        node.wait_until(lambda: "deployed plug-ins cannot be checked" in self.warnings(node), "the warning")
        self.assertIn("nothing was changed", self.deploy(node, "gate", probe("accept gate"), status=1).stderr)
        server.start()
        node.wait_until(node.ready, "readiness")
        self.wait_for_reason(node, "gate: large")
        self.assertEqual(self.runs(), [])
        self.deploy(node, "gate", probe("accept gate"))
        node.wait_for_state("completed", number)

    def test_memory_stores_refuse(self):
        node = self.lone_node("a", {"store.url": "memory", "node.acceptPlugins": "false"})
        self.assertIn("node.plugins folder", self.deploy(node, "gate", probe("accept gate"), status=2).stderr)
