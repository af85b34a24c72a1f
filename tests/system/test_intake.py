"""Real nodes take each file of a folder once, and start each tick of a schedule once."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from support import wait_until
from support.nodes import NodeTest
from support.postgres import shared_postgres
from support.side_by_side import SideBySide


def load_tests(loader, *_):
    shared_postgres()
    cases = (Intakes, CopiedStores, Schedules, KillsOnSqlite, KillsOnPostgres, Keys)
    return SideBySide(test for case in cases for test in loader.loadTestsFromTestCase(case))


class SourceTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.settings |= {"process.work.steps": "copy", "process.work.recovery": "resume", "step.copy.command": "cat"}
        self.inbox = self.folder / "inbox"
        self.inbox.mkdir()

    def watch(self, **keys):
        keys = {"folder": self.inbox, "process": "work", "settle": "100ms"} | keys
        self.settings |= {f"intake.orders.{key}": value for key, value in keys.items()}

    def drop(self, name, content="in"):
        """Under a temporary name, so that a slow machine cannot make the file seem complete."""
        (self.inbox / "next.tmp").write_text(content)
        (self.inbox / "next.tmp").rename(self.inbox / name)

    def intake(self, node):
        return next(iter(node.api("intakes")["intakes"]), {})

    def wait_for_empty_inbox(self):
        wait_until(lambda: set(os.listdir(self.inbox)) <= {".covey", "done", "rejects"}
                   and not (self.inbox / ".covey" / "batch").exists(), "an empty folder")

    def done(self, folder=None):
        return sorted(file.read_text() for file in (folder or self.inbox / "done").glob("*/[!.]*"))


class Intakes(SourceTest):
    def test_files_of_every_kind(self):
        self.watch(maxSize=10)
        node = self.lone_node("a")
        (self.inbox / "link").symlink_to(self.write("secret", "secret"))
        os.mkfifo(self.inbox / "pipe")
        self.drop(os.fsdecode(b"\xff"))
        self.drop("L" * 255, "far too large")
        for _ in range(2):
            self.drop("n" * 255, "same")
            self.wait_for_empty_inbox()
        rows = node.instances()
        self.assertEqual([(row["label"], row["attributes"]) for row in rows], [("n" * 255, {"intake": "orders"})] * 2)
        self.assertEqual(self.done(), ["same", "same"])
        reasons = {file.name[:4]: file.read_text() for file in (self.inbox / "rejects").glob("*.reason")}
        self.assertEqual(len(reasons), 4)
        self.assertIn("symbolic link", reasons["link"])
        self.assertIn("maxSize is 10", reasons["LLLL"])
        self.assertRegex(self.covey("intake", "list", "--node", node.url).stdout, r"orders +active .* work +2 +4 ")
        wait_until(lambda: b'covey_intake_rejected_total{intake="orders"} 4' in node.request("/metrics"), "the metric")

    def test_done_and_rejects_on_another_file_system(self):
        if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == self.folder.stat().st_dev:
            raise unittest.SkipTest("no second file system")
        other = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/dev/shm")))
        self.watch(done=other / "done", rejects=other / "rejects", maxSize=5)
        self.drop("good", "small")
        self.drop("large", "too large")
        (self.inbox / "link").symlink_to("nowhere")
        self.lone_node("a")
        self.wait_for_empty_inbox()
        self.assertEqual(self.done(other / "done"), ["small"])
        self.assertEqual((other / "rejects" / "large").read_text(), "too large")
        self.assertTrue((self.inbox / "rejects" / "link").is_symlink())

    def test_a_link_in_place_of_the_done_folder_is_not_followed(self):
        self.watch()
        (self.inbox / "done").symlink_to(self.folder)
        self.drop("order")
        node = self.lone_node("a")
        wait_until(lambda: "Not a directory" in self.intake(node).get("error", ""), "the error")
        self.assertEqual(node.instances(), [])

    def test_the_files_that_the_node_needs_are_not_taken(self):
        config = self.write("node.properties", "step.copy.env.SECRET = ${file:secret}\n"
                            "step.copy.env.NESTED = ${file: ${NO_SUCH_FOLDER:.}/nested }\n")
        self.write("secret", "hidden")
        self.write("nested", "hidden")
        (self.folder / "link").symlink_to(self.folder)
        for pattern, name in (("*.db", "covey.db"), ("*.properties", "node.properties"), ("sec*", "secret"),
                              ("nest*", "nested")):
            with self.subTest(name):
                self.watch(folder="link", pattern=pattern)
                node = self.launch("a", {"property_string": "SHARED_LOOPBACK:PING:GMS(join_timeout=20ms)"}, config)
                node.wait_for_log(f"{name}, which the node itself needs")
                self.assertEqual(node.instances(), [])
                node.stop()
                self.assertTrue((self.folder / name).exists())

    def test_rejected_files_are_not_led_back_by_a_link(self):
        (self.folder / "back").symlink_to(self.inbox)
        self.watch(rejects=self.folder / "back", maxSize=1)
        self.drop("large")
        node = self.lone_node("a")
        wait_until(lambda: "leads to the watched folder" in self.intake(node).get("error", ""), "the error")
        self.assertEqual([file.name for file in self.inbox.glob("large*")], ["large"])

    def test_a_reload_adds_an_intake_whose_folder_comes_later(self):
        config = self.write("node.properties", "")
        node = self.launch("a", config=config)
        node.wait_until(node.ready, "readiness")
        self.inbox.rmdir()
        config.write_text(f"intake.orders.folder={self.inbox}\nintake.orders.process=work\n")
        self.assertNotIn("restart", self.covey("process", "reload", "--node", node.url).stderr)
        wait_until(lambda: "there is no folder" in str(node.api("status")["warnings"]), "the warning")
        self.covey("intake", "pause", "orders", "--node", node.url)
        self.assertTrue(self.intake(node)["paused"])
        self.inbox.mkdir()
        self.drop("order")
        wait_until(lambda: self.intake(node)["pending"] == 1, "the file to be seen")
        self.covey("intake", "resume", "orders", "--node", node.url)
        self.wait_for_empty_inbox()
        self.assertEqual([row["label"] for row in node.instances()], ["order"])

    def test_the_benchmark_runs(self):
        figures = self.covey_json("bench", "intake", "--singles", 2, "--files", 10)
        self.assertEqual(set(figures), {"median_delay_ms", "longest_delay_ms", "files_per_second"})


class CopiedStores(SourceTest):
    def check_that_the_copy_takes_no_file(self, copy_store):
        self.watch()
        original = self.lone_node("a")
        wait_until((self.inbox / ".covey" / "owner").exists, "the claim")
        self.drop("first")
        self.wait_for_empty_inbox()
        original.stop()
        self.drop("second")
        copy = self.lone_node("b", {"store.url": copy_store()})
        wait_until(lambda: "belongs to another store" in self.intake(copy).get("error", ""), "the refusal")
        self.assertIn("belongs to another store", str(copy.api("status")["warnings"]))
        original = self.lone_node("a")
        self.wait_for_empty_inbox()
        original.stop()
        shutil.rmtree(self.inbox / ".covey" / "owner")
        self.drop("third")
        self.wait_for_empty_inbox()
        self.assertEqual(sorted(row["label"] for row in copy.instances()), ["first", "third"])

    def test_a_backup_of_sqlite(self):
        def copy_store():
            self.covey("store", "backup", "sqlite:covey.db", "staging.db")
            return "sqlite:staging.db"

        self.check_that_the_copy_takes_no_file(copy_store)

    def test_a_restored_store_keeps_its_folder(self):
        self.watch()
        node = self.lone_node("a")
        wait_until((self.inbox / ".covey" / "owner").exists, "the claim")
        self.covey("store", "backup", "sqlite:covey.db", "backup.db")
        node.stop()
        self.covey("store", "restore", "backup.db", "sqlite:covey.db")
        self.drop("first")
        node = self.lone_node("a")
        self.wait_for_empty_inbox()
        self.assertEqual([row["label"] for row in node.instances()], ["first"])

    def test_a_copy_of_a_postgres_database(self):
        url = self.settings["store.url"] = shared_postgres().database()
        self.check_that_the_copy_takes_no_file(lambda: shared_postgres().database(f"TEMPLATE {url.split('/')[-1]}"))


class Schedules(SourceTest):
    def test_any_node_shows_a_schedule_and_runs_it_by_hand(self):
        keys = {"cron": "0 0 0 1 1 ? 2199", "zone": "Europe/Berlin", "process": "work", "document": "text"}
        nodes = [self.launch("a", {f"schedule.far.{key}": value for key, value in keys.items()}), self.launch("b")]
        self.wait_for_cluster(*nodes)
        other = nodes[1]
        wait_until(lambda: any(each["next"] and not each["error"] for each in other.api("schedules")["schedules"]),
                   "a plan")
        number = self.covey_json("schedule", "run", "far", "--node", other.url)["instance"]
        other.wait_for_state("completed", number)
        self.assertEqual(other.result(number), "text")
        self.assertRegex(self.covey("schedule", "list", "--node", other.url).stdout, rf"far +active .* {number} +0\n")
        refusal = self.covey("schedule", "run", "near", "--node", other.url, status=2).stderr
        self.assertIn("no schedule named near", refusal)


class KillsOnSqlite(SourceTest):
    def test_files_and_ticks_start_once_although_nodes_are_killed(self):
        self.watch()
        self.settings |= {"schedule.tick.cron": "* * * * * ?", "schedule.tick.process": "tick",
                          "process.tick.steps": "copy", "process.tick.recovery": "resume"}
        self.settings["process.work.mandatoryNode"] = "nobody"  # Only the taking is of interest.
        *victims, survivor = self.cluster("a", "b", "c")
        names = []
        for victim in victims:
            for _ in range(600):
                names.append(str(len(names)))
                self.drop(names[-1], names[-1])
            batch = self.inbox / ".covey" / "batch"
            wait_until(lambda: batch.exists() or self.intake(survivor)["taken"] == len(names), "a batch")
            victim.kill()
        self.wait_for_empty_inbox()
        self.assertEqual(sorted(row["label"] for row in survivor.instances(process="work")), sorted(names))
        self.assertEqual(self.done(), sorted(names))
        self.assertEqual(self.intake(survivor)["taken"], len(names))
        before = len(survivor.instances(process="tick"))
        wait_until(lambda: len(survivor.instances(process="tick")) > before + 1, "more ticks")
        seconds = sorted(int(row["key"].split("/")[-1]) for row in survivor.instances(process="tick"))
        self.assertEqual(seconds, list(range(seconds[0], seconds[-1] + 1)))


class KillsOnPostgres(KillsOnSqlite):
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = shared_postgres().database()


class Keys(SourceTest):
    def check(self, keys, status):
        words = [word for key, value in (self.settings | keys).items() for word in ("-D", f"{key}={value}")]
        result = self.covey("config", "check", *words, status=status)
        return result.stdout + result.stderr

    def test_wrong_keys_are_refused(self):
        self.watch()
        schedule = {"schedule.s.cron": "@daily", "schedule.s.process": "work"}
        no_intake = {key: "" for key in self.settings if key.startswith("intake.")}
        second = {"intake.second.folder": f"{self.inbox}/.", "intake.second.process": "work"}
        for keys, words in [({"store.url": "memory"}, "intake orders needs a store"),
                            ({"store.url": "memory"} | schedule | no_intake, "schedule s needs a store"),
                            ({"intake.orders.process": ""}, "must be set"),
                            ({"intake.orders.pattern": "in/*.xml"}, "subfolders"),
                            ({"intake.orders.pattern": "*.xml *.edi"}, "alternatives"),
                            ({"intake.orders.pattern": "ORD_* INV_*"}, "alternatives"),
                            ({"intake.orders.pattern": "*.xml\t*.edi"}, "alternatives"),
                            ({"intake.orders.pattern": "*.xml:*.edi"}, "alternatives"),
                            ({"intake.orders.pattern": '*.xml,"*.edi"'}, "quotes"),
                            ({"intake.orders.ignore": '"*.tmp"'}, "quotes"),
                            ({"intake.orders.pattern": "*.[x,e]ml"}, "is not closed"),
                            ({"intake.orders.pattern": ".xml"}, "begin with a star"),
                            ({"intake.orders.pattern": r".*\.xml"}, "regular expression"),
                            ({"intake.orders.orderKey": "{label}"}, "braces"),
                            ({"intake.orders.rejects": self.inbox}, "takes files from there"),
                            ({"intake.orders.patern": "*.xml"}, "did you mean intake.orders.pattern"),
                            (second, "with the same pattern"),
                            (schedule | {"schedule.s.cron": "61 * * * *"}, "no minute"),
                            (schedule | {"schedule.s.zone": "Mars"}, "no time zone"),
                            (schedule | {"schedule.s.missed": "all", "schedule.s.overlap": "skip"}, "set orderKey")]:
            with self.subTest(words):
                self.assertIn(words, self.check(keys, 2))

    def test_unusual_patterns_that_can_be_meant_are_accepted(self):
        self.watch(pattern="*.[xX][mM][lL], order[[:blank:]]*.edi, .*, a b.txt, ?*.??", ignore=".DS_Store,~$*")
        self.assertNotIn("wrong", self.check({}, 0).replace("0 wrong", ""))

    def test_what_may_come_later_is_a_warning(self):
        self.watch(process="wrok", folder=self.folder / "absent")
        said = self.check({}, 0)
        self.assertIn("defines no process named wrok", said)
        self.assertIn("there is no folder", said)
