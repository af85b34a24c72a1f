"""`covey router`, and members that meet through it."""

import os
import resource

from support import COVEY, SystemTest, free_port
from support.hosted_nodes import HostedNodeTest
from support.streams import assert_whole, streaming, wait_for_more


def routers_at(*ports):
    return ",".join(f"127.0.0.1[{port}]" for port in ports)


class RouterTest(SystemTest):
    def router(self, port):
        router = self.start("router", "--bind", f"127.0.0.1:{port}", name="router")
        router.wait_for_log("listening on")
        return router

    def test_traffic_moves_over_when_one_of_two_routers_stalls(self):
        ports = free_port(), free_port()
        first, _ = map(self.router, ports)
        stack = f"TUNNEL(gossip_router_hosts={routers_at(*ports)};heartbeat_interval=100):FD_ALL(timeout=30s)"
        a, b = self.member("a", stack), self.member("b", stack)
        self.wait_for_group(a, b)
        views = a.views(), b.views()
        with streaming([a, b]) as lines:
            wait_for_more(b, "a")
            first.freeze()
            a.wait_for_log(f"[{ports[0]}] has gone quiet")
            wait_for_more(b, "a", 100)
            first.thaw()
            wait_for_more(b, "a")
        assert_whole(a, "b", lines)
        assert_whole(b, "a", lines)
        self.assertEqual((a.views(), b.views()), views)

    def test_views_merge_when_the_only_router_restarts(self):
        port = free_port()
        router = self.router(port)
        stack = f"TUNNEL(gossip_router_hosts={routers_at(port)}):FD_ALL(timeout=600):VERIFY_SUSPECT(timeout=200)"
        a, b = self.member("a", stack), self.member("b", stack)
        self.wait_for_group(a, b)
        self.assertEqual(router.stop(), 0)
        self.wait_for_group(a)
        self.wait_for_group(b)
        self.router(port)
        self.wait_for_group(a, b)
        b.wait_until(lambda: a.send("again") or "again" in b.messages("a"), "a message")

    def test_tcpgossip_needs_the_router_only_to_meet(self):
        port = free_port()
        router = self.router(port)
        stack = f"TCP(bind_addr=127.0.0.1):TCPGOSSIP(initial_hosts={routers_at(free_port(), port)})"
        members = [self.member(name, stack) for name in "abc"]
        self.wait_for_group(*members)
        router.kill()
        members[0].send("direct")
        members[2].wait_for_message("direct", "a")

    def test_members_on_tcp_need_the_router_only_for_those_that_tunnel(self):
        port = free_port()
        router = self.router(port)
        routers, quick = routers_at(port), ":FD_SOCK:FD_ALL(timeout=2s)"
        tcp = f"TCP(bind_addr=127.0.0.1;gossip_router_hosts={routers})"
        a = self.member("a", f"{tcp}:TCPGOSSIP(initial_hosts={routers}){quick}")
        b, c = self.member("b", f"{tcp}:PING{quick}"), self.member("c", f"TUNNEL(gossip_router_hosts={routers}){quick}")
        self.wait_for_group(a, b, c)
        for sender, receiver in ((a, c), (c, b)):
            sender.send(sender.name * 300_000)
            receiver.wait_for_message(sender.name * 300_000, sender.name)
        router.kill()
        self.wait_for_group(a, b)
        a.send("direct")
        b.wait_for_message("direct", "a")
        self.router(port)
        self.wait_for_group(a, b, c)

    def test_the_router_takes_all_the_open_files_it_may_and_warns_if_they_are_too_few(self):
        router = self.start("--nofile=64:500", COVEY, "router", "--bind", "127.0.0.1:0", program="prlimit")
        router.wait_for_log("listening on")
        self.assertEqual(resource.prlimit(router.pid, resource.RLIMIT_NOFILE), (500, 500))
        self.assertIn("--max-clients 4096 needs", router.log())

    def test_bad_options_are_refused_by_name(self):
        for words, cause in [(["--bind", "127.0.0.1:70000"], "HOST:PORT"),
                             (["--client-queue", "ten"], "--client-queue"),
                             (["--max-clients", "0"], "--max-clients"), (["--tls-keystore", "a"], "--tls-truststore")]:
            self.assertIn(cause, self.covey("router", *words, status=2).stderr)
        port = free_port()
        self.router(port)
        self.assertIn(str(port), self.covey("router", "--bind", f"127.0.0.1:{port}", status=1).stderr)


class TunnelledNodeTest(HostedNodeTest):
    def test_nodes_that_accept_nothing_share_work_under_one_key(self):
        network = self.network(4)
        gateway, *hosts = network.hosts
        network.drop(match="meta l4proto udp")
        for host in hosts:
            network.drop(target=host, match="tcp flags & (syn | ack) == syn")
        self.start("router", "--bind", gateway.address, host=gateway)
        self.define("work", "step")
        self.settings |= {"property_string": f"TUNNEL(gossip_router_hosts={gateway.address})",
                          "security.keyFile": self.write("key", os.urandom(32))}
        self.node_on(hosts[0], "a", {})
        self.node_on(hosts[1], "b", {})
        self.wait_for_nodes(hosts[0], 2)
        stranger = self.node_on(hosts[2], "c", {"security.keyFile": self.write("other", os.urandom(32))})
        stranger.wait_for_log("does not have this member's key")
        self.assertEqual(set(self.run_spread(hosts[0], 30, nodes=2)), {"a", "b"})

    def test_a_node_that_accepts_nothing_shares_work_with_one_on_tcp(self):
        network = self.network(3)
        gateway, open_host, hidden = network.hosts
        network.drop(target=hidden, match="tcp flags & (syn | ack) == syn")
        self.start("router", "--bind", gateway.address, host=gateway)
        self.define("work", "step")
        routers = f"gossip_router_hosts={gateway.address}"
        self.node_on(open_host, "a", {"property_string": f"TCP(bind_addr={open_host.address};{routers}):PING"})
        self.node_on(hidden, "b", {"property_string": f"TUNNEL({routers})"})
        self.wait_for_nodes(open_host, 2)
        self.assertEqual(set(self.run_spread(open_host, 30, nodes=2)), {"a", "b"})
