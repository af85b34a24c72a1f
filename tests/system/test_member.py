"""`covey member` and the group benchmarks."""

import json

from support import COVEY, SystemTest, free_port

ALONE = "SHARED_LOOPBACK:PING:GMS(join_timeout=10ms)"


class MemberCommand(SystemTest):
    def test_lines_are_sent_as_any_editor_saves_them(self):
        member = self.member("A", ALONE)
        member.write(b'\xef\xbb\xbfone\r\n\n"two" \xff\ncaf\xc3\xa9')
        member.close_input()
        member.wait_for_message("caf\u00e9")
        self.assertEqual(member.messages("A"), ["one", "", '"two" \ufffd', "caf\u00e9"])
        self.assertEqual(member.stop(), 0)

    def test_text_cannot_drive_the_terminal(self):
        member = self.start("member", "--stack", ALONE, "--name", "A")
        member.write("\x1b[2J\n")
        member.wait_until(lambda: 'A: "\\u001b[2J"' in member.lines(), "the quoted line")
        member.write("\u009b2J\n5\u00b0\n")
        member.wait_until(lambda: member.lines()[-2:] == ['A: "\\u009b2J"', "A: 5\u00b0"], "the next two lines")

    def test_it_stays_when_its_input_is_unreadable_as_under_nohup(self):
        member = self.start("-c", 'exec "$0" member --stack "$1" 0>/dev/null', COVEY, ALONE, program="sh")
        member.wait_until(member.lines, "its view")
        self.assertEqual(member.stop(), 0)

    def test_metadata_is_shown_and_checked(self):
        member = self.member("A", ALONE, "--metadata", "role=cache")
        member.wait_for_view("A")
        self.assertEqual(member.events()[0]["metadata"], {"A": {"role": "cache"}})
        self.assertIn("KEY=VALUE", self.covey("member", "--stack", ALONE, "--metadata", "role", status=2).stderr)


class Benchmarks(SystemTest):
    def test_multicast_reports_its_rate_beside_that_of_bare_sockets(self):
        for transport in ("tcp", "udp"):
            figures = self.covey_json("bench", "multicast", "--transport", transport, "--senders", 2, "--seconds", 0.1)
            self.assertGreater(figures["messages_per_second"], 0)
            self.assertGreaterEqual(figures["socket_limit_per_second"],
                                    figures["socket_without_offload_per_second"] if transport == "udp" else 0)

    def test_rtt_reports_each_way(self):
        figures = self.covey_json("bench", "rtt", "--seconds", 0.05)
        for way in ("", "loop_", "socket_"):
            self.assertLessEqual(figures[f"{way}median_us"], figures[f"{way}p99_us"])

    def test_hosts_agree_on_what_was_sent(self):
        port = free_port(2)
        stack = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=1):"
                 f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=1)")
        command = ["bench", "host", "--stack", stack, "--members", 2, "--seconds", 0.1, "--json"]
        hosts = [self.start(*command), self.start(*command)]
        self.assertEqual([host.wait() for host in hosts], [0, 0])
        one, other = (json.loads(host.lines()[0]) for host in hosts)
        self.assertEqual(one["messages"], other["messages"])
        self.assertEqual(one["sent"] + other["sent"], one["messages"])

    def test_wrong_options_are_named(self):
        self.assertIn("--senders", self.covey("bench", "multicast", "--senders", 4, status=2).stderr)
        self.assertIn("--transport", self.covey("bench", "rtt", "--transport", "sctp", status=2).stderr)
