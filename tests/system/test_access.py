"""What other users of the host, and a node's own commands, can learn from it or make it do."""

import os
import subprocess
import unittest
from pathlib import Path

from support import PATIENCE, free_port
from support.nodes import NodeTest

NOBODY = 65534
TOKEN = "token-0123456789abcdef"


@unittest.skipUnless(os.geteuid() == 0, "acting as another user needs root")
class OtherUsers(NodeTest):
    def status_for_nobody(self, url, *options):
        words = ["curl", "-sg", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *options, url]
        return subprocess.run(words, user=NOBODY, group=NOBODY, extra_groups=[], cwd="/", capture_output=True,
                              text=True, timeout=PATIENCE, check=True).stdout

    def test_without_a_token_only_the_probes_and_the_page_are_open_to_them(self):
        self.define("work", "work")
        node = self.lone_node("a")
        number = node.submit("work")
        for path in (f"/api/v1/instances/{number}/document", "/api/v1/status", "/metrics"):
            self.assertEqual(self.status_for_nobody(node.url + path), "403")
        self.assertEqual(self.status_for_nobody(node.url + "/api/v1/drain", "-X", "POST"), "403")
        for path in ("/", "/healthz", "/readyz"):
            self.assertEqual(self.status_for_nobody(node.url + path), "200")

    def test_a_token_lets_them_in(self):
        node = self.lone_node("a", {"admin.token": TOKEN})
        self.assertEqual(self.status_for_nobody(node.url + "/metrics", "-H", f"Authorization: Bearer {TOKEN}"), "200")


class Secrets(NodeTest):
    def test_a_command_gets_no_secret_of_the_node_or_of_another_step(self):
        secrets = {"COVEY_TOKEN": TOKEN, "PGPASSWORD": "of-the-store", "VAULT_1": TOKEN,
                   "VAULT_2": "of-the-group-0123456789", "VAULT_3": "of-the-partner"}
        keys = {"node.basePort": free_port(2), "admin.token": "${VAULT_1}", "group.pass": "${VAULT_2}",
                "property_string": "SHARED_LOOPBACK:AUTH(auth_value=${group.pass}):GMS(join_timeout=20ms)",
                "process.plain.steps": "plain", "step.plain.command": "env",
                "process.given.steps": "given", "step.given.command": "env", "step.given.env.SFTP": "${VAULT_3}"}
        node = self.start("node", *(f"-D{key}={value}" for key, value in keys.items()), env=secrets | {"PLAIN": "kept"})
        node.wait_for_log("is ready")
        client = {"COVEY_URL": f"http://127.0.0.1:{keys['node.basePort']}", "COVEY_TOKEN": TOKEN}
        seen = {}
        for process in ("plain", "given"):
            [row] = self.covey_json("submit", "--wait", process, "-", env=client)["instances"]
            seen[process] = self.covey("process", "result", row["id"], env=client).stdout
        self.assertIn("PLAIN=kept\n", seen["plain"])
        self.assertIn("SFTP=of-the-partner\n", seen["given"])
        shown = seen["plain"] + node.log() + self.covey("config", "show", env=client).stdout
        self.assertEqual([name for name, value in secrets.items() if value in shown], [])

    def test_secrets_leave_the_process_list(self):
        node = self.lone_node("a", {"admin.token": "${any}", "any": TOKEN})
        member = self.member("m", "SHARED_LOOPBACK:AUTH(auth_value=" + TOKEN + ")")
        self.wait_for_group(member)
        listed = [Path(f"/proc/{process.pid}/cmdline").read_text() for process in (node, member)]
        self.assertNotIn(TOKEN[:8], "".join(listed))
        self.assertIn("node.name=a\0", listed[0])

    def test_the_password_of_an_unknown_kind_of_url_is_not_shown(self):
        agent = ("-Dagent.a.getJobs.sql=SELECT 1", "-Dagent.a.executeJob.command=true")
        for url in ("mysql://u:hunter2@h/d", "jdbc:oracle:thin:u/hunter2@h", "Server=h;Pass=hunter2", "u hunter2"):
            for key in ("store.url", "agent.a.database", "agent.a.queue"):
                for form in ((), ("--json",)):
                    done = self.covey("config", "check", *agent, *form, "-D", f"{key}={url}", status=2)
                    self.assertNotIn("hunter2", done.stdout + done.stderr)
