"""A short run of the soak tool, and that its audit sees what it is meant to."""

import sys
import unittest

from support import COVEY, SystemTest, free_port
from support.postgres import TOOLS

sys.path.append(str(TOOLS / "soak"))

from audit import Event, Fault, Instance, audit  # noqa: E402
from orders_audit import Note, check_once, check_order, check_repeats, most_at_once, most_in_a_second  # noqa: E402


class Soak(SystemTest):
    def test_a_short_run_on_each_store_passes_its_audit(self):
        runs = [self.start("--covey", COVEY, "--store", store, "--port", free_port(6), "--instances", 2000,
                           "--seconds", 6, "--lease", 2, name=store, program=TOOLS / "soak/run")
                for store in ("sqlite", "postgres")]
        for run in runs:
            self.assertEqual(run.wait(300), 0, run.lines())
            report = "\n".join(run.lines())
            self.assertIn("2000 acknowledged", report)
            self.assertRegex(report, r"\d bounce, \d+ freeze, \d+ kill, \d+ kill-all")
        self.assertRegex(report, r"kill-all, \d+ store")


class OrdersAudit(unittest.TestCase):
    def test_it_sees_overlap_disorder_and_repeats(self):
        lines = [(0, "start", 1, "a"), (0.1, "start", 2, "b"), (0.2, "end", 1, "a"), (1.05, "start", 2, "c")]
        notes = [Note(when, word, "send", number, run) for when, word, number, run in lines]
        rows = [{"id": n, "order_key": "k", "label": f"o{n}", "history": []} for n in (1, 2)]
        self.assertEqual((most_at_once(notes), most_in_a_second(notes)), (2, 2))
        self.assertEqual(list(check_order(rows, notes)), ["o1 ran after o2 had begun"])
        self.assertEqual(len(list(check_repeats(rows[1], notes[1::2]))), 1)
        self.assertEqual(len(list(check_once("order", ["a", "b", "c"], ["a", "a", "c", "d"]))), 3)


class Audit(unittest.TestCase):
    def setUp(self):
        history = [Event(2, "n", "one", "ok"), Event(5, "n", "", "interrupted"), Event(6, "m", "two", "ok")]
        self.instance = Instance(7, "resume", "k", "completed", 1, "k one two", history)
        self.runs = {7: ["one", "two", "two"]}
        self.faults = [Fault("kill", "n", 3, 4)]

    def findings(self):
        return " ".join(audit({"k": 7}, [self.instance], self.runs, self.faults))

    def test_a_repeat_that_a_fault_explains_passes(self):
        self.assertEqual(self.findings(), "")

    def test_a_lost_instance(self):
        self.instance.key = "other"
        self.assertIn("lost", self.findings())

    def test_two_outcomes(self):
        self.instance.history.append(Event(7, "n", "two", "ok"))
        self.assertIn("out of turn", self.findings())

    def test_a_repeat_of_a_step_that_was_not_interrupted(self):
        self.runs[7].append("one")
        self.assertIn("step one ran 2 times", self.findings())

    def test_an_interruption_without_a_fault(self):
        self.faults = [Fault("kill", "m", 3, 4)]
        self.assertIn("no fault", self.findings())

    def test_a_wrong_result(self):
        self.instance.document = "k one one two"
        self.assertIn("result", self.findings())
