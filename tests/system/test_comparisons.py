"""The scripts in tools/bench run, and report what they promise, as far as that needs no other product."""

import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

from support import SystemTest
from support.processes import COVEY

BENCH = Path(__file__).resolve().parents[2] / "tools/bench"


class ComparisonsTest(SystemTest):
    def script(self, name, *arguments):
        return self.start("-B", BENCH / name, *arguments, name=name, program=sys.executable,
                          env={"TMPDIR": str(self.folder)})

    def results(self, script):
        self.assertEqual(script.wait(), 0, script.log())
        return script.events()

    def test_compare_gives_ratios_and_the_chart_names_transport_and_datagram_size(self):
        scripts = [self.script("compare.py", "--covey", COVEY, "--released", COVEY, "--runs", 1, "--seconds", 0.02,
                               "--work", work) for work in ("udp-1000", "rtt")]
        [flood], [trips] = map(self.results, scripts)
        for side in (flood["covey"], flood["peers"]["released"]):
            self.assertEqual((side["transport"], side["datagram_bytes"]), ("udp", 1400))
            self.assertEqual(side["runs"], [side["messages_per_second"]])
        peer = flood["peers"]["released"]
        self.assertEqual(peer["ratio"], round(flood["covey"]["messages_per_second"] / peer["messages_per_second"], 2))
        peer = trips["peers"]["released"]
        self.assertEqual((peer["transport"], peer["datagram_bytes"]), ("tcp", None))
        self.assertEqual(peer["ratio"], round(peer["median_us"] / trips["covey"]["median_us"], 2))

        chart = self.script("chart.py")
        chart.write("\n".join(scripts[0].lines() + scripts[1].lines()))
        chart.close_input()
        self.assertEqual(chart.wait(), 0)
        texts = [part.text for part in ElementTree.fromstring("\n".join(chart.lines()))]
        self.assertIn("Covey: UDP, 1,400-byte datagrams", texts)
        self.assertIn("Released Covey: UDP, 1,400-byte datagrams", texts)

    def test_a_peer_that_is_named_but_unusable_is_an_error(self):
        for name, option, value in (("compare.py", "--released", "missing"), ("compare.py", "--released", "true"),
                                    ("compare.py", "--jgroups", "missing"), ("compare.py", "--aeron", "missing"),
                                    ("scale.py", "--serf", "missing")):
            with self.subTest(option=option, value=value):
                script = self.script(name, "--covey", COVEY, option, value)
                self.assertEqual(script.wait(), 1)
                self.assertRegex(script.log(), rf"^\w+: {option}.*{value}")
                self.assertEqual(script.lines(), [])

    def test_scale_measures_each_step(self):
        scripts = {system: self.script("scale.py", "--covey", COVEY, "--system", system, "--members", 3,
                                       "--settle", 0, "--idle", 0.1) for system in ("covey-udp", "covey-tcp")}
        for system, script in scripts.items():
            [result] = self.results(script)
            self.assertEqual((result["system"], result["members"]), (system, 3))
            for figure in ("agree_seconds", "freeze_seconds", "resident_mb_per_member"):
                self.assertGreater(result[figure], 0)
            self.assertLessEqual({"kill_seconds", "idle_cores", "idle_per_member_per_second"}, result.keys())

    def test_scale_reports_a_member_that_exits(self):
        broken = self.write("broken", '#!/bin/sh\n[ "$1" = bench ] && exec echo multicast\necho no luck >&2; exit 3\n',
                            0o700)
        script = self.script("scale.py", "--covey", broken, "--system", "covey-tcp", "--members", 3)
        self.assertEqual(script.wait(), 1)
        self.assertIn("exited with 3: no luck", script.events()[0]["error"])

    def test_an_interrupted_scale_leaves_nothing_behind(self):
        script = self.script("scale.py", "--covey", COVEY, "--system", "covey-tcp", "--members", 3, "--settle", 600)
        script.wait_until(lambda: sum(path.stat().st_size > 0 for path in self.folder.glob("covey-*/*/*.out")) == 3,
                          "three views")
        members = Path(f"/proc/{script.pid}/task/{script.pid}/children").read_text().split()
        self.assertEqual(len(members), 3)
        script.signal(signal.SIGINT)
        self.assertEqual(script.wait(), 128 + signal.SIGINT)
        self.assertEqual([pid for pid in members if Path("/proc", pid).exists()], [])
        self.assertEqual(list(self.folder.glob("covey-*")), [])
