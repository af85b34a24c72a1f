"""Times the dashboard with a million instances and 64 nodes. `tools/test-long dashboard` runs it."""

import json
import statistics
import time

from support import bpml, wait_until
from support.dashboard import DashboardTest, button

INSTANCES, NODES, BATCH = 1_000_000, 64, 10_000

# Goes to an address, unless the page has just been loaded, and gives the milliseconds until the text is drawn.
_TIME_UNTIL = """
const [address, selector, text] = arguments;
const start = address ? performance.now() : 0;
if (address) location.hash = address;
return new Promise((resolve) => {
  const look = () => [...document.querySelectorAll(selector)].some((each) => each.textContent.includes(text))
    ? setTimeout(() => resolve(performance.now() - start)) : requestAnimationFrame(look);
  requestAnimationFrame(look);
});
"""


class LargeCluster(DashboardTest):
    def fill(self, node):
        for first in range(0, INSTANCES, BATCH):
            documents = [{"text": "in", "label": f"order-{number:07}.xml"} for number in range(first, first + BATCH)]
            node.api("batches", json.dumps({"documents": documents}).encode(), process="work", patience=50000)
        node.submit_many("broken", 160)
        wait_until(lambda: not node.api("instances/count", state="waiting,running")["counts"], "the work to end", 1800)

    def time_load(self, node):
        self.visit(node)
        return self.browser.run(_TIME_UNTIL, "", "#active", f"of {NODES} nodes")

    def time_screen(self, address, selector, text):
        times = []
        for _ in range(5):
            self.browser.run(_TIME_UNTIL, "#/processes", "#processes td", "work")
            times.append(self.browser.run(_TIME_UNTIL, f"#/{address}", selector, text))
        return statistics.median(times)

    def busy_seconds(self):
        """The processor time of the page's own thread."""
        metrics = self.browser.call("/goog/cdp/execute", {"cmd": "Performance.getMetrics", "params": {}})["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def busy_share(self, seconds=10):
        self.browser.call("/goog/cdp/execute", {"cmd": "Performance.enable", "params": {"timeDomain": "threadTicks"}})
        before = self.busy_seconds()
        time.sleep(seconds)
        return (self.busy_seconds() - before) / seconds

    def measure(self, node):
        times = {"loading the page": statistics.median(self.time_load(node) for _ in range(5))}
        self.browser.wait_for("#parked strong", "160")
        print(f"\nthe overview keeps its thread busy for {self.busy_share():.0%} of the time")
        self.assertEqual(self.browser.run("return document.querySelectorAll('.tank').length"), 9 * NODES)
        now = int(time.time() * 1000)
        for name, *screen in [
                ("the overview", "overview", "#active", f"of {NODES} nodes"),
                ("the newest instances", "instances", "#instances h2", "More than 10,000"),
                ("those that need repair", "instances?state=halted,interrupted", "#instances h2", "160 instances"),
                ("a label's beginning", "instances?text=order-000041*", "#instances h2", "10 instances"),
                ("any part of a label", "instances?text=0000417", "#instances h2", "1 instance"),
                ("a day with no instance", f"instances?before={now - 86_400_000}", "#instances h2", "0 instances"),
                ("one instance", "instances/500000", "#graph .place", "End"),
                ("the audit log", "audit", "#audit td", "submit")]:
            times[name] = self.time_screen(*screen)
        return times

    def test_every_screen_shows_within_seconds(self):
        self.settings |= {"process.work.bpml": self.write("work.bpml", bpml.process(bpml.assign("x", 1))),
                          "process.broken.steps": "fail", "step.fail.command": "false",
                          "MaxThreads": 2, "node.lease": "60s", "QueueDepth.4": 5 * BATCH}
        self.fill(first := self.joining_node("node00", 20))
        for number in range(1, NODES):
            self.joining_node(f"node{number:02}", 5000)
        wait_until(lambda: list(first.states().values()) == ["active"] * NODES, "the whole cluster", 600)
        for name, milliseconds in self.measure(first).items():
            print(f"{name}: {milliseconds:.0f} ms")
            with self.subTest(name):
                self.assertLess(milliseconds, 5000)
        self.go("overview")
        self.browser.click(button("Tune node00"))
        self.browser.fill("dialog [name=MaxThreads]", "3")
        self.browser.click("dialog [name=all]")
        self.confirm()
        self.browser.wait_for("#running", f"of {3 * NODES} threads")
