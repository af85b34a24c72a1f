"""The commands that call a node: submit, status, process, queue, config set and drain."""

import hashlib
import json
import os
import signal
import subprocess

from support import COVEY, PATIENCE, free_port
from support.nodes import NodeTest


class ClientTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.define("work", "a", "b")
        picky = self.write("picky", "#!/bin/sh\ntest -e mended && exec cat\necho 'no such partner' >&2; exit 3", 0o700)
        self.settings |= {"process.picky.steps": "a,picky", "step.picky.command": picky,
                          "process.copy.steps": "cat", "step.cat.command": "cat"}

    def use(self, node):
        self.url = node.url
        return node

    def ask(self, *arguments, **options):
        return self.covey(*arguments, "--node", self.url, **options)

    def ask_json(self, *arguments, **options):
        return self.covey_json(*arguments, "--node", self.url, **options)

    def submit(self, *arguments, **options):
        return [row["id"] for row in self.ask_json("submit", *arguments, **options)["instances"]]

    def listed(self, *arguments):
        return [row["id"] for row in self.ask_json("process", "list", *arguments)["instances"]]

    def result(self, number):
        return subprocess.run([COVEY, "process", "result", "--node", self.url, str(number)], capture_output=True,
                              check=True, timeout=PATIENCE).stdout


class SubmitTest(ClientTest):
    def test_any_bytes_under_any_name_come_back_in_order(self):
        self.use(self.lone_node("one"))
        documents = {"empty": b"", "a b&c=d%20+?#.txt": b"1", "größe": b"12", "line\nbreak\x1b[2J": bytes(range(256)),
                     "large &=?#%41+": os.urandom(300_000), os.fsdecode(b"latin-\xe9"): b"last"}
        for name, content in documents.items():
            self.write(name, content)
        numbers = self.submit("--wait", "copy", *documents)
        self.assertEqual([self.result(number) for number in numbers], list(documents.values()))
        labels = [row["label"] for row in self.ask_json("process", "list")["instances"]]
        self.assertEqual(labels, [*list(documents)[:-1], "latin-\ufffd"])
        table = self.ask("process", "list").stdout
        self.assertEqual(len(table.splitlines()), 1 + len(documents))
        self.assertNotIn("\x1b", table)

    def test_a_document_of_256_mib_passes(self):
        self.settings |= {"store.url": "memory", "process.sum.steps": "sum", "step.sum.command": "md5sum"}
        self.use(self.lone_node("one"))
        document = os.urandom(1 << 20) * 256
        [number] = self.submit("--wait", "sum", self.write("large", document))
        self.assertEqual(self.result(number).split()[0].decode(), hashlib.md5(document).hexdigest())

    def test_many_files_span_batches_and_pages(self):
        node = self.use(self.lone_node("one"))
        self.ask("queue", "pause", "4")
        numbers = self.submit("work", *[self.write("file", "x").name] * 5100)
        self.assertEqual(len(set(numbers)), 5100)
        self.assertEqual(self.listed(), numbers)
        self.assertEqual(self.listed("--limit", "3"), numbers[:-4:-1])
        cut = subprocess.run(["sh", "-c", '"$0" process list --node "$1" | head -1', COVEY, node.url],
                             capture_output=True, check=True, timeout=PATIENCE)
        self.assertEqual((cut.stdout[:2], cut.stderr), (b"ID", b""))
        waiter = self.start("submit", "--wait", "--json", "--node", node.url, "work", *["file"] * 900)
        node.wait_until(lambda: node.api("instances/count")["counts"].get("waiting") == 6000, "6000 instances")
        self.assertEqual(self.ask("process", "terminate", "--all").stdout, "Terminated 6000 instances\n")
        self.assertEqual(waiter.wait(), 1)
        self.assertEqual([row["state"] for row in waiter.events()[0]["instances"]], ["terminated"] * 900)

    def test_a_mistake_is_named_and_nothing_is_stored(self):
        self.use(self.lone_node("one", {"admin.maxDocumentSize": 10}))
        good, large = self.write("good", "x"), self.write("large", "x" * 11)
        for arguments, words in ((["wrok", good], "copy, picky, work"), (["work", good, "absent"], "absent: No such"),
                                 (["work", good, self.folder], "folder"), (["work", good, large], "10 bytes"),
                                 (["--key", "k", "work", good, good], "--key-by-name"),
                                 (["--key-by-name", "work", good, self.write("in/good", "y")], "share a key"),
                                 (["--patience", "5", "work", good], "unit"),
                                 (["--patience", "6m", "work", good], "at most 5m")):
            with self.subTest(arguments):
                self.assertIn(words, self.ask("submit", *arguments, status=2).stderr)
        self.assertEqual(self.listed(), [])

    def test_keys_make_a_repeat_harmless(self):
        self.use(self.lone_node("one"))
        files = [self.write("x", "from standard input"), self.write("y", "y")]
        [first] = self.submit("--key", "x", "work", "-", input="from standard input")
        again = self.ask_json("submit", "--wait", "--key-by-name", "work", *files)["instances"]
        self.assertEqual([(row["id"] == first, row["duplicate"]) for row in again], [(True, True), (False, False)])
        self.assertEqual(self.result(first), b"from standard input a b")

    def test_other_content_under_a_known_key_is_refused_by_name_and_the_rest_is_stored(self):
        self.use(self.lone_node("one"))
        large = bytes(300_000)
        files = [self.write("small", "1"), self.write("large", large), self.write("same", "same")]
        first = self.submit("--wait", "--key-by-name", "copy", *files)
        files += [self.write("new", "new")]
        self.write("small", "2")
        self.write("large", large + b"2")
        done = self.ask("submit", "--wait", "--key-by-name", "copy", *files, status=1)
        self.assertRegex(done.stderr, f"small is refused: its key 'small' belongs to instance {first[0]},")
        self.assertIn("large is refused", done.stderr)
        self.assertRegex(done.stdout, r"completed \(duplicate\).*same")
        self.assertEqual(len(self.listed()), 4)
        changed = self.submit("--wait", "--key-by-name", "--if-changed", "run", "copy", *files)
        self.assertEqual(self.result(changed[0]), b"2")
        self.assertEqual(self.submit("--key-by-name", "copy", *files), changed)
        self.assertEqual(len(self.listed()), 6)

    def test_a_key_outlives_its_instance(self):
        node = self.use(self.lone_node("one", {"store.keepFinished": "1s"}))
        [first] = self.submit("--wait", "--key", "k", "copy", "-", input="1")
        node.wait_for_log("purged 1 instances")
        [again] = self.ask_json("submit", "--wait", "--key", "k", "copy", "-", input="1")["instances"]
        self.assertEqual((again["id"], again["duplicate"], again["state"]), (first, True, "completed"))
        self.ask("submit", "--key", "k", "copy", "-", input="2", status=1)
        self.assertEqual(self.listed(), [])

    def test_a_full_queue_pushes_back_and_the_stored_files_are_told(self):
        self.use(self.lone_node("one", {"QueueDepth.4": 3}))
        small, large = self.write("small", "x"), self.write("large", bytes(300_000))
        self.assertEqual(len(self.submit("--wait", "copy", *[small] * 20)), 20)
        self.ask("queue", "pause", "4")
        done = self.ask("submit", "--patience", "50ms", "--json", "copy", *[large] * 5, status=1)
        self.assertEqual(len(json.loads(done.stdout)["instances"]), 3)
        self.assertRegex(done.stderr, "(?s)the first 3 of 5 files were stored.*full")

    def test_waiting_outlasts_a_restart_of_the_node(self):
        node = self.use(self.lone_node("one"))
        self.ask("queue", "pause", "4")
        waiter = self.start("submit", "--wait", "--node", node.url, "work", self.write("file", "x"))
        node.wait_until(node.instances, "the submission")
        self.assertEqual(self.ask("drain", "--wait").stdout, "one has stopped\n")
        self.assertEqual(node.wait(), 0)
        self.lone_node("one")
        self.ask("queue", "resume", "4")
        self.assertEqual(waiter.wait(), 0)


class ProcessTest(ClientTest):
    def test_a_failure_is_shown_and_can_be_resumed_or_restarted(self):
        node = self.use(self.lone_node("one"))
        done = self.ask("submit", "--wait", "picky", self.write("order.txt", "in"), status=1)
        [number] = self.listed("--state", "halted")
        self.assertIn(f"instance {number} ({self.folder}/order.txt) is halted", done.stderr)
        self.assertRegex(self.ask("process", "show", number).stdout, r"(?s)one +a +ok.*picky +failed.*no such partner")
        self.assertIn("is halted", self.ask("process", "result", number, status=1).stderr)
        self.assertEqual(self.ask("process", "result", "--latest", number).stdout, "in a")

        self.write("mended", "")
        done = self.ask("process", "resume", f"999999,{number}", status=1)
        self.assertEqual((done.stdout, done.stderr), ("Resumed 1 instance\n", "covey: there is no instance 999999\n"))
        node.wait_for_state("completed", number)
        self.assertIn("is completed", self.ask("process", "resume", number, status=1).stderr)
        self.assertEqual(len(self.runs("a")), 1)
        self.ask("process", "restart", number)
        node.wait_for_state("completed", number)
        self.assertEqual((len(self.runs("a")), self.result(number)), (2, b"in a"))

    def test_filters_select_and_an_empty_one_selects_nothing(self):
        node = self.use(self.lone_node("one"))
        good, bad, keyed = node.submit("work"), node.submit("picky"), node.submit("picky", key="a,b")
        node.wait_for_state("completed", good)
        node.wait_for_state("halted", bad, keyed)
        for arguments, expected in ((["--process", "picky"], [bad, keyed]), (["--key", "a,b"], [keyed]),
                                    (["--state", "completed,waiting"], [good]), (["--owner", "two"], []),
                                    (["--queue", "4", "--newer-than", "1h"], [good, bad, keyed]),
                                    (["--older-than", "1h"], []), ([good, bad, "--state", "halted"], [bad])):
            with self.subTest(arguments):
                self.assertEqual(self.listed(*arguments), expected)
        self.assertIn("--all", self.ask("process", "terminate", status=2).stderr)
        for blank in (["--state", ""], ["--key", ""], ["--process", ""], [""]):
            self.assertIn("is empty", self.ask("process", "terminate", *blank, status=2).stderr)
        self.assertIn("is empty", self.ask("submit", "--key", "", "picky", "-", status=2).stderr)
        self.assertEqual(self.ask_json("process", "terminate", "--process", "picky")["changed"], 2)
        counts = self.ask_json("process", "list", "--count")["counts"]
        self.assertEqual({state: n for state, n in counts.items() if n}, {"completed": 1, "terminated": 2})


class SteeringTest(ClientTest):
    def test_one_node_or_all_are_steered(self):
        self.settings["MaxThreads"] = 2
        one, two = self.cluster("one", "two")
        self.use(one)

        def threads():
            return [node["threads"] for node in self.ask_json("status")["nodes"]]

        self.ask("config", "set", "--on", "two", "MaxThreads=5")
        one.wait_until(lambda: threads() == [2, 5], "five threads on two")
        self.ask("config", "set", "--all", "MaxThreads=3", "DistributionThreshold=40")
        one.wait_until(lambda: threads() == [3, 3], "three threads on each")
        self.assertIn("DistributionThreshold=40\n", self.covey("config", "show", "--node", two.url).stdout)
        self.assertIn("MaxThreads", self.ask("config", "set", "MaxThreads=none", status=2).stderr)
        self.assertIn("nobody", self.ask("config", "set", "--on", "nobody", "MaxThreads=1", status=2).stderr)

        self.ask("config", "set", "--on", "two", "jppf.node.throttling.memory.threshold.active=true",
                 "node.memoryLimit=1M")
        one.wait_until(lambda: one.states()["two"] == "throttled", "a throttled node")
        self.assertRegex(self.ask("status").stdout, r"\none +active +0/3.*\ntwo +throttled .*memory")

        self.assertEqual(self.ask("queue", "pause", "4", "--all").stdout,
                         "one: queue 4 is paused\ntwo: queue 4 is paused\n")
        number = one.submit("work")
        one.wait_until(lambda: one.api("status")["nodes"][0]["waiting"] == 1, "a waiting instance")
        self.assertEqual(self.runs(), [])
        self.ask("queue", "resume", "4")
        one.wait_for_state("completed", number)

    def test_watch_goes_on_while_the_node_is_away(self):
        node = self.lone_node("one")
        watcher = self.start("status", "--watch", "--interval", "50ms", "--json", "--node", node.url)
        watcher.wait_until(lambda: len(watcher.events()) > 1, "two reports")
        self.assertEqual(watcher.events()[-1]["nodes"][0]["state"], "active")
        node.stop()
        watcher.wait_until(lambda: "no answer" in watcher.events()[-1].get("error", ""), "the outage")
        self.lone_node("one")
        watcher.wait_until(lambda: "nodes" in watcher.events()[-1], "the node's return")
        watcher.signal(signal.SIGINT)
        self.assertEqual(watcher.wait(), 0)

    def test_the_url_may_be_typed_in_several_ways(self):
        port = self.lone_node("one").url.rsplit(":", 1)[1]
        for url in (f"127.0.0.1:{port}", f"HTTP://localhost:{port}/"):
            self.covey("status", "--node", url)
        for url in ("ftp://127.0.0.1", "127.0.0.1:port", "127.0.0.1:99999999999", f"http://127.0.0.1:{port}/api",
                    f"me:secret@127.0.0.1:{port}", f"127.0.0.1:{port}?a=b", "http://"):
            self.assertIn("--node", self.covey("status", "--node", url, status=2).stderr)
        self.assertIn("nothing answers", self.covey("status", "--node", f"127.0.0.1:{free_port()}", status=1).stderr)
