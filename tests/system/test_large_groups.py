"""Groups of real members that are too large for a full mesh."""

from pathlib import Path

from support import SystemTest

SIZE = 48


def open_sockets(member):
    return sum(link.is_socket() for link in Path(f"/proc/{member.pid}/fd").iterdir())


class LargeGroups(SystemTest):
    def form(self, stack):
        host = self.network(1).hosts[0]
        stack = stack.format(address=host.address) + ":FD_SOCK:FD_ALL(timeout=30s;interval=500ms)"
        members = [self.member("m0", stack, host=host)]
        self.wait_for_group(*members)
        members += [self.member(f"m{index}", stack, host=host) for index in range(1, SIZE)]
        self.wait_for_group(*members)
        return members

    def send_to_all(self, sender, members):
        text = f"{sender.name} " * 30_000
        sender.send(text)
        for member in members:
            member.wait_for_message(text)

    def survive_a_crash_and_a_leave(self, members):
        members.pop(0).kill()
        self.assertEqual(members.pop().stop(), 0)
        self.wait_for_group(*members)
        self.send_to_all(members[0], members)

    def test_on_udp(self):
        members = self.form("UDP(bind_addr={address}):PING")
        self.send_to_all(members[-1], members)
        self.survive_a_crash_and_a_leave(members)

    def test_on_tcp_a_multicast_needs_no_connection_to_each_member(self):
        members = self.form("TCP(bind_addr={address};bind_port=7800;port_range=100)"
                            ":TCPPING(initial_hosts={address}[7800];port_range=0)")
        sender = members[-1]
        before = open_sockets(sender)
        self.assertGreater(before, 0)
        self.send_to_all(sender, members)
        self.assertLess(open_sockets(sender) - before, SIZE * 3 // 4)
        self.survive_a_crash_and_a_leave(members)

    def test_the_simulated_benchmark_gives_every_figure(self):
        figures = self.covey_json("bench", "scale", "--members", 128, "--transport", "tcp")
        self.assertEqual(figures["removed_at_loss"], 0)
        self.assertLessEqual(max(figures["kill_views"], figures["silence_views"]), 3)
        self.assertLess(figures["large_bytes"], 2 * figures["small_bytes"])
