"""BPML on real nodes."""

import unittest
from xml.etree import ElementTree

from support.bpml import XPath, assign, invoke, operation, process, rule, sequence, tagged, while_loop
from support.nodes import NodeTest
from support.postgres import shared_postgres
from support.side_by_side import SideBySide


def load_tests(loader, *_):
    shared_postgres()  # It must be started by a thread that outlasts the tests.
    return SideBySide(unittest.TestSuite(map(loader.loadTestsFromTestCase, (OnSqlite, OnPostgres))))


class OnSqlite(NodeTest):

    def setUp(self):
        super().setUp()
        self.settings |= {"node.lease": "2s"} | {f"step.{name}.command": f"{self._step} {name}" for name in "ab"}

    def command(self, node, *words, status=0):
        return self.covey("process", *words, "--node", node.url, status=status)

    def deploy(self, node, name, *activities, words=(), rules=""):
        return self.command(node, "deploy", self.write(f"{name}.bpml", process(*activities, rules=rules)), *words)

    def completed(self, node, number):
        node.wait_for_state("completed", number)
        return ElementTree.fromstring(self.command(node, "data", number).stdout)

    def test_a_loop_in_a_branch_of_a_child_survives_its_node(self):
        loop = sequence(assign("n", 0), while_loop("more", operation("a"), assign("n", XPath("n + 1"))))
        self.write(
            "all/child.bpml",
            process(tagged("all", loop, operation("SleepService", SLEEP_INTERVAL=1.5)), rules=rule("more", "n < 3")))
        self.write("all/order.bpml", process(invoke("child", "SYNC"), operation("b")))
        self.settings |= {"process.folder": "all", "process.child.recovery": "resume"}
        nodes = {node.name: node for node in self.cluster("one", "two")}
        with self.holding("a"):
            number = nodes["one"].submit("order")
            first, = self.wait_for_runs("a", 1)
            self.assertEqual(nodes["one"].instance(number)["waits_because"], "it waits for its child child")
            nodes.pop(first.node).kill()
        survivor, = nodes.values()
        self.assertEqual(self.completed(survivor, number).findtext("n"), "3")
        self.assertEqual(survivor.result(number), "in a a a b")
        child = survivor.instance(first.instance)
        self.assertEqual(child["parent"], number)
        self.assertIn("body, as the rule more holds", [each["detail"] for each in child["history"]])

    def test_a_deployed_version_runs_everywhere_and_instances_keep_theirs(self):
        self.settings["step.a.mandatoryNode"] = "two"
        self.define("other", "a")
        one, two = self.cluster("one", "two")
        self.deploy(one, "order", operation("a"), assign("v", 1), words=["--queue", 7])
        with self.holding("a"):
            old = one.submit("order")
            self.wait_for_runs("a", 1)
            self.assertIn("version 2 of order", self.deploy(two, "order", assign("v", 2)).stdout)
            self.assertEqual(self.completed(one, one.submit("order")).findtext("v"), "2")
        self.assertEqual(self.completed(one, old).findtext("v"), "1")
        self.assertIn("version 1 of order", self.deploy(one, "order", operation("a"), assign("v", 1)).stdout)
        again = two.submit("order")
        self.assertEqual((self.completed(two, again).findtext("v"), two.instance(again)["queue"]), ("1", 7))
        self.command(one, "undeploy", "order")
        # The tool refuses it if the node's list of processes is up to date, and otherwise the node does.
        self.assertRegex(self.covey("submit", "--node", two.url, "order", "order.bpml", status=2).stderr,
                         "has no process (named order|'order')")

    def test_an_edited_file_takes_over_from_a_deployed_version(self):
        self.settings["process.order.bpml"] = self.write("own.bpml", process(assign("v", "file")))
        node = self.lone_node("one")
        self.deploy(node, "order", assign("v", "deployed"))
        self.assertEqual(self.completed(node, node.submit("order")).findtext("v"), "deployed")
        self.write("own.bpml", "<process>")
        self.assertIn("own.bpml:1:", self.command(node, "reload", status=2).stderr)
        self.write("own.bpml", process(assign("v", "edited")))
        self.command(node, "reload")
        self.assertEqual(self.completed(node, node.submit("order")).findtext("v"), "edited")

    def test_a_halted_instance_is_moved_resumed_and_restarted(self):
        node = self.lone_node("one")
        start = assign("runs/run", "x", True), operation("a")
        self.deploy(node, "order", *start, '<assign name="load" to="." from="DocToDOM(PrimaryDocument)"/>')
        number = node.submit("order")
        node.wait_for_state("halted", number)
        self.assertEqual(node.instance(number)["step_name"], "load")
        self.deploy(node, "order", *start, '<assign name="load" to="mended">yes</assign>')
        self.command(node, "move", number)
        for action in ("resume", "restart"):
            self.command(node, action, number)
            data = self.completed(node, number)
            self.assertEqual((data.findtext("mended"), len(data.find("runs")), node.result(number)), ("yes", 1, "in a"))

    def test_the_only_copy_of_a_collected_file_is_not_restarted_away(self):
        self.write("in/a", "no XML")
        node = self.lone_node("one")
        collect = operation("FileSystem",
                            Action="FS_COLLECT",
                            fileModTimeThreshold=0,
                            collectionFolder=XPath("DocToDOM(PrimaryDocument)/text()"))
        self.deploy(node, "order", collect, operation("BPExceptionService"))
        number = node.submit("order", "<folder>in</folder>")
        node.wait_for_state("halted", number)
        self.assertEqual(list((self.folder / "in").iterdir()), [])
        self.assertIn("only copy", self.command(node, "restart", number, status=2).stderr)
        self.assertEqual(self.command(node, "result", "--latest", number).stdout, "no XML")

    def test_a_reply_that_the_input_cannot_take_is_kept_for_the_mended_version(self):
        node = self.lone_node("one")
        self.deploy(node, "child", operation("a"), assign("r", "no name"))
        self.deploy(node, "order", invoke("child", "SYNC", reply=assign("x", XPath("DocToDOM(PrimaryDocument)"))))
        number = node.submit("order")
        node.wait_for_state("halted", number)
        self.deploy(node, "order", invoke("child", "SYNC"))
        self.command(node, "move", number)
        self.command(node, "resume", number)
        self.assertEqual((self.completed(node, number).findtext("r"), len(self.runs("a"))), ("no name", 1))

    def test_a_terminated_child_is_a_fault_of_its_parent(self):
        node = self.lone_node("one")
        self.deploy(node, "child", operation("WaitService", WAIT_INTERVAL=60))
        self.deploy(node, "order", invoke("child", "SYNC"))
        number = node.submit("order")
        node.wait_until(
            lambda: any("sleeps until" in each["waits_because"] for each in node.instances(state="waiting")), "a sleep")
        self.command(node, "terminate", "--process", "child")
        node.wait_for_state("halted", number)
        self.assertIn("the child process was terminated", node.instance(number)["error"])

    def test_a_reload_names_what_a_deployed_process_has_lost(self):
        self.write("own.properties", "step.log.command=cat\n")
        node = self.launch("one", config="own.properties")
        node.wait_until(node.ready, "readiness")
        self.deploy(node, "order", operation("log"))
        self.write("own.properties", "")
        self.assertIn("step log of process order", self.command(node, "reload").stderr)

    def test_a_process_with_an_unbound_participant_takes_no_work(self):
        node = self.lone_node("one")
        self.assertIn("order.bpml:1: MailboxAdd needs binding",
                      self.deploy(node, "order", operation("MailboxAdd")).stderr)
        self.assertIn("MailboxAdd", self.covey("submit", "--node", node.url, "order", "order.bpml", status=2).stderr)


class OnPostgres(OnSqlite):

    def setUp(self):
        super().setUp()
        self.settings["store.url"] = shared_postgres().database()
