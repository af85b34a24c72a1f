"""Signals, later starts, attributes, searches, changes by filter, and retention."""

import base64
import contextlib
import json
import os
import pty
import signal
import sqlite3
import subprocess
import time
import urllib.error

from support import COVEY
from support.bpml import operation, process, sequence, tagged
from support.handler import Handler
from support.nodes import NodeTest


class OneNode(NodeTest):
    def begin(self, **keys):
        self.one = self.lone_node("a", keys)
        return self.one

    def call(self, *words, **options):
        return self.covey(*words, "--node", self.one.url, **options)

    def count(self, action, **query):
        """Makes a dry run, and returns what confirms it."""
        return self.one.api(f"instances/{action}", b"", dry_run="true", **query)["counted"]

    def found(self, *words):
        return [row["id"] for row in json.loads(self.call("process", "list", "--json", *words).stdout)["instances"]]


class Waiting(OneNode):
    def test_a_signal_is_kept_or_wakes_its_instance_and_a_deadline_takes_the_fault_path(self):
        self.define("order", "chase")
        self.settings |= {"process.order.steps": "ack", "step.ack.await": "ack/{order}",
                          "process.hasty.steps": "soon", "step.soon.await": "never", "step.soon.timeout": "50ms",
                          "step.soon.onFault": "chase", "step.soon.continueAfterFault": "true",
                          "process.answer.steps": "tell", "step.tell.signal": "ack/{label}"}
        node = self.begin()
        self.assertIn("kept", self.call("process", "signal", "ack/1", "-", input="early").stdout)
        self.call("process", "signal", "ack/stray")
        numbers = [node.submit("order", attribute=f"order={n}") for n in (1, 2, 3)]
        node.wait_until(lambda: node.instance(numbers[1])["waits_because"] == "it waits for the signal ack/2", "a wait")
        self.assertIn(f"Instance {numbers[1]} has got", self.call("process", "signal", "ack/2").stdout)
        node.submit("answer", "from a process", label="3")
        hasty, nameless = node.submit("hasty"), node.submit("order")
        node.wait_for_state("completed", *numbers, hasty)
        self.assertEqual([node.result(n) for n in (*numbers, hasty)], ["early", "in", "from a process", "in chase"])
        node.wait_for_state("halted", nameless)
        self.assertIn("needs the attribute order", node.instance(nameless)["error"])
        ambiguous = node.submit("answer", label="1", attribute="label=2")
        node.wait_for_state("halted", ambiguous)
        self.assertIn("give the attribute another name", node.instance(ambiguous)["error"])
        self.assertRegex(self.call("process", "signals").stdout, r"^KEY.*\nack/stray.*\n$")
        self.call("process", "signal", "--discard", "ack/stray")
        self.call("process", "signal", "--discard", "ack/stray", status=1)

    def test_bpml_sets_attributes_and_awaits_and_sends_signals(self):
        late = tagged("onFault", operation("CorrelationService", NAME="late", VALUE="yes"), code="timed out")
        self.write("order.bpml", process(operation("CorrelationService", NAME="order", VALUE="17"), operation("ack"),
                                         sequence(operation("soon"), late), operation("tell")))
        node = self.begin(**{"process.order.bpml": "order.bpml", "step.ack.await": "ack/{order}",
                             "step.soon.await": "never", "step.soon.timeout": "50ms", "step.tell.signal": "done"})
        number = node.submit("order")
        node.wait_until(lambda: "ack/17" in node.instance(number)["waits_because"], "a wait")
        node.api("signals", b"accepted", key="ack/17")
        node.wait_for_state("completed", number)
        self.assertEqual(node.result(number), "accepted")
        self.assertEqual(node.instance(number)["attributes"], {"order": "17", "late": "yes"})
        self.assertEqual([(each["key"], each["bytes"]) for each in node.api("signals")["signals"]], [("done", 8)])

    def test_an_instance_starts_later_by_any_span(self):
        self.define("work", "only")
        node = self.begin()
        self.call("submit", "--at", "2100-01-01T12:00Z", "work", "-")
        self.call("submit", "--delay", "400d", "work", "-")
        self.call("submit", "--wait", "--delay", "300ms", "work", "-")
        far, later, soon = node.instances()
        self.assertEqual(far["not_before"], 4102488000000)
        self.assertEqual(far["waits_because"], "its start waits until 2100-01-01 12:00:00 UTC")
        self.assertAlmostEqual((later["not_before"] - later["submitted"]) / 86_400_000, 400, 2)
        self.assertEqual([run.instance for run in self.runs()], [soon["id"]])
        for wrong in ("31-12-26", "2100-02-30", "2100-10-31 02:30"):
            self.call("submit", "--at", wrong, "work", "-", env={"TZ": "CET"}, status=2)


class Finding(OneNode):
    def test_steps_set_attributes_by_which_instances_are_found_with_their_inputs(self):
        handler = Handler()
        handler.answer = lambda request: (200, request.body.upper(), ("Covey-Attribute", "ticket=T 1"))
        handler.start()
        self.addCleanup(handler.stop)
        script = 'read n; printf "order=$n\\r\\nseen=$COVEY_ATTRIBUTE_drop\\ndrop=\\n" >>$COVEY_ATTRIBUTES; echo n$n'
        node = self.begin(**{"process.work.steps": "read,post", "step.post.url": handler.url,
                             "step.read.command": self.write("read", f"#!/bin/sh\n{script}\n", 0o700)})
        self.call("submit", "--wait", "--attribute", "drop=me", "work", self.write("In/A.edi", "17"),
                  self.write("In/b.edi", "18"))
        self.assertEqual(node.instance(1)["attributes"], {"order": "17", "seen": "me", "ticket": "T 1"})
        self.assertEqual(self.found("--attribute", "order=18", "--attribute", "ticket=T 1"), [2])
        self.assertEqual(self.found("--label", "*/a.edi", "--since", "2020-01-01"), [1])
        self.assertEqual(self.found("--before", "2020-01-01"), [])
        self.assertIn("the newest 1 of 2", self.call("process", "list", "--limit", 1).stderr)
        self.assertEqual([self.call("process", "result", 1, "--input", step).stdout for step in ("read", "post")],
                         ["17", "n17\n"])
        metrics = node.request("/metrics").decode()
        self.assertIn('covey_process_duration_seconds_count{process="work"} 2', metrics)

        number = node.submit("work", "1\\\\nno-sign")
        node.wait_for_state("halted", number)
        self.assertIn("NAME=VALUE", node.instance(number)["error"])
        self.assertEqual(node.instance(number)["attributes"], {})

    def test_a_change_by_filter_shows_its_count_first_and_asks_at_a_terminal(self):
        node = self.begin(**{"process.work.steps": "fail", "step.fail.command": "false"})
        node.wait_for_state("halted", *node.submit_many("work", 3))
        self.assertIn('covey_process_halts_total{process="work"} 3', node.request("/metrics").decode())
        words = ("process", "terminate", "--process", "work")
        self.assertEqual(self.call(*words, "--dry-run").stdout, "Would terminate 3 instances\n")
        self.assertIn("the filter matches 3 by now", self.call(*words, "--expect", 2, status=1).stderr)
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        for answer, status in ((b"n\n", 1), (b"y\n", 0)):
            with subprocess.Popen([COVEY, *words, "--node", node.url], stdin=theirs, stdout=theirs,
                                  stderr=theirs) as asking:
                while b"?" not in os.read(ours, 1000):
                    pass
                node.wait_for_state("halted", node.submit("work"))
                os.write(ours, answer)
            self.assertEqual(asking.returncode, status)
        self.assertEqual([row["id"] for row in node.instances(state="halted")], [5])
        done = self.call(*words)
        self.assertEqual((done.stderr, done.stdout), ("covey: 1 instance to terminate\n", "Terminated 1 instance\n"))

    def test_a_confirmed_change_spares_an_instance_that_took_the_place_of_the_one_counted(self):
        self.define("work", "slow")
        self.define("next", "slower")
        node = self.begin()
        with self.holding("slower"):
            with self.holding("slow"):
                numbers = [node.submit(process, order_key="k") for process in ("work", "next")]
                node.wait_for_state("running", numbers[0])
                counted = self.count("terminate", state="running")
            node.wait_for_state("running", numbers[1])
            with self.assertRaisesRegex(urllib.error.HTTPError, "409"):
                node.api("instances/terminate", b"", state="running", counted=counted)
        node.wait_for_state("completed", *numbers)

    def test_a_confirmed_change_spares_an_older_instance_that_has_come_to_match(self):
        self.define("work", "slow")
        self.settings |= {"process.old.steps": "check,slow", "step.check.command": "test -e mended"}
        node = self.begin(MaxThreads=4)
        node.wait_for_state("halted", old := node.submit("old"))
        with self.holding("slow"):
            node.wait_for_state("running", new := node.submit("work"))
            counted = self.count("terminate", state="waiting,running")
            node.api(f"instances/{new}/terminate", b"")
            self.write("mended", "")
            node.api(f"instances/{old}/resume", b"")
            with self.assertRaisesRegex(urllib.error.HTTPError, "409"):
                node.api("instances/terminate", b"", state="waiting,running", counted=counted)
        node.wait_for_state("completed", old)

    def test_a_confirmed_change_reaches_instances_that_have_been_retried_meanwhile(self):
        self.settings |= {"process.work.steps": "fail", "step.fail.command": "false", "step.fail.retries": 100,
                          "step.fail.retryDelay": "10ms"}
        node = self.begin()
        number = node.submit("work", attribute="partner=acme")
        counted = self.count("terminate", attribute="partner=acme")
        tries = len(node.outcomes(number))
        node.wait_until(lambda: len(node.outcomes(number)) > tries, "another try")
        self.assertEqual(node.api("instances/terminate", b"", attribute="partner=acme", counted=counted),
                         {"changed": 1})

    def test_a_confirmed_change_of_many_pages_leaves_later_instances_alone(self):
        self.define("work", "only", mandatoryNode="nobody")
        node = self.begin()
        for _ in range(11):
            node.submit_many("work", 1000)
        counted = self.count("terminate", process="work")
        later = node.submit("work")
        self.assertEqual(node.api("instances/terminate", b"", process="work", counted=counted), {"changed": 11_000})
        self.assertEqual(self.found("--state", "waiting"), [later])

    def test_a_move_counts_only_the_instances_on_another_version(self):
        self.define("work", "only", mandatoryNode="nobody")
        node = self.begin()
        node.submit("work")
        self.assertEqual(self.call("process", "move", "--process", "work", "--dry-run").stdout,
                         "Would move 0 instances\n")
        with self.assertRaisesRegex(urllib.error.HTTPError, "400"):
            node.api("instances/move", b"", state="waiting", expect=1, step="only")

    def test_an_attribute_that_no_instance_can_have_is_refused_in_a_search_as_in_a_submission(self):
        self.define("work", "only")
        node = self.begin()
        for attribute in ("order", "order=", "=17", "the order=17", "order=1\n7"):
            with self.subTest(attribute):
                with self.assertRaisesRegex(urllib.error.HTTPError, "400"):
                    node.api("instances", attribute=attribute)
                with self.assertRaisesRegex(urllib.error.HTTPError, "400"):
                    node.submit("work", attribute=attribute)

    def test_ages_count_back_from_the_dry_run(self):
        node = self.begin(**{"process.work.steps": "fail", "step.fail.command": "false"})
        node.wait_for_state("halted", node.submit("work"))
        counted = self.count("skip", newer_than=60_000)
        # The same instance, as a dry run would have counted it soon after it halted.
        halted = node.instance(1)["updated"]
        counted = f"{halted + 50}-{counted.split('-', 1)[1]}"
        node.wait_until(lambda: time.time() * 1000 > halted + 200, "it to come of age")
        self.assertEqual(node.api("instances/skip", b"", newer_than=100, counted=counted), {"changed": 1})


class Retention(OneNode):
    def test_a_newcomer_that_lacks_the_time_of_a_process_does_not_remove_it(self):
        self.define("work", "only")
        self.begin(**{"process.work.keepFinished": "3d"})
        self.lone_node("b")
        self.assertEqual(self.covey_json("store", "retention", "--keep-finished", "1s")["by_process"], {"work": "7d"})

    def test_a_process_is_purged_by_its_own_time_and_only_once_archived_even_after_its_removal(self):
        self.define("brief", "one", keepFinished="1s", archive="archive")
        self.define("lasting", "two")
        node = self.begin()
        lasting, brief = node.submit("lasting"), node.submit("brief", "text", attribute="order=17", label="x")
        node.wait_until(lambda: "cannot be archived" in str(node.api("status")["warnings"]), "a warning")
        self.assertEqual(len(node.instances()), 2)
        node.signal(signal.SIGTERM)
        node.wait()
        self.settings = {key: value for key, value in self.settings.items() if not key.startswith("process.brief.")}
        (self.folder / "archive").mkdir()
        node = self.begin()
        self.assertEqual(self.covey_json("store", "retention")["by_process"], {"brief": "7d"})
        self.covey_json("store", "retention", "--process", "brief", "--keep-finished", "1s")
        node.wait_until(lambda: [row["id"] for row in node.instances()] == [lasting], "the purge")
        file, = (self.folder / "archive/brief").glob("*/*")
        line = json.loads(file.read_text())
        self.assertEqual((line["id"], line["attributes"], line["history"][0]["step"]), (brief, {"order": "17"}, "one"))
        self.assertEqual([base64.b64decode(line[f"{name}_base64"]) for name in ("original", "document")],
                         [b"text", b"text one"])
        self.assertLess(line["updated"] / 1000, time.time() - 1)
        with contextlib.closing(sqlite3.connect(self.folder / "covey.db")) as store:
            self.assertEqual(store.execute("SELECT count(*) FROM covey_terms").fetchall(), [(0,)])

    def test_a_time_that_no_setting_gives_any_longer_does_not_beat_a_longer_one_of_the_cluster(self):
        self.define("work", "only")
        self.begin(**{"store.keepFinished": "7d", "process.work.keepFinished": "30d"}).stop()
        self.begin()
        self.assertEqual(self.covey_json("store", "retention", "--keep-finished", "365d")["by_process"],
                         {"work": "365d"})

    def test_a_deployed_process_has_its_own_time_and_archive(self):
        (self.folder / "archive").mkdir()
        self.define("lister", "only")
        node = self.begin(**{"process.order.keepFinished": "1s", "process.order.archive": "archive"})
        self.assertIn("holds only for one that is deployed", node.log())
        self.call("process", "deploy", self.write("order.bpml", process("order", sequence(operation("only")))))
        number = node.submit("order")
        node.wait_until(lambda: not node.instances(), "the purge")
        file, = (self.folder / "archive/order").glob("*/*")
        self.assertEqual(json.loads(file.read_text())["id"], number)

    def test_no_input_above_its_size_is_kept(self):
        self.define("work", "one", "two", "three", keepInputs=6)
        node = self.begin()
        node.wait_for_state("completed", number := node.submit("work"))
        self.assertEqual(self.call("process", "result", number, "--input", "two").stdout, "in one")
        self.assertEqual(self.call("process", "result", number, "--input", "three", status=1).stdout, "")

    def test_a_remark_does_not_become_part_of_a_folder_or_a_key(self):
        for key in ("store.archive", "process.work.archive", "step.ack.await", "step.ack.signal"):
            with self.subTest(key):
                said = self.covey("config", "check", "-D", "process.work.steps=ack", "-D", f"{key}=ack # why", status=2)
                self.assertIn("a remark needs a line of its own", said.stdout + said.stderr)

    def test_a_newcomer_cannot_shorten_the_time_of_a_process_that_has_run(self):
        self.define("work", "only")
        node = self.begin()
        node.wait_for_state("completed", node.submit("work"))
        newcomer = self.lone_node("b", {"process.work.keepFinished": "1s"})
        advice = "covey store retention --process work --keep-finished 1s"
        newcomer.wait_until(lambda: advice in str(newcomer.api("status")["warnings"]), "a warning")
        self.assertEqual(len(node.instances()), 1)
        self.assertEqual(self.covey_json(*advice.split()[1:])["by_process"], {"work": "1s"})
        node.wait_until(lambda: not node.instances(), "the purge")
