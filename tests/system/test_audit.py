"""The audit log: who changed what through the API, and what happens to it without a store."""

import contextlib
import json
import os
import pwd
import re
import select
import signal
import sqlite3

from support.http import SUBMIT, HttpTest, bearer, call, reply_on
from support.postgres import query, shared_postgres

TOKENS = "".join(f"{name} {role} token-of-{name}-0123456789\n" for name, role in (
    ("val", "viewer"), ("sam", "submitter"), ("olga", "operator"), ("ada", "admin")))


def acting_as(name, node):
    return {"COVEY_URL": node.url, "COVEY_TOKEN": f"token-of-{name}-0123456789"}


def ids_in(entries):
    """The ids that entries of submissions list."""
    ranges = ",".join(re.search(r"stored \((.*?)\)", entry["outcome"])[1] for entry in entries)
    ends = ([int(end) for end in each.split("-")] for each in ranges.split(","))
    return sorted(number for each in ends for number in range(each[0], each[-1] + 1))


class Audit(HttpTest):
    def entries(self, node):
        return node.api("audit")["entries"]

    @contextlib.contextmanager
    def store_locked(self):
        with contextlib.closing(sqlite3.connect(self.folder / "covey.db", timeout=60, isolation_level=None)) as store:
            store.execute("BEGIN IMMEDIATE")
            yield

    def test_changes_are_recorded_with_their_callers_and_outlive_the_node(self):
        self.settings["admin.tokenListFile"] = self.write("tokens", TOKENS)
        self.define_agent("sweep", 1)
        node = self.lone_node("one")
        self.covey("queue", "pause", "4", env=acting_as("olga", node))
        self.covey("submit", "work", "-", input="a private document", env=acting_as("sam", node))
        self.covey("process", "resume", "1", env=acting_as("olga", node), status=1)
        self.covey("process", "terminate", "1", env=acting_as("sam", node), status=1)
        call(node, "POST", "/api/v1/instances/terminate?process=work", None, bearer("token-of-olga-0123456789"))
        self.covey("agent", "pause", "sweep", env=acting_as("olga", node))
        self.covey("config", "set", "MaxThreads=3", env=acting_as("ada", node))
        self.covey("status", env=acting_as("val", node))
        self.covey("drain", env=acting_as("olga", node))
        self.assertEqual(node.wait(), 0)

        other = self.lone_node("two")
        entries = self.covey_json("audit", env=acting_as("val", other))["entries"]
        found = [(each["who"], each["action"], each["detail"], each["outcome"].split(":")[0]) for each in entries]
        self.assertEqual(found, [
            ("olga", "queues/4/pause", "", "done"), ("sam", "submit", "process=work", "done"),
            ("olga", "instances/1/resume", "", "refused"), ("olga", "instances/terminate", "process=work", "done"),
            ("olga", "agents/sweep/pause", "", "done"), ("ada", "settings", '{"settings":{"MaxThreads":"3"}}', "done"),
            ("olga", "drain", "", "done")])
        self.assertEqual(entries[3]["outcome"], 'done: {"changed":1}')
        self.assertTrue(all(each["node"] == "one" and each["time"] > 0 for each in entries))
        shown = self.covey("audit", env=acting_as("val", other)).stdout
        self.assertRegex(shown, r"sam +one +submit +process=work; done: 1 stored \(1\)")
        self.assertNotIn("private", shown)

    def test_submissions_share_entries_that_list_every_instance(self):
        node = self.lone_node("one")
        node.api("queues/4/pause", b"")
        batch = node.submit_many("work", 1000)
        [entry] = self.entries(node)[1:]
        self.assertEqual((entry["who"], entry["outcome"]),
                         ("user:" + pwd.getpwuid(os.geteuid()).pw_name, "done: 1000 stored (1-1000)"))
        singles = [node.submit("work", key=number) for number in range(50)]
        self.assertEqual(ids_in(self.entries(node)[1:]), batch + singles)
        node.submit("work", key=0)
        self.assertEqual(self.entries(node)[-1]["outcome"], "done: 1 duplicate")
        call(node, "POST", SUBMIT + "&key=0", b"other")
        self.assertRegex(self.entries(node)[-1]["outcome"], "^refused: 1 request got the error: .*other content")

    def test_a_crash_leaves_no_change_without_an_entry(self):
        self.settings["node.lease"] = "1s"
        node = self.lone_node("one")
        node.submit("work")
        node.kill()
        self.assertEqual([each["action"] for each in self.entries(self.lone_node("two"))], ["submit"])

    def test_no_secret_is_recorded(self):
        node = self.lone_node("one")
        for key, value in (("admin.token", "hunter2"), ("admin.tokn", "hunter2"), ("db.password", "hunter2"),
                           ("step.a.env.KEY", "hunter2"), ("step.a.command", "mysql -phunter2"),
                           ("store.url", "postgresql://u:hunter2@h/d")):
            self.assertEqual(call(node, "POST", "/api/v1/settings", json.dumps({"settings": {key: value}})).status, 400)
        self.assertEqual(call(node, "POST", "/api/v1/settings", "admin.token=hunter2").status, 400)
        for path, body in (("settings", {"step.a.command": "hunter2"}), ("settings", {"settings": "hunter2"}),
                           ("drain", {"reason": "hunter2"})):
            self.assertEqual(call(node, "POST", f"/api/v1/{path}", json.dumps(body)).status, 400)
        entries = self.entries(node)
        self.assertEqual(len(entries), 10)
        self.assertNotIn("hunter2", str(entries) + node.log())

    def test_the_command_pages_through_the_latest_entries_oldest_first(self):
        node = self.lone_node("one", {"store.url": "memory"})

        def ids(*options):
            return [each["id"] for each in self.covey_json("audit", "--node", node.url, *options)["entries"]]
        self.assertEqual(ids(), [])
        for _ in range(1003):
            node.api("instances/resume", b"", all="true")
        for limit, first in ((0, 1), (2, 1002), (1000, 4), (1002, 2), (1003, 1), (5000, 1)):
            self.assertEqual(ids("--limit", limit), list(range(first, 1004)))
        self.assertIn("--limit 0 shows all", self.covey("audit", "--node", node.url).stderr)

    def test_without_the_store_a_change_is_refused_or_recorded_later(self):
        self.define_agent("sweep", 1)
        node = self.lone_node("one", {"store.timeout": "200ms"})
        with self.store_locked():
            self.refused(call(node, "POST", "/api/v1/agents/sweep/pause"), 503, "nothing was changed")
            node.api("settings", b'{"settings": {"MaxThreads": 3}}')
            node.wait_for_log("not in the audit log yet")
        node.wait_until(lambda: node.ready() and self.entries(node), "the entry")
        [entry] = self.entries(node)
        self.assertRegex(entry["detail"], r'"MaxThreads":3.*asked at \d{4}-')
        self.assertRegex(entry["outcome"], "^done")
        self.assertFalse(node.api("agents/sweep")["paused"])

    def test_an_empty_parameter_is_recorded(self):
        node = self.lone_node("one")
        call(node, "POST", "/api/v1/instances/terminate?process=")
        self.assertEqual(self.entries(node)[0]["detail"], "process=")

    def test_a_sighup_reloads_only_with_an_entry(self):
        config = self.write("node.properties", "process.other.steps=a")
        node = self.launch("one", {"store.timeout": "200ms"}, config)
        node.wait_until(node.ready, "readiness")
        self.write("node.properties", "process.new.steps=a")

        def processes():
            return sorted(each["name"] for each in node.api("processes")["processes"])
        with self.store_locked():
            node.signal(signal.SIGHUP)
            node.wait_for_log("reloading: nothing was changed")
        self.assertEqual(processes(), ["other", "work"])
        node.wait_until(node.ready, "readiness")
        node.signal(signal.SIGHUP)
        node.wait_until(lambda: processes() == ["new", "work"], "the reload")
        self.assertEqual([(each["who"], each["action"]) for each in self.entries(node)],
                         [("SIGHUP", "processes/reload")])

    def test_without_the_store_a_pause_for_all_says_whom_it_reached(self):
        node = self.lone_node("one", {"store.timeout": "200ms"})
        with self.store_locked():
            self.refused(call(node, "POST", "/api/v1/queues/4/pause?on=*"), 503, "have been told (one: done)")
        node.wait_until(lambda: node.ready() and self.entries(node), "the entry")
        self.assertRegex(self.entries(node)[0]["outcome"], "^failed: .*one: done")
        self.assertTrue(node.api("status")["nodes"][0]["queues"][3]["paused"])

    def test_the_commands_that_change_a_store_are_recorded(self):
        self.assertEqual(self.lone_node("one").stop(), 0)
        self.covey("store", "backup", "sqlite:covey.db", "backup.db")
        self.covey("store", "restore", "backup.db", "sqlite:covey.db")
        self.covey("store", "new-identity")
        self.covey("store", "retention")
        self.covey("store", "retention", "--keep-keys", "1s")
        node = self.lone_node("one", {"store.keepAudit": "1d"})
        node.wait_for_log("covey store retention --keep-audit 1d")
        user = "user:" + pwd.getpwuid(os.geteuid()).pw_name
        self.assertEqual([(each["who"], each["action"], each["outcome"]) for each in self.entries(node)],
                         [(user, f"store/{verb}", "done") for verb in ("restore", "new-identity", "retention")])

    def check_retention(self, url):
        node = self.lone_node("one", {"store.url": url, "store.keepFinished": "1s", "store.keepKeys": "1s"})
        self.covey("store", "retention", url, "--keep-finished", "1s", "--keep-keys", "1s")
        first = node.submit("work", key="k")
        node.wait_until(lambda: node.submit("work", key="k") != first, "the key to be purged")
        self.assertEqual(ids_in(self.entries(node)[1:2])[0], first)
        self.assertEqual(self.covey_json("store", "retention", url, "--keep-audit", "1s")["keep_audit"], "1s")
        node.wait_until(lambda: len(self.entries(node)) == 2, "the entries to be purged")
        self.assertEqual([(each["detail"], each["outcome"]) for each in self.entries(node)],
                         [("keep-finished=1s keep-keys=1s", "done"), ("keep-audit=1s", "done")])

    def test_the_log_has_its_own_retention_and_keeps_the_changes_of_that(self):
        self.check_retention("sqlite:covey.db")

    def test_so_it_is_on_postgresql(self):
        self.check_retention(shared_postgres().database())

    def test_reads_that_wait_for_the_store_hold_up_no_others(self):
        url = shared_postgres().database()
        node = self.lone_node("one", {"store.url": url, "store.timeout": "5m"})
        holder = self.start("-X", "-v", "ON_ERROR_STOP=1", url, name="psql", program="psql")
        holder.write("BEGIN; LOCK TABLE covey_audit; SELECT 'locked';\n")
        holder.wait_until(lambda: "locked" in str(holder.lines()), "the lock")
        lines = [self.connect(node, b"GET /api/v1/audit HTTP/1.1\r\nHost: localhost\r\n\r\n") for _ in range(20)]
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'covey_audit'::regclass"
        node.wait_until(lambda: query(url, waiting), "the reads to wait")
        for path in ("status", "load", "settings", "processes", "agents"):
            node.api(path)
        self.assertIn(b"covey_ready", node.request("/metrics"))
        self.assertEqual(select.select(lines, [], [], 0)[0], [])
        holder.close_input()
        self.assertEqual([reply_on(line).status for line in lines], [200] * 20)

    def test_a_drain_needs_no_store(self):
        node = self.lone_node("one", {"store.timeout": "200ms"})
        with self.store_locked():
            self.assertEqual(call(node, "POST", "/api/v1/drain").status, 202)
            node.wait_until(lambda: re.search("not in the audit log yet: user:.*: drain", node.log()), "the warning")
        self.assertEqual(node.wait(), 0)
