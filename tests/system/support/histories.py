"""Runs history_client on several hosts, through faults."""

import random
import time
from pathlib import Path

from .case import SystemTest
from .linearizability import read_history
from .processes import COVEY
from .waiting import wait_until

FAULTS = ("isolate the leader", "freeze the leader", "kill the leader", "partition", "kill all", "lose packets")


class HistoryTest(SystemTest):
    """Three voters and one client, which all perform operations."""

    def begin(self, transport, *arguments):
        self.net = self.network(4)
        self.transport, self.arguments = transport, arguments
        self.dice, self.everyone = random.Random(1), []
        self.members = [self.launch(number) for number in range(4)]
        self.wait_for_progress()

    def launch(self, number):
        host, hosts = self.net.hosts[number], ",".join(f"{each.address}[7800]" for each in self.net.hosts)
        lower = {"udp": f"UDP(bind_addr={host.address}):PING",
                 "tcp": f"TCP(bind_addr={host.address};bind_port=7800):TCPPING(initial_hosts={hosts};port_range=0)"}
        stack = f"{lower[self.transport]}:FD_SOCK:RAFT(members=m0,m1,m2;log_dir={self.folder};max_log_size=20K)"
        self.everyone.append(self.start(stack, f"m{number}", *self.arguments, name=f"m{number}", host=host,
                                        program=Path(COVEY).with_name("history_client")))
        return self.everyone[-1]

    def wait_for_progress(self, members=None):
        def writes(member):
            return sum(line.endswith(" ok") for line in member.lines())
        for member, before in [(member, writes(member)) for member in members or self.members]:
            member.wait_until(lambda: writes(member) >= before + 5, "more writes")

    def leader(self):
        terms = [(int(line.split()[-1]), number) for number, member in enumerate(self.members)
                 for line in member.log().splitlines() if "leads in term" in line]
        return max(terms, default=(0, 0))[1]

    def inflict(self, fault):
        """The fault lasts until the others have made progress, and for a random time more."""
        chosen = {self.leader()} if "leader" in fault else {self.dice.randrange(3), 3}
        others = [number for number in range(4) if number not in chosen]
        if fault in ("isolate the leader", "partition"):
            self.net.partition(*([self.net.hosts[number] for number in side] for side in (chosen, others)))
        elif fault == "lose packets":
            self.net.drop(percent=15)
        elif fault == "freeze the leader":
            self.members[min(chosen)].freeze()
        else:
            for number in range(3) if fault == "kill all" else chosen:
                self.members[number].kill()
        if fault != "kill all":
            self.wait_for_progress([self.members[number] for number in others])
        time.sleep(self.dice.random() ** 4 * self.longest_fault)
        self.net.heal()
        for number, member in enumerate(self.members):
            if member.running():
                member.thaw()
            else:
                self.members[number] = self.launch(number)
        self.wait_for_progress()

    def history(self):
        for member in self.members:
            member.kill()
        return read_history(line for member in self.everyone for line in member.lines())

    def wait_for_operations(self, count):
        wait_until(lambda: sum(len(member.lines()) for member in self.members) > 2 * count, f"{count} operations")
