"""Real members on hosts of their own, which are killed, frozen and cut off."""

from support import SystemTest

# The patience of failure detection is left alone. Joiners wait for the founder, so that the order of members is known.
LAYERS = "FD_SOCK:GMS(join_timeout=${join:30s})"


class Faults:
    """The scenarios, for each transport."""

    def form(self, size):
        self.net = self.network(size)
        self.members = []
        for index in range(size):
            self.members.append(self.join(index, *(["-D", "join=50ms"] if index == 0 else [])))
            self.wait_for_group(*self.members)
        return self.members

    def join(self, index, *arguments, name=None):
        host = self.net.hosts[index]
        return self.member(name or "ABCD"[index], f"{self.transport(host)}:{LAYERS}", *arguments, host=host)

    def exchange(self, text, *members):
        for sender in members:
            sender.send(text)
        for receiver in members:
            for sender in members:
                receiver.wait_for_message(text, sender.name)

    def departures(self, member):
        return [(left["name"], left["reason"]) for event in member.events() for left in event.get("left", [])]

    def test_a_killed_coordinator_is_replaced_and_returns_as_a_new_member(self):
        a, b, c = self.form(3)
        a.kill()
        self.wait_for_group(b, c)
        self.assertIn(("A", "crashed"), self.departures(c))
        again = self.join(0, name="A2")
        self.wait_for_group(b, c, again)
        self.exchange("after the restart", b, c, again)

    def test_a_frozen_member_is_removed_evicts_nobody_and_rejoins_unaided(self):
        a, b, c = self.form(3)
        a.freeze()
        self.wait_for_group(b, c)
        self.exchange("while frozen", b, c)
        a.thaw()
        for member in (b, c):
            member.wait_for_view("A", "B", "C")
        self.wait_for_group(a, b, c)
        self.exchange("thawed", a, b, c)
        self.assertEqual(self.departures(b), [("A", "unreachable")])

    def test_both_sides_of_a_partition_carry_on_and_then_merge(self):
        a, b, c, d = self.form(4)
        self.net.partition(self.net.hosts[:2], self.net.hosts[2:])
        self.wait_for_group(a, b)
        self.wait_for_group(c, d)
        self.exchange("west", a, b)
        self.exchange("east", c, d)
        self.net.heal()
        self.wait_for_group(a, b, c, d)
        self.exchange("together", a, b, c, d)
        merges = [event["subgroups"] for event in d.events() if event.get("subgroups")]
        self.assertIn(["A", "B"], merges[0])
        self.assertNotIn("west", d.messages())

    def test_messages_cross_a_broken_link_through_a_third_member(self):
        a, b, c = self.form(3)
        self.net.partition([self.net.hosts[1]], [self.net.hosts[2]])
        self.exchange("bridged", a, b, c)
        self.assertEqual(self.departures(a), [])


class OverUdp(Faults, SystemTest):
    def transport(self, host):
        return f"UDP(bind_addr={host.address};bind_port=7800):PING"

    def test_nothing_is_lost_or_reordered_while_a_fifth_of_the_packets_are(self):
        a, *others = self.form(3)
        self.net.drop(percent=20)
        lines = [f"{number:0500}" for number in range(1000)]
        a.send(*lines)
        for member in others:
            member.wait_for_message(lines[-1])
            self.assertTrue(member.messages() == lines)


class OverTcp(Faults, SystemTest):
    def transport(self, host):
        hosts = ",".join(f"{other.address}[7800]" for other in self.net.hosts)
        return f"TCP(bind_addr={host.address};bind_port=7800):TCPPING(initial_hosts={hosts};port_range=0)"
