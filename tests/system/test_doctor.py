"""covey doctor names the cause of each fault, on hosts in network namespaces."""

import json
import re

from support import SystemTest, wait_until

PROMPT = "MERGE(max_interval=200):FD_ALL(interval=200;timeout=20s):GMS(join_timeout=200)"
MULTICAST = "ip daddr 224.0.0.0/4"


class DoctorTest(SystemTest):
    def setUp(self):
        super().setUp()
        self.switch = self.network(2)
        self.here, self.there = self.switch.hosts

    def diagnose(self, arguments, *expected, status=1):
        """Each pattern must match a finding. A peer on a busy machine can be slow, so a run may be repeated."""
        def matches():
            done = self.covey("doctor", "--json", "--wait", "600ms", *arguments, host=self.here, status=None)
            self.assertIn(done.returncode, (0, 1), done.stderr)
            self.findings = "\n".join("{subject}: {verdict}: {text} -> {remedy}".format(**finding)
                                      for finding in json.loads(done.stdout)["findings"])
            return done.returncode == status and all(re.search(pattern, self.findings) for pattern in expected)
        try:
            wait_until(matches, f"the findings {expected}")
        except AssertionError as error:
            self.fail(f"{error}\n{getattr(self, 'findings', '')}")


class Groups(DoctorTest):
    def stack(self, host, kind="UDP", more=""):
        discovery = "PING" if kind == "UDP" else f"TCPPING(initial_hosts={self.here.address},{self.there.address})"
        return f"{kind}(bind_addr={host.address};bind_port=7800):{discovery}:{PROMPT}:{more}"

    def doctor(self, kind="UDP", more=""):
        return ["--cluster", "test", "--stack", self.stack(self.here, kind, more)]

    def peer(self, kind="UDP", more="", **options):
        member = self.member("B", self.stack(self.there, kind, more), host=self.there, **options)
        member.wait_for_view("B")
        return member

    def test_a_layer_that_only_one_side_has_is_named(self):
        encrypt = f"ENCRYPT(key_file={self.write('key', 'k' * 32)})"
        for kind, theirs, ours, finding in (("UDP", "COMPRESS", "", "has COMPRESS, but this stack does not"),
                                            ("TCP", "", "SEQUENCER", "this stack has SEQUENCER, but the member"),
                                            ("TCP", encrypt, "", "has ENCRYPT, but this stack does not")):
            member = self.peer(kind, theirs)
            self.diagnose(self.doctor(kind, ours), f"problem: .*{finding}")
            member.kill()

    def test_a_sound_group_has_no_problem_and_sees_no_view_change(self):
        for kind, finding in (("UDP", r"ok: multicast works both ways with 198.18.0.2\[7800\]"), ("TCP", "ok: uses")):
            members = self.peer(kind), self.member("A", self.stack(self.here, kind), host=self.here)
            self.wait_for_group(*members)
            views = members[0].views()
            self.diagnose(self.doctor(kind), finding, "ok: found one group, of 2", status=0)
            self.assertEqual(members[0].views(), views)
            for member in members:
                member.stop()

    def test_blocked_multicast_is_named_with_its_direction(self):
        self.peer()
        self.switch.drop(self.there, self.here, match=MULTICAST)
        self.diagnose(self.doctor(), r"problem: multicast is blocked on its way here from 198.18.0.2.*228.8.8.8")
        self.switch.heal()
        self.switch.drop(self.here, self.there, match=MULTICAST)
        self.diagnose(self.doctor(), "problem: multicast is blocked on its way from here to 198.18.0.2")
        self.switch.drop(match=MULTICAST)
        self.diagnose(self.doctor(), "problem: no member was found.*multicast to 228.8.8.8")
        self.diagnose([*self.doctor(), "--peer", f"{self.there.address}[7800]"], "multicast is blocked both ways")

    def test_large_datagrams_that_vanish_and_a_small_interface(self):
        self.peer()
        self.here.ip("link set eth0 mtu 1300")
        self.switch.drop(match="ip length > 1200")
        self.diagnose(self.doctor(), "problem: small datagrams reach 198.18.0.2", "warning: eth0 has an MTU of 1300")

    def test_a_capped_socket_buffer(self):
        self.diagnose(["--stack", f"UDP(bind_addr={self.here.address};ucast_recv_buf_size=1G)"],
                      "warning: the kernel caps receive buffers.*rmem_max=1000000000")

    def test_a_listed_port_that_is_closed_held_by_a_stranger_or_blocked(self):
        self.diagnose(self.doctor("TCP"), r"warning: nothing listens at 198.18.0.2\[7800\]")
        self.peer("TCP", cluster="other")
        self.diagnose(self.doctor("TCP"), r"problem: 198.18.0.2\[7800\] takes connections.*cluster name differs")
        self.switch.drop(match="tcp dport 7800")
        self.diagnose(self.doctor("TCP"), r"problem: the port of 198.18.0.2\[7800\] is blocked")

    def test_another_cluster_at_the_address_of_mping(self):
        stacks = [f"TCP(bind_addr={host.address}):MPING:{PROMPT}" for host in (self.here, self.there)]
        self.member("B", stacks[1], host=self.there).wait_for_view("B")
        self.diagnose(["--stack", stacks[0]], "problem: MPING hears only another cluster")
        self.diagnose(["--stack", stacks[0], "--cluster", "test"], "ok: found one group, of 1", status=0)

    def test_another_key(self):
        for name in "ab":
            self.write(name, name * 16 + "0123456789abcdefghijklmnopqrstuv")
        self.peer(more="ENCRYPT(key_file=a)")
        self.diagnose(self.doctor(more="ENCRYPT(key_file=b)"), "problem: the frames from 198.18.0.2.*same key")
        self.diagnose(self.doctor(more="ENCRYPT(key_file=a)"), "ok: multicast works both ways", status=0)

    def test_a_router_that_is_down_and_then_up(self):
        stack = f"TUNNEL(gossip_router_hosts={self.there.address}):{PROMPT}"
        self.diagnose(["--stack", stack], "problem: cannot reach the router.*Start 'covey router'")
        self.start("router", "--bind", f"{self.there.address}:12001", host=self.there)
        self.member("B", stack, host=self.there, cluster="covey").wait_for_view("B")
        self.diagnose(["--stack", stack], "ok: the router", "ok: found one group, of 1", status=0)

    def test_misuse(self):
        for arguments, words in ((["--config", "x", "--stack", "udp"], "not both"), (["--wait", "soon"], "--wait"),
                                 (["--peer", self.there.address], "[PORT]"), (["-DMaxThreads=many"], "MaxThreads")):
            self.assertIn(words, self.covey("doctor", *arguments, host=self.here, status=2).stderr)


class Nodes(DoctorTest):
    def keys(self, host, *more):
        name = "here" if host is self.here else "there"
        return [f"-D{key}" for key in (f"node.name={name}", f"node.host={host.address}", *more)]

    def node(self, host, *more):
        node = self.start("node", *self.keys(host, *more), host=host)
        node.wait_until(lambda: '"active"' in self.covey("status", "--json", host=host, status=None).stdout, "service")
        return node

    def test_a_sound_cluster_has_no_problem(self):
        self.node(self.here)
        self.node(self.there)
        self.diagnose(self.keys(self.here), "Store: ok: .*covey.db", "Load channel: ok: in one view: here, there",
                      "Distribution channel: ok: found one group, of 2", status=0)

    def test_blocked_multicast(self):
        self.switch.drop(match=MULTICAST)
        self.node(self.here)
        self.node(self.there)
        self.diagnose(self.keys(self.here), "problem: there is running on this store, but is not reached.*"
                                            "multicast to 239.255.* is blocked")

    def test_a_wrong_bind_address(self):
        self.node(self.there)
        self.diagnose(self.keys(self.here, "node.host=198.18.0.9"),
                      "problem: bind_addr=198.18.0.9 names no address of this host.*198.18.0.1 on eth0.*node.host")
        self.diagnose(self.keys(self.here, "node.host=127.0.0.1"),
                      "problem: there is running.*the loopback address is the cause: set node.host")

    def test_a_blocked_distribution_port(self):
        self.switch.drop(match="tcp dport 7701")
        self.node(self.here)
        self.node(self.there)
        self.diagnose(self.keys(self.here), "Load channel: ok: in one view",
                      r"Distribution channel: problem: the port of there at 198.18.0.2\[7701\] is blocked.*firewall")

    def test_a_different_store(self):
        self.node(self.there)
        other = "store.url=sqlite:other.db"
        cause = r"problem: another cluster is heard here, from 198.18.0.2.*different store than .*other.db.*store.url"
        self.diagnose(self.keys(self.here, other), "Store: warning", cause)
        self.assertFalse((self.folder / "other.db").exists())
        self.node(self.here, other)
        self.diagnose(self.keys(self.here, other), "Store: ok", cause)

    def test_an_unreachable_store_is_named_without_its_password(self):
        keys = self.keys(self.here, f"store.url=postgresql://u:hidden@{self.there.address}/x", "store.timeout=200")
        shown = self.covey("doctor", *keys, host=self.here, status=1)
        self.assertRegex(shown.stdout, r"(?s)^Store\n  problem .*-> Check store.url")
        self.assertNotIn("hidden", shown.stdout + shown.stderr)
