"""A missing program, no descriptors or a full disk is no fault of the work."""

import os
import resource
import subprocess
import urllib.error

from support import wait_until
from support.nodes import NodeTest
from support.side_by_side import SideBySide


def load_tests(loader, *_):
    return SideBySide(loader.loadTestsFromTestCase(Surroundings))


class Surroundings(NodeTest):
    def setUp(self):
        super().setUp()
        self.define("work", "first", "second")
        self.program_file = self.folder / "program"
        self.own_program = {"step.second.command": f"{self.program_file} second"}

    def assert_invites_a_retry(self, node, words, document="in"):
        with self.assertRaises(urllib.error.HTTPError) as caught:
            node.submit("work", document, patience=0)
        with caught.exception as answer:
            self.assertEqual(answer.code, 503)
            self.assertIn(words, answer.read().decode())

    def test_a_node_that_lacks_a_program_leaves_the_step_to_others(self):
        self.assertIn("does not exist", self.covey(
            "config", "check", "-Dprocess.p.steps=s", f"-Dstep.s.command={self.program_file}", status=2).stderr)
        a = self.node("a", self.own_program)
        a.wait_for_log("program does not exist")
        self.assert_invites_a_retry(a, "program does not exist")
        self.wait_for_cluster(a, self.node("b"))
        a.wait_for_state("completed", *a.submit_many("work", 10))
        self.assertEqual({run.node for run in self.runs("second")}, {"b"})

    def test_a_program_that_breaks_while_the_node_runs_costs_no_attempt(self):
        self.program_file.symlink_to(self._step)
        node = self.lone_node("a", self.own_program)
        with self.holding("first"):
            number = node.submit("work")
            self.program_file.unlink()
            self.write("program", "#!/no/such/interpreter\n", 0o700)
        node.wait_for_log("its steps wait")
        self.program_file.unlink()
        self.program_file.symlink_to(self._step)
        node.wait_for_state("completed", number)
        self.assertEqual(node.outcomes(number), ["a first ok", "a second ok"])
        self.assertEqual([run.attempt for run in self.runs()], [1, 1])

    def test_without_descriptors_work_waits(self):
        node = self.lone_node("a", {"MaxThreads": 2})
        limits = resource.prlimit(node.pid, resource.RLIMIT_NOFILE)
        with self.holding("first"):
            numbers = node.submit_many("work", 20)
            self.wait_for_runs("first", 2)
            resource.prlimit(node.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        wait_until(lambda: "steps cannot be started" in node.log() or "unreachable" in node.log(), "a warning")
        resource.prlimit(node.pid, resource.RLIMIT_NOFILE, limits)
        node.wait_for_state("completed", *numbers)
        self.assertEqual([run.attempt for run in self.runs()], [1] * 40)

    def test_a_document_that_the_disk_cannot_hold_takes_no_room(self):
        disk = self.folder / "disk"
        disk.mkdir()
        if os.geteuid() != 0 or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]).returncode:
            self.skipTest("cannot mount a small disk")
        self.addCleanup(subprocess.run, ["umount", "--lazy", disk])
        self.settings |= {"store.url": f"sqlite:{disk}/covey.db", "process.work.steps": "only",
                          "step.only.command": "true"}
        node = self.lone_node("a")
        self.assert_invites_a_retry(node, "its disk has room for", "x" * (70 << 20))
        node.wait_for_state("completed", node.submit("work", "x" * (20 << 20)))
