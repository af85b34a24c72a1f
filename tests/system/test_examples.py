"""The examples of the group library, run as their comments say."""

from pathlib import Path

from support import COVEY, SystemTest, free_port, wait_until


class Examples(SystemTest):
    def setUp(self):
        super().setUp()
        port = free_port(3)
        self.stack = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=2):"
                      f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=2):FD_SOCK:FD_ALL(timeout=60s):FRAG")

    def example(self, name, layers=""):
        return self.start(self.stack + layers, program=Path(COVEY).with_name(f"example_{name}"))

    def expect(self, process, text):
        process.wait_until(lambda: any(text in line for line in process.lines()), repr(text))

    def check_chat(self, example):
        self.expect(example, "1 members")
        friend = self.member("friend", self.stack, cluster="chat")
        self.expect(example, "2 members")
        friend.wait_until(lambda: len(friend.view()) == 2, "a view of two")
        friend.send("hello")
        self.expect(example, "friend: hello")
        example.write("goodbye\n")
        example.close_input()
        self.assertEqual(example.wait(), 0)
        friend.wait_for_message("goodbye")

    def test_membership(self):
        self.check_chat(self.example("membership"))

    def test_asio_loop(self):
        self.check_chat(self.example("asio_loop"))

    def test_plain_c(self):
        self.check_chat(self.example("plain_c"))

    def test_plain_c_reports_a_wrong_stack(self):
        example = self.example("plain_c", ":NO_SUCH")
        self.assertEqual(example.wait(), 1)
        self.assertIn("NO_SUCH", example.log())

    def test_leader(self):
        candidates = [self.example("leader") for _ in range(3)]
        for candidate in candidates:
            self.expect(candidate, "3 members")

        def leaders():
            news = {c: [line for line in c.lines() if "leading" in line] for c in candidates if c.running()}
            return [candidate for candidate, lines in news.items() if lines and "term" in lines[-1]]

        wait_until(lambda: len(leaders()) == 1, "one leader")
        leaders()[0].kill()
        [successor] = wait_until(leaders, "a successor")
        next(c for c in candidates if c.running() and c is not successor).kill()
        wait_until(lambda: not leaders(), "the lone member to step down")

    def test_virtual_synchrony(self):
        survivor = self.example("virtual_synchrony", ":FLUSH")
        self.expect(survivor, "1 members")
        sender = self.member("sender", self.stack + ":FLUSH", cluster="tally")
        self.expect(survivor, "2 members")
        sender.send("one", "two")
        sender.wait_for_message("two")
        self.assertEqual(sender.stop(), 0)
        self.expect(survivor, "1 agree on 2 multicasts")

    def test_replicated_map(self):
        first = self.example("replicated_map")
        first.write("colour=red\nsize=10\ncolour=blue\n")
        self.expect(first, "colour=blue: ok")
        second = self.example("replicated_map", ":GMS(join_timeout=30s)")
        second.write("colour\nsize=11\n")
        self.expect(second, "colour is blue")
        self.expect(second, "size=11: ok")
        first.write("size\n")
        self.expect(first, "size is 11")

    def test_custom_layer(self):
        east, west = (self.example("custom_layer", f":ZONE(name={zone})") for zone in ("east", "west"))
        self.expect(east, "2 members")
        east.write("hello\n")
        self.expect(west, "batches from other zones: 1")
        self.expect(east, "batches from other zones: 0")
