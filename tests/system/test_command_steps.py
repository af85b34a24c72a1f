"""What a command step needs of its node's process, and leaves behind."""

import resource
from pathlib import Path

from support import wait_until
from support.nodes import NodeTest


def ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class CommandStepTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.define("work", "work")

    def check_own_group_ends(self, end):
        """`timeout` moves itself and its child to a process group of their own."""
        self.settings["step.work.command"] = "timeout 600 " + self.settings["step.work.command"]
        node = self.lone_node("a")
        with self.holding("work"):
            number = node.submit("work")
            run, = self.wait_for_runs("work", 1)
            end(node, number)
            wait_until(lambda: ended(run.pid), "the step to end")

    def test_a_command_with_its_own_group_dies_with_the_node(self):
        self.check_own_group_ends(lambda node, _: node.kill())

    def test_a_command_with_its_own_group_is_terminated(self):
        self.check_own_group_ends(lambda node, number: self.covey("process", "terminate", number, "--node", node.url))

    def test_many_commands_run_under_a_low_soft_limit_on_descriptors(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        node = self.lone_node("a", {"MaxThreads": 30})
        with self.holding("work"):
            numbers = node.submit_many("work", 30)
            self.wait_for_runs("work", 30)
        node.wait_for_state("completed", *numbers)
