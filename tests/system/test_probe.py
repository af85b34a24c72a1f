"""`covey probe`."""

import json
import subprocess

from support import COVEY, SystemTest, free_port, wait_until


class Probe(SystemTest):
    def setUp(self):
        super().setUp()
        self.port = free_port(4)

    def tcp(self, layers=""):
        return (f"TCP(bind_addr=127.0.0.1;bind_port={self.port};port_range=3):TCPPING(initial_hosts="
                f"127.0.0.1[{self.port}];port_range=3):FD_ALL(timeout=120s){layers}")

    def udp(self, layers=""):
        return f"UDP(bind_addr=127.0.0.1;mcast_port={self.port};mtu=600):PING{layers}"

    def probe(self, stack):
        return self.covey("probe", "--stack", stack, "--cluster", "test", "--json", status=None)

    def finding(self, stack, words):
        def found():
            done = self.probe(stack)
            return [(done.returncode, each["text"]) for each in json.loads(done.stdout)["findings"]
                    if words in each["text"]]
        return wait_until(found, repr(words))[0]

    def test_every_member_reports_and_the_view_stays(self):
        members = [self.member(name, self.udp()) for name in "ABCD"]
        members.append(self.member("E\x1b", self.udp(":GMS(max_join_attempts=77)")))
        self.wait_for_group(*members)
        events = [member.events() for member in members]
        self.assertRegex(self.finding(self.udp(), "GMS.max_join_attempts differs")[1], "10 at A, B, C, D; 77 at E")
        census = wait_until(lambda: (done := self.probe(self.udp())).returncode == 0 and json.loads(done.stdout),
                            "agreement")
        self.assertEqual([each["name"] for each in census["members"]], [*"ABCD", "E\x1b"])
        self.assertEqual([len(view["members"]) for view in census["views"]], [5])
        for each in census["members"]:
            self.assertGreater(each["counters"]["UDP.frames_sent"], 0)
            self.assertRegex(each["stack"], r"^UDP\(.*mtu=600.*:GMS\(")
            self.assertIn(each["version"], self.covey("--version").stdout)
        table = self.covey("probe", "--stack", self.udp(), "--cluster", "test", "--counters", status=None).stdout
        self.assertIn("  GMS.views ", table)
        self.assertNotIn("\x1b", table)
        self.assertEqual([member.events() for member in members], events)

    def test_a_member_behind_a_tunnel_is_shown_as_that(self):
        self.start("router", "--bind", f"127.0.0.1:{self.port}")
        stack = f"TUNNEL(bind_addr=127.0.0.1;gossip_router_hosts=127.0.0.1[{self.port}])"
        self.member("A", stack).wait_for_view("A")
        members = wait_until(lambda: json.loads(self.probe(stack).stdout)["members"], "a report")
        self.assertEqual([each["endpoint"] for each in members], ["tunnel"])

    def test_a_frozen_member_is_named(self):
        a, b = (self.member(name, self.tcp()) for name in "AB")
        self.wait_for_group(a, b)
        b.freeze()
        self.assertEqual(self.finding(self.tcp(), "B is in a view, but does not answer")[0], 1)

    def test_groups_that_cannot_merge_are_both_seen(self):
        for offset, name in enumerate("AB"):
            alone = f"TCP(bind_addr=127.0.0.1;bind_port={self.port + offset}):TCPPING(initial_hosts=127.0.0.1[1])"
            self.member(name, alone).wait_for_view(name)
        self.assertEqual(self.finding(self.tcp(), "different views"),
                         (1, "the members hold different views: view 1 of A [A] at A; view 1 of B [B] at B"))

    def test_a_slow_receiver_is_named(self):
        for layers in ("", ":FLUSH"):
            sender = self.member("A", self.tcp(layers))
            sender.wait_for_view("A")
            join = [COVEY, "member", "--stack", self.tcp(layers), "--cluster", "test", "--name"]
            unread = subprocess.Popen([*join, "B"],
                                      stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            self.enterContext(unread)
            self.addCleanup(unread.kill)
            sender.wait_for_view("A", "B")
            flood = self.start("-c", 'yes "$(printf %060000d 0)" | head -400 | "$@" >/dev/null', "sh", *join, "C",
                               program="sh")
            self.assertEqual(self.finding(self.tcp(), "B holds up C")[0], 1)
            for process in (flood, sender, unread):
                process.kill()
            unread.wait()

    def test_it_needs_the_keys_and_learns_no_secret(self):
        right, wrong = (f":ENCRYPT(key_file={self.write(name, name * 32)}):AUTH(auth_value=hidden-word-1234)"
                        for name in "ab")
        self.member("A", self.udp(right)).wait_for_view("A")
        told = wait_until(lambda: (done := self.probe(self.udp(right))).returncode == 0 and done.stdout, "a report")
        self.assertIn("ENCRYPT", told)
        for secret in ("hidden-word", str(self.folder)):
            self.assertNotIn(secret, told)
        for layers in (wrong, ""):
            done = self.probe(self.udp(layers))
            self.assertEqual((done.returncode, json.loads(done.stdout)["members"]), (1, []))
            self.assertIn("keys", done.stdout)
