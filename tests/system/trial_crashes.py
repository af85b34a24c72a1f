"""Kills a coordinator just after a view change, 500 times. `tools/test-long crashes` runs it."""

import collections
import os
import random
import signal
import time

from support import SystemTest, free_port

KILLS = int(os.environ.get("COVEY_TRIAL_KILLS", 500))


class Crashes(SystemTest):
    def test_every_kill_is_reported_as_a_crash(self):
        dice, reasons, delays = random.Random(1), collections.Counter(), []
        port = free_port(8)
        stack = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=7):"
                 f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=7):FD_SOCK")
        names = (f"m{number}" for number in range(4 * KILLS + 8))
        members = [self.member(next(names), stack)]
        members[0].wait_for_view(members[0].name)
        while len(delays) < KILLS:
            for _ in range(dice.randint(1, 4) - len(members)):
                members.append(self.member(next(names), stack, "--join-only"))
                self.wait_for_group(*members)
            # A merge may have changed the order.
            members.sort(key=lambda member, view=members[0].view(): view.index(member.name))
            coordinator = members.pop(0)
            views = len(coordinator.lines())
            if len(members) > 1 and dice.random() < 0.4:
                members.pop().signal(signal.SIGTERM)
            else:
                members.append(self.member(next(names), stack, "--join-only"))
            # With nobody else, the joiner must have had the view, or it would have no group.
            witness, views = (members[0], 0) if len(members) == 1 and not members[0].views() else (coordinator, views)
            deadline = time.monotonic() + 60
            while not any('"view"' in line for line in witness.lines()[views:]):
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.0002)
            time.sleep(dice.choice((0, dice.uniform(0, 0.045))))
            earlier = [len(member.lines()) for member in members]
            killed = time.monotonic()
            coordinator.kill()
            self.wait_for_group(*members)
            delays.append(time.monotonic() - killed)
            for member, seen in zip(members, earlier):
                reasons.update(left["reason"] for event in member.events()[seen:] for left in event.get("left", [])
                               if left["name"] == coordinator.name)
        delays.sort()
        print(f"\n{KILLS} kills: {dict(reasons)}; to one view: median {delays[KILLS // 2] * 1000:.0f} ms, "
              f"longest {delays[-1] * 1000:.0f} ms, {sum(delay > 0.5 for delay in delays)} over 500 ms")
        self.assertEqual(set(reasons), {"crashed"})
