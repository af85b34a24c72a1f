"""Order keys, limits and pauses, as an operator meets them."""

from support.nodes import NodeTest


class ControlTest(NodeTest):
    def call(self, node, *words, **options):
        return self.covey(*words, "--node", node.url, **options)

    def answer(self, node, *words):
        return self.covey_json(*words, "--node", node.url)


class Order(ControlTest):
    def test_a_halted_instance_holds_its_key_visibly_until_it_is_corrected_or_skipped(self):
        self.define("work", "check", "deliver")
        self.settings["step.check.command"] = "grep good"
        a, b = self.cluster("a", "b")
        files = [self.write(f"doc{n}", text) for n, text in enumerate(("bad", "good 2", "bad", "good 4"))]
        self.call(a, "submit", "--order-key", "acme", "work", *files)
        a.wait_for_state("halted", 1)
        b.wait_for_state("completed", b.submit("work", "good", order_key="other"))
        self.assertRegex(self.call(b, "process", "held").stdout, r"acme +1 +work +halted +3")
        self.assertIn("order key acme, behind instance 1, which is halted", b.instance(4)["waits_because"])
        self.assertIn(b"covey_order_keys_held 1", b.request("/metrics"))

        self.call(b, "process", "correct", 2, files[1], status=1)
        self.call(b, "process", "correct", 1, self.write("mended", "good 1"))
        a.wait_for_state("halted", 3)
        self.call(b, "process", "skip", "--order-key", "acme")
        a.wait_for_state("completed", 4)
        self.assertEqual([run.instance for run in self.runs("deliver")], [5, 1, 2, 4])
        self.assertEqual(a.result(1), "good 1\n deliver")
        self.assertEqual(self.call(a, "process", "result", 1, "--original").stdout, "bad")
        self.assertEqual(a.outcomes(3)[-1], "b skipped")

    def test_a_crash_does_not_undo_a_correction(self):
        self.define("work", "check", "deliver", recovery="restart")
        self.settings |= {"step.check.command": "grep good", "node.lease": "1s"}
        node = self.lone_node("a")
        node.wait_for_state("halted", node.submit("work", "bad"))
        with self.holding("deliver"):
            node.api("instances/1/correct", b'{"good": "secret"}')
            self.wait_for_runs("deliver", 1)
            node.kill()
        node = self.lone_node("a")
        node.wait_for_state("completed", 1)
        self.assertNotIn("good", str(node.api("audit")))

    def test_a_key_waits_out_the_lease_of_a_node_that_may_not_have_heard_of_a_termination(self):
        self.define("work", "only")
        self.settings["node.lease"] = "60s"
        a, b = self.cluster("a", "b")
        with self.holding("only"):
            first, second = (a.submit("work", order_key="k") for _ in range(2))
            run, = self.wait_for_runs("only", 1)
            self.call(b if run.node == "a" else a, "process", "terminate", first)
        self.assertGreater(a.instance(second)["not_before"] - a.instance(first)["updated"], 30_000)

    def test_what_needs_one_store_is_refused_with_memory_stores(self):
        self.define("work", "only")
        self.settings["store.url"] = "memory"
        a, _ = self.cluster("a", "b")
        for words in (("submit", "--order-key", "k", "work", "-"), ("process", "signal", "k"),
                      ("process", "pause", "work")):
            self.assertIn("store.url is memory", self.call(a, *words, status=2).stderr)


class Limits(ControlTest):
    def test_nodes_that_disagree_obey_the_stricter_limit_and_an_operator_overrides_both(self):
        self.define("work", "send")
        self.settings |= {"MaxThreads": 4, "step.send.limit": "partner"}
        a, b = self.launch("a", {"limit.partner.concurrency": 1}), self.launch("b", {"limit.partner.concurrency": 9})
        self.wait_for_cluster(a, b)
        self.assertIn("9 at once in this node's settings, but 1 at once is in force", self.call(b, "status").stdout)

        def use():
            limit, = b.api("limits")["limits"]
            return limit["running"], limit["waiting"]
        with self.holding("send"):
            numbers = b.submit_many("work", 6)
            b.wait_until(lambda: use() == (1, 5), "one to run")
            self.assertEqual(b.instance(numbers[-1])["waits_because"], "it waits for the limit partner")
            self.assertIn("set by an operator", self.call(a, "limit", "set", "partner", "--concurrency", 3).stdout)
            b.wait_until(lambda: use() == (3, 3), "three to run")
            self.assertEqual(len(self.wait_for_runs("send", 3)), 3)
            self.call(a, "limit", "pause", "partner")
        b.wait_until(lambda: use() == (0, 3), "the rest to wait")
        self.assertEqual(self.answer(a, "limit", "reset", "partner")["limits"][0]["concurrency"], 1)
        self.assertIn("did you mean partner?", self.call(a, "limit", "resume", "partnr", status=2).stderr)
        self.call(a, "limit", "resume", "partner")
        b.wait_for_state("completed", *numbers)

    def test_keys_that_would_limit_nothing_are_refused(self):
        for keys, cause in ((["step.send.rate=10"], "such as 10/s"), (["step.send.rate=0.5/s"], "whole number"),
                            (["step.sent.concurrency=2"], "no such step"), (["step.send.limit=x"], "limit.x.rate"),
                            (["limit.x.rate=1/s"], "no step is under"), (["step.send.concurrency=0"], "concurrency"),
                            (["step.send.rate=1/s", "store.url=memory"], "share a store")):
            words = [word for key in ("process.p.steps=send", "step.send.command=cat", *keys) for word in ("-D", key)]
            done = self.covey("config", "check", *words, status=2)
            self.assertIn(cause, done.stdout + done.stderr)


class Pauses(ControlTest):
    def test_pauses_outlast_a_restart_and_can_have_an_end(self):
        self.define("work", "only")
        self.define("other", "second", queue=2)
        self.settings["node.lease"] = "1s"
        node = self.lone_node("a")
        self.call(node, "process", "pause", "work")
        self.call(node, "queue", "pause", 2)
        numbers = [node.submit("work"), node.submit("other")]
        node.kill()
        node = self.lone_node("a")
        self.assertRegex(self.call(node, "pauses").stdout, r"queue +2 +a +resumed\nprocess +work +all nodes +resumed")
        node.wait_until(lambda: node.instance(numbers[0])["waits_because"] == "its process is paused", "the reason")
        self.assertEqual(self.runs(), [])
        self.call(node, "process", "pause", "work", "--for", "100ms")
        self.call(node, "queue", "pause", 2, "--for", "100ms")
        node.wait_for_state("completed", *numbers)
        self.assertEqual(node.api("pauses"), {"pauses": []})

    def test_one_node_s_exception_is_stored_and_a_stopped_node_s_pause_can_be_lifted(self):
        self.define("work", "only")
        self.settings["node.lease"] = "1s"
        a, b = self.cluster("a", "b")
        self.call(a, "queue", "pause", 4, "--all")
        self.call(a, "queue", "resume", 4, "--on", "b")
        self.call(a, "queue", "pause", 2, "--on", "b")
        a.wait_until(lambda: len(a.api("pauses")["pauses"]) == 2, "both to be stored")
        self.call(b, "drain", "--wait")
        b.wait()
        self.call(a, "queue", "resume", 2, "--on", "b")
        self.call(a, "queue", "resume", 4, "--on", "b")
        self.assertRegex(self.call(a, "pauses").stdout, r"UNTIL\nqueue +4 +all but b +resumed\n$")
        self.node("b")
        a.wait_for_state("completed", a.submit("work"))
        self.assertEqual([run.node for run in self.runs()], ["b"])

    def test_a_short_pause_of_an_excepted_node_ends_the_exception(self):
        node = self.lone_node("a")
        self.call(node, "queue", "pause", 4, "--all")
        self.call(node, "queue", "resume", 4)
        self.call(node, "queue", "pause", 4, "--for", "50ms")
        self.call(node, "queue", "pause", 2, "--for", "100ms")
        node.wait_for_log("the pause of queue 2 has ended")
        queues = node.api("status")["nodes"][0]["queues"]
        self.assertEqual([each["paused"] for each in queues], [number == 4 for number in range(1, 10)])
