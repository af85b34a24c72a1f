"""Addresses, names and packet sizes, on hosts in network namespaces."""

import sys

from support import COVEY, Member
from support.hosted_nodes import HostedNodeTest

SILENT_NAME_SERVER = """
import socket, sys
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("ready", file=sys.stderr, flush=True)
while server.recv(512):
    print("asked", file=sys.stderr, flush=True)
"""
OWN_RESOLVER = 'for file in hosts resolv.conf nsswitch.conf; do mount --bind $file /etc/$file; done; exec "$@"'


class AddressTest(HostedNodeTest):
    def refusal(self, host, stack):
        return self.covey("member", "--stack", stack, "--cluster", "test", "--name", "a", host=host, status=2).stderr

    def test_a_bind_address_that_cannot_work_is_refused_by_name(self):
        here, there = self.network(2).hosts
        for transport in ("UDP", "TCP"):
            self.assertIn(f"bind_addr={there.address} names no address of this host",
                          self.refusal(here, f"{transport}(bind_addr={there.address})"))
        self.assertIn("bind_addr is the loopback address",
                      self.refusal(here, f"TCP(bind_addr=127.0.0.1):TCPPING(initial_hosts={there.address}[7800])"))

    def test_every_transport_works_over_ipv6(self):
        hosts = self.network(2).hosts
        first = hosts[0].address6
        self.start("router", "--bind", f"[{first}]:12001", host=hosts[0])
        stacks = ["UDP(bind_addr={}):FD_SOCK", f"TUNNEL(bind_addr={{}};gossip_router_hosts={first}[12001])",
                  f"TCP(bind_addr={{}};bind_port=7800):TCPPING(initial_hosts={first}[7800]):FD_SOCK"]
        groups = [[self.member(name, stack.format(host.address6), host=host) for name, host in zip("ab", hosts)]
                  for stack in stacks]
        for a, b in groups:
            self.wait_for_group(a, b)
            a.send("x" * 100_000)
            b.wait_for_message("x" * 100_000)

    def test_a_small_path_mtu_is_named_and_then_kept_to(self):
        network = self.network(2)
        network.drop(match="ip length > 1280")
        network.drop(match="ip frag-off & 0x3fff != 0")
        for host in network.hosts:
            host.ip("link set eth0 gso_max_segs 1")
        unaware, aware = ([self.member(name, stack, host=host) for name, host in zip("ab", network.hosts)]
                          for stack in ("UDP(mcast_port=7601)", "UDP(mcast_port=7602;mtu=1280)"))
        for a, b in (unaware, aware):
            self.wait_for_group(a, b)
            a.send("x" * 20_000)
        unaware[0].wait_for_log("MTU may be smaller than the transport's mtu")
        aware[1].wait_for_message("x" * 20_000)

    def member_with_own_resolver(self, name, stack, host):
        return self.start("--mount", "sh", "-c", OWN_RESOLVER, "sh", COVEY, "member", "--json", "--stack", stack,
                          "--cluster", "test", "--name", name, program="unshare", name=name, host=host, kind=Member)

    def test_a_name_that_is_unknown_changes_or_hangs_holds_up_nobody(self):
        here, first, second = self.network(3).hosts
        self.write("hosts", "")
        self.write("nsswitch.conf", "hosts: files dns\n")
        self.write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
        a = self.member_with_own_resolver("a", "TCP(bind_port=7800):TCPPING(initial_hosts=seed[7800])", here)
        b, c = (self.member(name, "TCP(bind_port=7800)", host=host) for name, host in (("b", first), ("c", second)))
        a.wait_for_log("host seed in initial_hosts is unknown")
        # Only a coordinator searches, so the name's first owner goes before the name moves.
        self.write("hosts", f"{first.address} seed\n")
        self.wait_for_group(a, b)
        b.stop()
        self.write("hosts", f"{second.address} seed\n")
        self.wait_for_group(a, c)
        c.stop()

        server = self.start("-c", SILENT_NAME_SERVER, program=sys.executable, host=here)
        server.wait_for_log("ready")
        self.write("hosts", "")
        server.wait_for_log("asked")
        d = self.member("d", f"TCP:TCPPING(initial_hosts={here.address}[7800])", host=first)
        self.wait_for_group(a, d)
        d.send("meanwhile")
        a.wait_for_message("meanwhile")
        self.assertEqual(a.stop(), 0)

    def behind_nat(self):
        """Two hosts, each with a private address that the other cannot reach. Ports outside are 10000 higher."""
        hosts = self.network(2).hosts
        for host in hosts:
            host.ip("address add 198.19.0.1/32 dev lo")
            forwards = [f"add rule ip nat in {kind} dport {port + 10000} dnat to 198.19.0.1:{port}"
                        for kind in ("tcp", "udp") for port in (7701, 7800, 7900)]
            host.nft("add table ip nat", "add chain ip nat in { type nat hook prerouting priority -100; }",
                     "add chain ip nat out { type nat hook postrouting priority 100; }",
                     "add rule ip nat out oifname eth0 masquerade", *forwards)
        return hosts

    @staticmethod
    def outside(transport, host, port):
        return (f"{transport}(bind_addr=198.19.0.1;bind_port={port};external_addr={host.address};"
                f"external_port={port + 10000}{';ip_mcast=false' if transport == 'UDP' else ''})")

    def test_members_behind_nat_meet_talk_and_notice_a_crash(self):
        for transport in ("TCP", "UDP"):
            hosts = self.behind_nat()
            rest = (f":TCPPING(initial_hosts={hosts[0].address}[17800];port_range=0)"
                    ":FD_SOCK(start_port=7900;external_port=17900):FD_ALL(timeout=10m)")
            a, b = (self.member(name, self.outside(transport, host, 7800) + rest, host=host)
                    for name, host in zip("ab", hosts))
            self.wait_for_group(a, b)
            a.send("hello")
            b.wait_for_message("hello")
            b.kill()
            self.wait_for_group(a)

    def test_nodes_behind_nat_hand_work_over(self):
        hosts = self.behind_nat()
        self.define("work", "step")
        discovery = f":TCPPING(initial_hosts={hosts[0].address}[17800])"
        for name, host in zip("ab", hosts):
            self.node_on(host, name, {
                "property_string": self.outside("TCP", host, 7800) + discovery,
                "distribution_property_string": self.outside("TCP", host, 7701)})
        self.wait_for_nodes(hosts[0], 2)
        self.assertEqual(set(self.run_spread(hosts[0], 30, nodes=2)), {"a", "b"})
