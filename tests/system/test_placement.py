"""Where and when steps run: pins, a queue's time windows, and the example policy that chooses the peer."""

import collections
import datetime
from pathlib import Path

from support import COVEY
from support.nodes import NodeTest


class Placement(NodeTest):
    def test_a_site_shares_its_work_and_outlives_a_member(self):
        self.define("work", "only", mandatoryNode="site:lon", recovery="resume")
        self.settings |= {"MaxThreads": 1, "node.site": "lon", "node.lease": "1s"}
        a, b, far = self.launch("a"), self.launch("b"), self.launch("far", {"node.site": "nyc"})
        self.wait_for_cluster(a, b, far)
        with self.holding("only"):
            numbers = far.submit_many("work", 8)
            self.assertEqual({run.node for run in self.wait_for_runs("only", 2)}, {"a", "b"})
            a.kill()
        far.wait_for_state("completed", *numbers)
        self.assertEqual({run.node for run in self.runs()}, {"a", "b"})

    def test_a_pin_to_no_node_is_named_by_submit_show_and_status(self):
        self.define("work", "only", mandatoryNode="Bravo")
        alpha, bravo = self.cluster("alpha", "bravo")
        problem = "no running node is named 'Bravo' (did you mean 'bravo'?)"
        submitted = self.covey("submit", "--node", alpha.url, "work", self.write("one", ""), self.write("two", ""))
        self.assertEqual(submitted.stderr.count(problem), 1)
        for node in alpha, bravo:
            self.assertIn(problem, self.covey("status", "--node", node.url).stdout)
            self.assertIn(problem, self.covey("process", "show", "--node", node.url, "1").stdout)

    def test_a_closed_queue_says_until_when_and_opens_by_a_change(self):
        opens = (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=3)).replace(
            hour=22, minute=0, second=0, microsecond=0)
        self.define("purge", "sweep", queue=2)
        self.define("work", "only")
        node = self.lone_node("a", {"queue.2.windows.accept": f"{opens:%a} 22:00-06:00", "queue.2.windows.zone": "UTC"})
        closed = f"on a, queue 2 is closed until {opens:%A} 22:00 UTC"
        self.assertIn(closed, self.covey("submit", "--node", node.url, "purge", self.write("one", "")).stderr)
        node.wait_for_state("completed", node.submit("work"))
        self.assertIn(closed, self.covey("status", "--node", node.url).stdout)
        self.assertIn(closed, self.covey("process", "show", "--node", node.url, "1").stdout)
        metrics = dict(line.rsplit(" ", 1) for line in node.request("/metrics").decode().splitlines())
        self.assertEqual(float(metrics['covey_queue_closed{queue="2"}']), 1)
        self.assertEqual(float(metrics['covey_queue_opens_timestamp_seconds{queue="2"}']), opens.timestamp())
        self.assertEqual(self.runs("sweep"), [])

        changed = node.api("settings", b'{"settings": {"queue.2.windows.accept": "", "Rescheduling.2": false}}')
        self.assertEqual(changed["nodes"], [{"name": "a", "error": "", "result": "changed"}])
        node.wait_for_state("completed", 1)

    def test_a_submission_names_a_queue_that_is_closed_only_where_the_step_must_run(self):
        self.define("purge", "sweep", queue=2, mandatoryNode="edge", preferredNode="site:none")
        door, edge = self.launch("door"), self.launch("edge", {"queue.2.windows.refuse": "Mon-Sun"})
        self.wait_for_cluster(door, edge)
        warning = self.covey("submit", "--node", door.url, "purge", self.write("one", "")).stderr
        self.assertIn("on edge, queue 2 is closed", warning)
        self.assertIn("no running node is on site 'none'", warning)

    def test_a_pin_that_could_not_apply_is_refused_or_reported(self):
        def check(status, *keys):
            keys = ("process.p.steps=s", "step.s.command=cat", "step.s.onFault=f", "step.f.command=cat", *keys)
            done = self.covey("config", "check", "--config", self.write("p.properties", "\n".join(keys)), status=status)
            return done.stdout + done.stderr

        for wider in "", "edge, hub", "site:lon":
            self.assertIn("step.f.mandatoryNode is wrong: as an on-fault step",
                          check(2, "step.f.mandatoryNode=edge", f"step.s.mandatoryNode={wider}"))
        check(0, "step.f.mandatoryNode=hub, edge", "process.p.mandatoryNode=edge")
        self.assertIn("an on-fault step runs where", check(0, "step.f.preferredNode=hub"))
        self.assertIn("mandatoryNode allows none", check(0, "step.s.mandatoryNode=edge", "step.s.preferredNode=hub"))

    def test_the_example_policy_keeps_each_partner_on_one_node(self):
        self.define("work", "only")
        self.settings |= {"node.plugins": Path(COVEY).parents[1] / "policies",
                          "SchedulingPolicyName": "PartnerAffinity"}
        nodes = self.cluster("a", "b")
        partners = {node.submit("work", key=f"partner{partner}-{node.name}"): partner
                    for partner in range(12) for node in nodes}
        nodes[0].wait_for_state("completed", *partners)
        places = collections.defaultdict(set)
        for run in self.runs():
            places[partners[run.instance]].add(run.node)
        self.assertEqual({tuple(place) for place in places.values()}, {("a",), ("b",)})
