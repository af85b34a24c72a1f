"""What happens to real members when people change a group: newcomers, other stacks, other addresses."""

import fcntl
import os
import signal
import socket
import subprocess

from support import COVEY, SystemTest, free_port, wait_until
from support.builds import BUILD, SOURCE, sanitized
from support.hosted_nodes import HostedNodeTest
from support.replicated_map import MAP, ask


def tcp_stack(port, layers=""):
    return (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=3):"
            f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=3):FD_SOCK{layers}")


class State(SystemTest):
    def test_what_each_side_acknowledged_survives_a_newcomer_that_founded_its_own_group(self):
        stack = tcp_stack(free_port(4), ":FD_ALL(timeout=60s)")
        old = self.start(stack, program=MAP, name="old")
        self.assertEqual(ask(old, "colour=green"), "colour=green: ok")
        old.freeze()
        new = self.start(stack, program=MAP, name="new")
        self.assertEqual(ask(new, "size=10"), "size=10: ok")
        old.thaw()
        for member in (old, new):
            wait_until(lambda: [ask(member, "colour"), ask(member, "size")] == ["colour is green", "size is 10"],
                       f"both entries at {member.name}")

    def test_the_map_refuses_changes_where_there_is_no_leader(self):
        network = self.network(3)
        maps = []
        for host in network.hosts:
            patience = "30s" if maps else "50ms"
            maps.append(self.start(f"UDP(bind_addr={host.address}):PING:GMS(join_timeout={patience})",
                                   program=MAP, host=host))
            wait_until(lambda: ask(maps[-1], "shared=1") == "shared=1: ok", "a change")
        lone, first, second = maps
        # A few round trips, after which the last member has been counted among the voters.
        for number in range(5):
            wait_until(lambda: ask(second, f"shared={number}").endswith(": ok"), "a change")
        network.partition(network.hosts[:1], network.hosts[1:])
        self.assertNotEqual(ask(lone, "shared=lone"), "shared=lone: ok")
        self.assertEqual(ask(lone, "shared=lone"), "shared=lone: refused, as there is no leader")
        wait_until(lambda: ask(first, "shared=many") == "shared=many: ok", "a change on the larger side")
        network.heal()
        wait_until(lambda: ask(lone, "shared") == "shared is many", "the leading side's entry")
        self.assertEqual(ask(second, "shared"), "shared is many")


class Stacks(SystemTest):
    def test_a_member_with_another_stack_exits_with_2_and_both_sides_name_the_layer(self):
        port = free_port(4)
        first = self.member("A", tcp_stack(port))
        first.wait_for_view("A")
        odd = self.member("B", tcp_stack(port, ":SEQUENCER"), "--join-only")
        self.assertEqual(odd.wait(), 2)
        self.assertIn("B has SEQUENCER, but A does not", odd.log())
        first.wait_for_log("B has SEQUENCER, but A does not")
        self.assertEqual(first.views(), [["A"]])

    def test_a_tunnelling_member_beside_a_tcp_group_is_refused(self):
        router, port = free_port(), free_port()
        self.start("router", "--bind", f"127.0.0.1:{router}").wait_for_log("listening on")
        direct = self.member("A", f"TCP(bind_addr=127.0.0.1;bind_port={port}):"
                                  f"TCPGOSSIP(initial_hosts=127.0.0.1[{router}])")
        direct.wait_for_view("A")
        for target, cause in ((router, "has TUNNEL and TCPGOSSIP members"), (port, "is a TCP member, not a router")):
            stack = f"TUNNEL(gossip_router_hosts=127.0.0.1[{target}])"
            odd = self.member("B", stack, "--join-only")
            self.assertEqual(odd.wait(), 2)
            self.assertIn(cause, odd.log())
            self.assertIn(cause, self.covey("doctor", "--cluster", "test", "--stack", stack, status=1).stdout)
        direct.wait_for_log("has TUNNEL and TCPGOSSIP members")

    def test_a_cluster_name_that_is_not_utf8_leaves_the_router_running(self):
        port = free_port()
        router = self.start("router", "--bind", f"127.0.0.1:{port}")
        router.wait_for_log("listening on")
        stack = f"TUNNEL(gossip_router_hosts=127.0.0.1[{port}])"
        self.wait_for_group(*(self.member(name, stack, cluster=os.fsdecode(b"caf\xe9")) for name in "AB"))
        self.assertEqual(router.stop(), 0)

    def test_a_stranger_on_the_port_of_fd_sock2_is_closed(self):
        port = free_port(101)
        self.member("A", f"TCP(bind_addr=127.0.0.1;bind_port={port}):FD_SOCK2").wait_for_view("A")
        with socket.create_connection(("127.0.0.1", port + 100), timeout=60) as stranger:
            self.assertEqual(stranger.recv(1), b"")


class Hosts(HostedNodeTest):
    def test_members_and_nodes_stop_loudly_when_their_host_gets_another_address(self):
        host, = self.network(1).hosts
        member = self.member("A", f"UDP(bind_addr={host.address}):PING", host=host)
        member.wait_for_view("A")
        node = self.node_on(host, "node", {})
        self.wait_for_nodes(host, 1)
        host.ip(f"address del {host.address}/24 dev eth0")
        member.wait_for_log("no longer has the address")
        host.ip("address add 198.18.0.99/24 dev eth0")
        for process in (member, node):
            self.assertEqual(process.wait(), 1)
            self.assertIn(f"has changed from {host.address} to 198.18.0.99", process.log())


class Processes(SystemTest):
    def test_a_member_whose_log_is_a_full_pipe_admits_a_joiner_and_stops_on_sigterm(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        os.write(writer, b"x" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
        stack = tcp_stack(free_port(4))
        with subprocess.Popen([COVEY, "member", "--name", "A", "--cluster", "test", "--stack", stack],
                              stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=writer) as mute:
            os.close(writer)
            try:
                self.member("B", stack, "--join-only").wait_for_view("A", "B")
                mute.send_signal(signal.SIGTERM)
                self.assertEqual(mute.wait(60), 0)
            finally:
                mute.kill()

    def test_a_program_may_exit_with_an_encrypted_channel_open(self):
        if sanitized():
            self.skipTest("the program is built without a sanitizer")
        key = self.write("key", "k" * 32)
        stack = tcp_stack(free_port(4), f":FD_ALL(interval=10;timeout=60s):ENCRYPT(key_file={key})")
        peer = self.member("peer", stack, cluster="exit")
        peer.wait_for_view("peer")
        program = self.folder / "program"
        subprocess.run(["cc", SOURCE / "tests/system/support/exit_with_channel.c", f"-I{SOURCE}/lib/include",
                        "-lcrypto", "-o", program], check=True)
        for order in ("covey first", "openssl first"):
            done = subprocess.run([program, BUILD / "lib/libcovey-group.so", stack, order], timeout=60, check=False)
            self.assertEqual(done.returncode, 0, order)
