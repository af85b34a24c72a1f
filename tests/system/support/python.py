"""The Python package of the build that is under test."""

import sys
import textwrap

from .builds import BUILD
from .case import SystemTest
from .ports import free_port
from .waiting import PATIENCE, wait_until

PACKAGE_PATH = str(BUILD / "python")
sys.path.insert(0, PACKAGE_PATH)
import covey.aio  # noqa: E402


class PythonTest(SystemTest):
    def setUp(self):
        super().setUp()
        port = free_port(5)
        self.stack = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=4):"
                      f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=4):FD_SOCK:FD_ALL(timeout=60s)")
        self._founded = False
        self._channels = []

    def add_raft(self, voter="A"):
        self.stack += f":RAFT(members={voter};log_dir={self.folder}/raft)"

    def options(self, name, **more):
        """For a channel. The first founds the group at once, and the others wait for it."""
        first, self._founded = not self._founded, True
        stack = self.stack + (":GMS(join_timeout=20ms)" if first else "")
        return {"stack": stack, "cluster": "test", "name": name, "join_only": not first, "linger": 0.2} | more

    def join(self, name, **options):
        options = self.options(name, **options)
        channel = self.enterContext(covey.Channel(**options))
        if options["join_only"]:
            self._wait_until_seen(name)
        self._channels.append(channel)
        return channel

    def _wait_until_seen(self, name):
        wait_until(lambda: all(name in channel.view.names for channel in self._channels), f"{name} in every view")

    def peer(self, name):
        """A `covey member` that has joined."""
        options = self.options(name)
        member = self.member(name, options["stack"], *(["--join-only"] if options["join_only"] else []))
        member.wait_until(member.view, "a view")
        self._wait_until_seen(name)
        return member

    def node_settings(self, more):
        return {"node.name": "py", "store.url": "memory", "property_string": "SHARED_LOOPBACK",
                "node.basePort": free_port(2), "multicastBasePort": free_port()} | more

    def script(self, source, *arguments):
        """Runs a program that has imported covey, and has `STACK`."""
        head = f"import os, sys, threading, time, covey, covey.aio\nSTACK = {self.stack!r}\n"
        return self.python(self.write(f"script{self._started}.py", head + textwrap.dedent(source)), *arguments)

    def python(self, path, *arguments):
        return self.start("-uB", path, *arguments, program=sys.executable, env={"PYTHONPATH": PACKAGE_PATH})

    def expect(self, process, text):
        process.wait_until(lambda: any(text in line for line in process.lines()), repr(text))


def next_of(stream, kind, condition=lambda event: True):
    """Reads up to the first such event."""
    while not (isinstance(event := stream.receive(PATIENCE), kind) and condition(event)):
        pass
    return event


__all__ = ["PACKAGE_PATH", "PythonTest", "covey", "next_of"]
