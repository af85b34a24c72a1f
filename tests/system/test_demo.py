"""`covey demo` does real work on three processes, and leaves nothing behind."""

import hashlib
import os
import re
import signal
from pathlib import Path

from support import SystemTest, free_port, wait_until


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


class DemoTest(SystemTest):
    def setUp(self):
        super().setUp()
        self.scratch = self.folder / "scratch space"
        self.scratch.mkdir()
        self.env = {"TMPDIR": str(self.scratch)}

    def node_ids(self, output):
        ids = re.findall(r"node\d +pid (\d+)", output)
        self.assertEqual(len(ids), 3)
        return ids

    def stay(self):
        self.write("mine/only", "text")
        demo = self.start("demo", "--stay", "--port", free_port(6), "mine", env=self.env)
        demo.wait_until(lambda: any("stays up" in line for line in demo.lines()), "the end of the work")
        return demo, "\n".join(demo.lines())

    def test_the_sample_work_is_shared_by_all_three(self):
        output = self.covey("demo", "--port", free_port(6), env=self.env).stdout
        shares = [int(summed) + int(packed) for summed, packed in re.findall(r"(?m)^node\d +(\d+) +(\d+)", output)]
        self.assertEqual((len(shares), sum(shares)), (3, 300), output)
        self.assertNotIn(0, shares)
        self.assertRegex(output, "135 times compress, .*\n +15 times keep, as the rule small holds")
        self.assertFalse(any(map(is_running, self.node_ids(output))))
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_it_takes_a_folder_and_stays_until_interrupted(self):
        self.write("mine/deep/with blank", "")
        os.mkfifo(self.folder / "mine/pipe")
        (self.folder / "mine/dangling").symlink_to("nowhere")
        demo, output = self.stay()
        self.assertIn("Submitting 2 files", output)
        self.assertRegex(output, f"only +{hashlib.sha256(b'text').hexdigest()[:16]}")
        url = re.search(r"Dashboard: (\S+)", output)[1]
        self.assertEqual(len(self.covey_json("status", "--node", url)["nodes"]), 3)
        demo.signal(signal.SIGINT)
        self.assertEqual(demo.wait(), 0)
        self.assertFalse(any(map(is_running, self.node_ids(output))))
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_its_nodes_end_even_if_it_is_killed(self):
        demo, output = self.stay()
        demo.signal(signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, self.node_ids(output))), "the end of the nodes")

    def test_a_wrong_folder_is_named(self):
        self.assertIn("absent is not a folder", self.covey("demo", "absent", status=2).stderr)
        self.assertIn("holds no file", self.covey("demo", self.scratch, status=2).stderr)
