"""The example that takes orders from a folder to an acknowledgement, and the example alert rules."""

import re
import shutil
import subprocess
import unittest

from support.nodes import NodeTest
from support.postgres import TOOLS

EXAMPLES = TOOLS.parent / "examples"


class OrdersExample(NodeTest):
    def test_orders_are_sent_acknowledged_or_chased(self):
        shutil.copytree(EXAMPLES / "orders", self.folder, dirs_exist_ok=True)
        for name in ("inbox", "acks", "archive"):
            (self.folder / name).mkdir()
        self.covey("config", "check", "--strict", "--config", "node.properties")
        node = self.launch("a", {"property_string": "SHARED_LOOPBACK:PING:GMS(join_timeout=20ms)",
                                 "intake.orders.settle": "200ms", "intake.acks.settle": "200ms"}, "node.properties")
        shutil.copy(self.folder / "samples/order-17.txt", self.folder / "inbox")
        self.write("inbox/wrong.txt", "no number")
        self.write("inbox/unanswered.txt", "order: 18\r\n")
        node.wait_until((self.folder / "outbox/17.txt").exists, "the order to be sent")
        shutil.copy(self.folder / "samples/ack-17.txt", self.folder / "acks")
        node.wait_until((self.folder / "confirmed/17.txt").exists, "the confirmation")
        self.assertIn("status: accepted", (self.folder / "confirmed/17.txt").read_text())
        node.wait_until(lambda: node.instances(state="halted", label="wrong.txt"), "a halt")
        node.wait_until(lambda: "ack/18" in str(node.instances(attribute="order=18")), "a wait")

        metrics = node.request("/metrics").decode()
        names = set(re.findall(r"covey_\w+", (EXAMPLES / "alerts.yml").read_text()))
        self.assertGreater(len(names), 5)
        for name in names:
            self.assertRegex(metrics, rf"\n{name}[ {{]")

    @unittest.skipUnless(shutil.which("promtool"), "this needs promtool, of Debian's package prometheus")
    def test_prometheus_accepts_the_alert_rules(self):
        checked = subprocess.run(["promtool", "check", "rules", EXAMPLES / "alerts.yml"], capture_output=True,
                                 text=True, check=False)
        self.assertEqual(checked.returncode, 0, checked.stdout + checked.stderr)
