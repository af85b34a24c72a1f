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

    def test_output_from_a_child_is_waited_for(self):
        self.settings["step.work.command"] = "bash -c 'exec > >(sleep 0.2; sort); cat'"
        node = self.lone_node("a")
        number = node.submit("work", "b\na\n")
        node.wait_for_state("completed", number)
        self.assertEqual(node.result(number), "a\nb\n")

    def test_children_that_finish_a_file_or_become_daemons_get_to(self):
        self.settings["step.work.command"] = self.write("step2", """#!/bin/bash
setsid sh -c 'sleep 0.5; echo >> daemons' >/dev/null 2>&1 &
tee >(exec >> copies; sleep 0.3; cat)
""", 0o700)
        node = self.lone_node("a")
        node.wait_for_state("completed", *node.submit_many("work", 4))
        self.assertEqual((self.folder / "copies").read_text(), "in" * 4)
        daemons = self.folder / "daemons"
        wait_until(lambda: daemons.exists() and daemons.read_text() == "\n" * 4, "the daemons")

    def test_what_a_step_leaves_ends_with_it_and_with_no_other_step(self):
        self.settings |= {"process.litter.steps": "litter", "MaxThreads": 2,
                          "step.litter.command": "sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'"}
        node = self.lone_node("a")
        with self.holding("work"):
            held = node.submit("work")
            self.wait_for_runs("work", 1)
            number = node.submit("litter")
            node.wait_for_state("completed", number)
            wait_until(lambda: ended(int(node.result(number))), "the child to end")
        node.wait_for_state("completed", held)

    def test_many_commands_run_under_a_low_soft_limit_on_descriptors(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        node = self.lone_node("a", {"MaxThreads": 30})
        with self.holding("work"):
            numbers = node.submit_many("work", 30)
            self.wait_for_runs("work", 30)
        node.wait_for_state("completed", *numbers)
