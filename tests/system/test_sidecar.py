"""`covey member --json --commands`, and the example that uses it from Node.js."""

import base64
import json
import os
import shutil
import signal
import unittest
from pathlib import Path

from support import COVEY, SystemTest, free_port


class Sidecars(SystemTest):
    def setUp(self):
        super().setUp()
        self.port = free_port(4)

    def stack(self, layers=""):
        return (f"TCP(bind_addr=127.0.0.1;bind_port={self.port};port_range=3):"
                f"TCPPING(initial_hosts=127.0.0.1[{self.port}];port_range=3):FD_SOCK{layers}")

    def sidecar(self, name, *options, layers=""):
        member = self.member(name, self.stack(layers), "--commands", *options)
        self.event(member, "view")
        return member

    def pair(self, names="AB"):
        members = [self.sidecar(name) for name in names]
        self.wait_for_group(*members)
        return members

    def say(self, member, **command):
        member.write(json.dumps(command) + "\n")

    def event(self, member, kind, /, **fields):
        wanted = {"event": kind, **fields}.items()
        return member.wait_until(lambda: [each for each in member.events() if wanted <= each.items()], str(wanted))[0]

    def test_messages_of_text_and_of_bytes(self):
        a, b = self.pair()
        binary = base64.b64encode(bytes(range(256))).decode()
        self.say(a, op="multicast", data="two\nlines \0 é", id="first", no_loopback=True, unreliable=None)
        self.say(a, op="send", to="B", base64=binary)
        self.event(a, "done", id="first")
        got = self.event(b, "message", data="two\nlines \0 é", multicast=True)
        self.assertNotIn("data", self.event(b, "message", base64=binary, multicast=False))
        self.say(b, op="send", to=got["address"], data="back")
        self.event(a, "message", data="back")
        self.assertEqual([each["data"] for each in a.events() if each["event"] == "message"], ["back"])

    def test_requests_are_answered_or_fail(self):
        a, b = self.pair()
        self.say(a, op="request", to="B", data="one", id=1)
        self.say(b, op="reply", reply_to=self.event(b, "message", data="one")["reply_to"], base64="/w==")
        self.assertEqual(self.event(a, "reply", id=1), {"event": "reply", "id": 1, "from": "B", "base64": "/w=="})
        self.say(a, op="request_group", data="all", id=2, **{"await": "first"})
        self.say(b, op="reply", reply_to=self.event(b, "message", data="all")["reply_to"], data="here")
        replies = self.event(a, "replies", id=2, status="ok", silent=["A"])["replies"]
        self.assertEqual([(each["from"], each["data"]) for each in replies], [("B", "here")])
        self.say(a, op="request", to="B", data="two", id=3, timeout_ms=1)
        self.event(a, "error", id=3, status="timed_out")
        self.say(a, op="request", to="B", data="three", id=4, timeout_ms=600_000)
        self.event(b, "message", data="three")
        self.say(b, op="leave")
        self.assertEqual(b.wait(), 0)
        self.event(a, "error", id=4, status="not_member")

    def test_requests_that_are_open_at_the_end_each_fail_once(self):
        b = self.sidecar("B")
        for last in ('{"op":"leave"}\n{"op":"multicast","data":"too late","id":3}\n', None):
            a = self.sidecar("A", "--join-only")
            self.say(a, op="request", to="B", data="one", id=1)
            self.say(a, op="request_group", data=f"two {a.pid}", id=2)
            self.event(b, "message", data=f"two {a.pid}")
            a.write(last) if last else a.signal(signal.SIGTERM)
            self.assertEqual(a.wait(), 0)
            results = [(each["id"], each.get("status")) for each in a.events() if each["event"] in ("error", "done")]
            self.assertEqual(results, [(1, "closed"), (2, "closed")])

    def test_each_wrong_line_gives_an_error_and_sends_nothing(self):
        a, _, _ = self.pair("ABB")
        lines = {"nonsense": "not JSON", "[1]": "object", "[" * 100_000: "nested", '{"op":"dance"}': "no op",
                 '{"op":"multicast","data":1e999}': "too large", '{"op":"multicast","data":"\\ud800"}': "not JSON",
                 '{"op":"multicast","data":{"a":1}}': '"data", as text', '{"op":"multicast","base64":"!"}': "base64",
                 '{"op":"multicast","data":"x","to":"B"}': 'takes no "to"', '{"op":"send","data":"x"}': '"to"',
                 '{"op":"send","to":"Z","data":"x"}': "no member", '{"op":"send","to":"B","data":"x"}': "2 members",
                 '{"op":"reply","reply_to":"7","data":"x"}': "reply_to", '{"op":"state","data":"x"}': "--state",
                 '{"op":"request","to":"A","data":"x","timeout_ms":0}': "timeout_ms", '{"op":"leave","id":[]}': '"id"'}
        a.write("\ufeff" + "".join(line + "\r\n" for line in lines) + "\n")
        self.say(a, op="multicast", data="still here")
        self.event(a, "message", data="still here")
        for number, words in enumerate(lines.values(), 1):
            self.assertIn(words, self.event(a, "error", line=number, status="invalid")["text"])
        self.assertEqual(sum(each["event"] in ("error", "message") for each in a.events()), len(lines) + 1)

    def test_leadership_and_metadata(self):
        a, b = self.pair()
        self.event(a, "elected")
        self.say(a, op="set_eligible", eligible=False)
        self.event(a, "deposed")
        self.event(b, "elected")
        self.say(b, op="leadership", id=1)
        self.event(b, "leadership", id=1, leader="B", leading=True)
        self.say(b, op="resign", id=2)
        self.event(b, "error", id=2, status="not_member")
        self.say(b, op="set_metadata", metadata={"load": "3"})
        self.event(a, "view", metadata={"B": {"load": "3"}})

    def test_a_state_is_handed_over_in_pieces(self):
        a = self.sidecar("A", "--state", layers=":STATE_TRANSFER")
        self.event(a, "state_ready")
        b = self.sidecar("B", "--state", layers=":STATE_TRANSFER")
        self.say(b, op="multicast", data="after")
        self.say(a, op="state", id=self.event(a, "state_wanted", index=0)["id"], data="one", more=True)
        self.say(a, op="state", id=99, data="stale")
        self.event(a, "error", id=99)
        self.say(a, op="state", id=self.event(a, "state_wanted", index=1)["id"], base64="/w==")
        self.event(b, "message", data="after")
        seen = [each.get("data", each.get("base64", each["event"])) for each in b.events() if each["event"] != "view"]
        self.assertEqual(seen, ["one", "/w==", "", "state_ready", "after"])

    def test_options_that_do_not_fit_are_refused(self):
        self.assertIn("--json", self.covey("member", "--commands", status=2).stderr)
        self.assertIn("--commands", self.covey("member", "--json", "--state", status=2).stderr)
        self.assertIn("STATE_TRANSFER", self.covey("member", "--json", "--commands", "--state", "--stack", self.stack(),
                                                   status=2).stderr)

    @unittest.skipUnless(shutil.which("node"), "needs Node.js")
    def test_the_example_and_its_sidecar_leaving_when_it_is_killed(self):
        script = Path(__file__).parents[2] / "examples/sidecar.mjs"
        path = {"PATH": f"{Path(COVEY).parent}:{os.environ['PATH']}"}
        a, b = (self.start(script, name, self.stack(), name=name, program="node", env=path) for name in "AB")
        a.wait_until(lambda: any(line.startswith("B is process") for line in a.lines()), "B's reply")
        b.signal(9)
        a.wait_for_log("removed: B (left)")
