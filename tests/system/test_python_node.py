"""Nodes with steps and agents in Python."""

import threading
import time

from support import PATIENCE, free_port, wait_until
from support.python import PythonTest, covey


class Nodes(PythonTest):
    def node(self, settings, **options):
        return self.enterContext(covey.Node(self.node_settings(settings), **options))

    def test_order_keys_attributes_and_signals(self):
        def read(step):
            step.attributes["order"] = step.attributes.pop("draft") + step.document.decode()
        node = self.node({"process.order.steps": "read,ack", "step.ack.await": "ack/{order}"}, steps={"read": read})
        first, second = (node.submit("order", text, order_key="k", attributes={"draft": "1"}) for text in "78")
        late = node.submit("order", "9", delay=3600, label="Late.edi")
        self.assertIsNone(node.signal("ack/18", "early"))
        wait_until(lambda: "ack/17" in node.find(first).waits_because, "a wait")
        self.assertEqual((node.find(second).order_key, node.find(second).attributes), ("k", {"draft": "1"}))
        self.assertEqual(node.signal("ack/17"), first)
        self.assertEqual(node.wait(second, PATIENCE).attributes, {"order": "18"})
        self.assertEqual(node.document(second), b"early")
        self.assertEqual([one.id for one in node.instances(covey.Filter(attributes={"order": "17"}))], [first])
        self.assertEqual(node.count(covey.Filter(label="late*")), {"waiting": 1})
        self.assertEqual(node.skip(late), 0)

    def test_steps_run_fail_and_resume(self):
        partner_up, seen = threading.Event(), []

        def deliver(step):
            seen.append((step.process, step.name, step.position, step.node, step.document))
            if not partner_up.is_set():
                raise OSError("the partner is down")
        node = self.node({"process.invoice.steps": "shout,deliver", "step.deliver.retries": 0},
                         steps={"shout": lambda step: step.document.upper(), "deliver": deliver})
        with self.assertLogs("covey", "WARNING") as logs:
            number = node.submit("invoice", "tea", key="k")
            halted = node.wait(number, PATIENCE)
        self.assertIn("Traceback", "".join(logs.output))
        self.assertEqual((halted.state, halted.step_name), ("halted", "deliver"))
        self.assertIn("OSError: the partner is down", halted.error)
        self.assertAlmostEqual(halted.submitted, time.time(), delta=600)
        self.assertEqual(node.terminate(covey.Filter(ids=[])), 0)
        partner_up.set()
        self.assertEqual(node.resume(covey.Filter(states=["halted"])), 1)
        self.assertEqual(node.wait(number, PATIENCE).state, "completed")
        self.assertEqual((node.original(number), node.document(number)), (b"tea", b"TEA"))
        self.assertEqual(seen, [("invoice", "deliver", 1, "py", b"TEA")] * 2)
        self.assertIn("resumed", [event.outcome for event in node.history(number)])
        self.assertTrue(node.submit_many([covey.Submission("invoice", "tea", "k")])[0].duplicate)
        with self.assertRaises(covey.KeyConflict) as caught:
            node.submit("invoice", "coffee", key="k")
        self.assertEqual(caught.exception.keys, ("k",))
        self.assertRaisesRegex(covey.ConfigError, "no process", node.submit, "misspelt", "")
        self.assertRaisesRegex(covey.ConfigError, "no instance", node.wait, number + 1)

    def test_more_instances_than_a_page(self):
        node = self.node({"process.copy.steps": "keep"}, steps={"keep": lambda step: None})
        ids = [receipt.id for receipt in node.submit_many([covey.Submission("copy", "x")] * 2100)]
        self.assertEqual([instance.id for instance in node.wait_all(ids, PATIENCE)], ids)
        self.assertEqual([instance.id for instance in node.instances()], sorted(ids))
        self.assertEqual(node.count(), {"completed": 2100})
        node.drain()
        self.assertTrue(node.wait_stopped(PATIENCE))

    def test_a_step_sees_its_cancellation_and_cannot_stop_its_node(self):
        running, ended = threading.Event(), threading.Event()

        def linger(step):
            self.assertRaises(covey.WouldDeadlock, node.close)
            running.set()
            wait_until(lambda: step.cancelled, "the cancellation")
            ended.set()
        node = self.node({"process.slow.steps": "linger"}, steps={"linger": linger})
        number = node.submit("slow", "")
        self.assertTrue(running.wait(PATIENCE))
        self.assertRaises(covey.Timeout, node.wait, number, 0)
        self.assertEqual(node.terminate(number), 1)
        self.assertTrue(ended.wait(PATIENCE))

    def test_an_agent_with_a_dead_letter(self):
        done, broken = [], {"07"}

        def get_jobs(criteria, last_key, limit):
            return [f"{n:02}" for n in range(int(criteria.parameters["count"])) if f"{n:02}" > last_key][:limit]

        def execute(criteria, jobs):
            if any(job.key in broken for job in jobs):
                raise KeyError("bad record")
            done.extend(job.key for job in jobs)
        node = self.node({"agent.tidy.parameter.count": 20, "agent.tidy.triggerOnStart": False,
                          "agent.tidy.maxAttempts": 1},
                         agents={"tidy": covey.Agent(get_jobs=get_jobs, execute_jobs=execute,
                                                     get_jobs_only_reads=True)})
        with self.assertLogs("covey", "WARNING"):
            status = node.run_pass("tidy", PATIENCE)
        self.assertEqual((status.done, status.failed, len(done)), (19, 1, 19))
        [letter] = node.dead_letters("tidy")
        self.assertEqual((letter.job.key, letter.error), ("07", "KeyError: 'bad record'"))
        broken.clear()
        self.assertEqual((node.dismiss("tidy", []), node.replay("tidy")), (0, 1))
        wait_until(lambda: "07" in done, "the replay")

    def test_it_serves_a_step_for_a_cpp_node_and_takes_work_over_http(self):
        shared = {"store.url": f"sqlite:{self.folder}/covey.db", "multicastBasePort": free_port(),
                  "process.loud.steps": "shout"}
        settings = self.node_settings(shared)
        del settings["property_string"]
        node = self.enterContext(covey.Node(settings, steps={"shout": lambda step: step.document.upper()}, http=True))
        port = free_port(2)
        keys = shared | {"node.name": "cpp", "node.basePort": port}
        peer = self.start("node", *(word for key, value in keys.items() for word in ("-D", f"{key}={value}")))
        peer.wait_for_log("is ready")
        wait_until(lambda: [one.name for one in node.status().nodes] == ["cpp", "py"], "a cluster of two")
        for url in (node.url, f"http://127.0.0.1:{port}"):
            self.covey("submit", "--node", url, "--wait", "loud", self.write(url[-5:], "tea"))
        self.assertEqual([(one.node, node.document(one.id)) for one in node.instances()], [("py", b"TEA")] * 2)
