"""The Python package as it is delivered: its wheel, examples and benchmark."""

import sys

from support import free_port
from support.builds import BUILD, SOURCE
from support.pip import PipTest
from support.python import PythonTest


class Wheel(PipTest):
    def test_a_wheel_of_this_build_runs_the_readmes_example(self):
        python = self.environment(sys.executable)
        self.pip(python, "wheel", "--no-build-isolation", f"--config-settings=build-dir={BUILD}", "--wheel-dir",
                 "wheels", SOURCE / "lib/python")
        self.pip(python, "install", "--find-links", "wheels", "covey")
        self.check_installed(python)
        self.assertTrue(list(self.folder.glob("venv/lib/*/site-packages/covey/py.typed")))


class Examples(PythonTest):
    def example(self, name, *arguments):
        return self.python(SOURCE / f"examples/python/{name}.py", *arguments)

    def test_chat(self):
        example = self.example("chat", self.stack)
        self.expect(example, "1 members")
        friend = self.member("friend", self.stack, "--join-only", cluster="chat")
        self.expect(example, "2 members")
        friend.send("hello")
        self.expect(example, "friend: hello")
        example.write("goodbye\n")
        example.close_input()
        self.assertEqual(example.wait(), 0)
        friend.wait_for_message("goodbye")

    def test_tickets(self):
        self.add_raft()
        self.expect(self.example("tickets", self.stack, "A"), "A")
        friend = self.member("friend", self.stack, "--join-only", cluster="tickets")
        friend.send("one, please", "another")
        friend.wait_until(lambda: len(friend.messages("A")) == 2, "two tickets")
        self.assertEqual([text.split()[1] for text in friend.messages("A")], ["1", "2"])

    def test_invoices(self):
        example = self.example("invoices", f"node.basePort={free_port(2)}")
        self.assertEqual(example.wait(), 0)
        self.assertCountEqual(example.lines(), ["order-1 completed b'TEN WIDGETS'", "order-2 completed b'ONE GADGET'"])

    def test_the_benchmark_gets_every_message(self):
        benchmark = self.python(SOURCE / "tools/bench/python_receive.py", "--seconds", "0.05")
        self.assertEqual(benchmark.wait(), 0)
        self.assertEqual([line.split()[0] for line in benchmark.lines()], ["iterator", "handler", "asyncio", "peak"])
