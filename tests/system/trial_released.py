"""This build beside the released one, whose covey is at $COVEY_RELEASED. `tools/test-long released` runs it."""

import itertools
import os
from pathlib import Path

from support import COVEY, SystemTest, wait_until
from support.replicated_map import MAP, ask
from support.streams import streaming, wait_for_more

RELEASED = Path(os.environ["COVEY_RELEASED"])


class MixedGroup(SystemTest):
    def setUp(self):
        super().setUp()
        self.net = self.network(3)

    def stack(self, transport, host, layers=""):
        hosts = ",".join(f"{other.address}[7800]" for other in self.net.hosts)
        discovery = "PING" if transport == "UDP" else f"TCPPING(initial_hosts={hosts};port_range=0)"
        return f"{transport}(bind_addr={host.address};bind_port=7800):{discovery}:FD_SOCK{layers}"

    def test_an_observer_and_a_member_with_fork_are_refused(self):
        old, new = self.net.hosts[:2]
        self.member("old", self.stack("UDP", old, ":FORK"), host=old, program=RELEASED).wait_for_view("old")
        for layers, flags, words in (("", ["--observer"], "is an observer"), (":FORK", [], "has FORK")):
            refused = self.member("new", self.stack("UDP", new, layers), "--join-only", *flags, host=new)
            self.assertEqual(refused.wait(), 2)
            self.assertIn(words, refused.log())

    def roll(self, transport, layers):
        """Forwards and back again, one member at a time, while the other two send."""
        numbers = itertools.count()

        def start(index, program):
            host = self.net.hosts[index]
            return self.member(f"m{next(numbers)}", self.stack(transport, host, layers), host=host, program=program)

        members = []
        for index in range(3):
            members.append(start(index, RELEASED))
            self.wait_for_group(*members)
        for program, index in itertools.product((COVEY, RELEASED), range(3)):
            stayers = members[:index] + members[index + 1:]
            before = {(one, other): len(one.messages(other.name)) for one in stayers for other in stayers}
            with streaming(stayers, interval=0.001) as lines:
                wait_for_more(stayers[0], stayers[1].name, 200)
                if index == 1:
                    members[index].kill()
                else:
                    self.assertEqual(members[index].stop(), 0)
                members[index] = start(index, program)
                self.wait_for_group(*members)
                wait_for_more(members[index], stayers[0].name, 2000)
            for (receiver, sender), count in before.items():
                receiver.wait_until(lambda: receiver.messages(sender.name)[count:] == lines, "every line")
            large = f"{members[index].name} " * 50_000
            members[index].send(large)
            for member in members:
                member.wait_for_message(large)
                self.assertNotRegex(member.log(), "dropp|unreachable| error ")
        for member in members:
            member.kill()

    def test_a_group_under_traffic_rolls_forwards_and_back(self):
        key = self.write("key", "k" * 32)
        for transport, layers in itertools.product(("UDP", "TCP"), (
                "", ":SEQUENCER:STATE_TRANSFER:COMPRESS", f":ENCRYPT(key_file={key}):AUTH(key_file={key})")):
            with self.subTest(transport=transport, layers=layers):
                self.roll(transport, layers)

    def test_a_released_member_joins_and_leaves_a_large_group(self):
        for transport in ("UDP", "TCP"):
            with self.subTest(transport=transport):
                stack = self.stack(transport, self.net.hosts[0])
                members = [self.member(f"m{index}", stack, host=self.net.hosts[0]) for index in range(40)]
                self.wait_for_group(*members)
                host = self.net.hosts[1]
                old = self.member("old", self.stack(transport, host), host=host, program=RELEASED)
                self.wait_for_group(*members, old)
                for sender in (members[-1], old):
                    large = f"{sender.name} " * 50_000
                    sender.send(large)
                    for member in (members[20], old):
                        member.wait_for_message(large)
                self.assertEqual(old.stop(), 0)
                self.wait_for_group(*members)
                for member in (*members, old):
                    self.assertNotRegex(member.log(), "dropp|unreachable|suspected| error ")
                for member in members:
                    member.kill()

    def map_on(self, index, released):
        host = self.net.hosts[index]
        program = RELEASED.with_name(MAP.name) if released else MAP
        return self.start(self.stack("UDP", host), program=program, host=host)

    def test_a_state_passes_through_a_rollout_and_a_merge_of_both_releases(self):
        maps = []
        for index in range(3):
            maps.append(self.map_on(index, True))
            ask(maps[index], f"old{index}=1")
        for index in range(3):
            maps[index].close_input()
            maps[index].wait()
            maps[index] = self.map_on(index, False)
            wait_until(lambda: ask(maps[index], f"new{index}=1").endswith("ok"), "a change")
            self.net.partition([self.net.hosts[index]], [h for h in self.net.hosts if h is not self.net.hosts[index]])
            wait_until(lambda: "refused" in ask(maps[index], "new0=1"), "a side without a leader")
            wait_until(lambda: ask(maps[index - 1], f"apart{index}=1").endswith("ok"), "a change on the other side")
            self.net.heal()
            keys = [f"old{n}" for n in range(3)] + [f"{word}{n}" for word in ("new", "apart") for n in range(index + 1)]
            for member, key in itertools.product(maps, keys):
                wait_until(lambda: ask(member, key) == f"{key} is 1", f"{key} everywhere")

    def test_an_empty_newcomer_of_this_release_does_not_replace_a_released_members_state(self):
        for _ in range(6):
            old = self.map_on(0, True)
            ask(old, "colour=green")
            old.freeze()
            new = self.map_on(1, False)
            ask(new, "colour")
            old.thaw()
            for member in (new, old):
                wait_until(lambda: ask(member, "colour") == "colour is green", "the entry")
            old.kill()
            new.kill()
