"""`covey store`, and what a node makes of a copied or a newer store."""

import contextlib
import shutil
import sqlite3
import subprocess

from support import wait_until
from support.nodes import NodeTest
from support.side_by_side import SideBySide


def load_tests(loader, *_):
    return SideBySide(loader.loadTestsFromTestCase(StoreCommands))


class StoreCommands(NodeTest):
    def database(self, name):
        return contextlib.closing(sqlite3.connect(self.folder / name, timeout=60, isolation_level=None))

    def test_a_copy_with_a_new_identity_keeps_its_work_and_stays_out_of_the_cluster(self):
        self.define("work", "only")
        production = self.node("production")
        number = production.submit("work")
        production.wait_for_state("completed", number)
        self.covey("store", "backup", "sqlite:covey.db", "copy.db")
        shown = self.covey_json("store", "show")
        self.assertEqual((shown["leases"], shown["completed"]), (["node/production"], 1))

        renewed = self.covey_json("store", "new-identity", "sqlite:copy.db")
        self.assertEqual(renewed["previous"], shown["identity"])
        self.assertNotEqual(renewed["identity"], shown["identity"])

        clone = self.node("clone", {"store.url": "sqlite:copy.db"})
        self.assertEqual(clone.result(number), "in only")
        clone.wait_for_log("sends another cluster's traffic")
        self.assertEqual(list(clone.states()), ["clone"])
        self.assertEqual(list(production.states()), ["production"])

    def test_a_plain_copy_shares_no_work_and_both_sides_say_so(self):
        self.settings["MaxThreads"] = 1
        self.define("work", "only")
        production = self.node("production")
        self.covey("store", "backup", "sqlite:covey.db", "copy.db")
        clone = self.node("clone", {"store.url": "sqlite:copy.db"})
        with self.holding("only"):
            numbers = production.submit_many("work", 6)
            for node in (production, clone):
                node.wait_for_log("renews no lease in this store")
                self.assertEqual(list(node.states()), [node.name])
                self.assertIn("runs on a copy", " ".join(node.api("status")["warnings"]))
        production.wait_for_state("completed", *numbers)
        self.assertEqual([run.node for run in self.runs()], ["production"] * 6)

    def check_restore_stops_the_nodes(self, restore):
        self.define("work", "only")
        nodes = self.cluster("a", "b")
        self.covey("store", "backup", "sqlite:covey.db", "backup.db")
        with self.database("backup.db") as backup:
            [(renewals,)] = backup.execute("SELECT sum(renewals) FROM covey_leases")
        forgotten = nodes[0].submit("work")
        with self.database("covey.db") as store:
            wait_until(lambda: next(store.execute("SELECT sum(renewals) FROM covey_leases"))[0] > renewals + 6, "time")
        restore()
        for node in nodes:
            self.assertEqual(node.wait(), 1)
            self.assertIn("restored from a backup", node.log())
        afterwards = self.node("c")
        self.assertEqual(afterwards.instances(), [])
        self.assertGreater(afterwards.submit("work"), forgotten)

    def test_nodes_stop_at_a_restore(self):
        self.check_restore_stops_the_nodes(lambda: self.covey("store", "restore", "backup.db", "sqlite:covey.db"))

    def test_nodes_stop_at_a_restore_by_sqlite_itself(self):
        def restore():
            with self.database("backup.db") as backup, self.database("covey.db") as store:
                backup.backup(store)
        self.check_restore_stops_the_nodes(restore)

    def test_nodes_stop_when_the_file_is_replaced(self):
        def restore():
            shutil.copy(self.folder / "backup.db", self.folder / "new.db").rename(self.folder / "covey.db")
        self.check_restore_stops_the_nodes(restore)

    def test_a_node_stops_when_a_smaller_file_is_copied_over_its_store_but_not_for_a_vacuum(self):
        self.define("work", "only")
        node = self.lone_node("a")
        self.covey("store", "backup", "sqlite:covey.db", "backup.db")
        with self.database("covey.db") as store:
            for statement in ("CREATE TABLE filler AS SELECT zeroblob(9000000)", "DROP TABLE filler", "VACUUM"):
                store.execute(statement)
                store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                node.wait_for_state("completed", node.submit("work", "x" * 200_000))
            store.execute("PRAGMA wal_checkpoint(FULL)")
        node.wait_for_state("completed", node.submit("work"))
        subprocess.run(["cp", "backup.db", "covey.db"], cwd=self.folder, check=True)
        self.assertEqual(node.wait(), 1)

    def test_a_node_stops_when_a_copy_leaves_its_store_unreadable(self):
        self.define("work", "only")
        node = self.lone_node("a")
        with self.database("covey.db") as store:
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        node.wait_for_state("completed", node.submit("work"))
        (self.folder / "covey.db").write_bytes(b"not a database" * 100)
        self.assertEqual(node.wait(), 1)

    def test_a_damaged_store_is_restored_and_kept(self):
        self.assertEqual(self.lone_node("a").stop(), 0)
        self.covey("store", "backup", "sqlite:covey.db", "backup.db")
        identity = self.covey_json("store", "show")["identity"]
        for damage in (b"", b"not a database" * 1000):
            self.write("covey.db", damage)
            self.covey("store", "restore", "backup.db", "sqlite:covey.db")
            self.assertEqual(self.covey_json("store", "show")["identity"], identity)
        self.assertEqual([path.read_bytes() for path in self.folder.glob("covey.db.damaged-????????")], [damage])

    def test_a_store_behind_a_link_is_private_from_the_start(self):
        (self.folder / "covey.db").symlink_to("real.db")
        self.lone_node("a")
        self.assertEqual({path.stat().st_mode & 0o777 for path in self.folder.glob("real.db*")}, {0o600})

    def test_a_key_that_serves_as_a_variable_is_no_near_miss(self):
        self.lone_node("a")
        self.covey("store", "show", "-D", "stock.url=x", "-D", "step.s.env.URL=${stock.url}")

    def test_retention_is_shortened_only_by_the_command(self):
        self.lone_node("a")
        hasty = self.lone_node("b", {"store.keepFinished": "5s"})
        hasty.wait_for_log("covey store retention --keep-finished 5s")
        self.assertEqual(self.covey_json("store", "retention")["keep_finished"], "7d")
        self.covey("store", "retention", "--keep-finished", "5", status=2)
        self.covey("store", "retention", "--keep-finished", "5s")
        shown = self.covey_json("store", "show")
        self.assertEqual((shown["keep_finished"], shown["keep_keys"]), ("5s", "400d"))
        self.assertEqual(shown["feature_levels"], {"a": 2, "b": 2})

    def test_a_store_in_use_keeps_its_identity(self):
        self.node("a")
        before = self.covey_json("store", "show")["identity"]
        refusal = self.covey("store", "new-identity", status=1)
        self.assertIn("is in use by node/a", refusal.stderr)
        self.assertEqual(self.covey_json("store", "show")["identity"], before)

    def test_a_mistyped_store_is_not_created(self):
        self.assertIn("covy.db", self.covey("store", "new-identity", "sqlite:covy.db", status=2).stderr)
        self.assertEqual(list(self.folder.glob("covy*")), [])

    def test_another_programs_database_is_left_as_it_is(self):
        with self.database("orders.db") as database:
            database.execute("CREATE TABLE orders(id)")
        before = (self.folder / "orders.db").read_bytes()
        self.assertIn("holds no Covey store", self.covey("store", "show", "sqlite:orders.db", status=2).stderr)
        self.assertEqual([path.read_bytes() for path in self.folder.glob("orders*")], [before])

    def test_a_node_refuses_a_store_from_a_newer_release(self):
        self.assertEqual(self.node("a").stop(), 0)
        with self.database("covey.db") as database:
            database.execute("UPDATE covey_schema SET version = version + 1")
        node = self.launch("a")
        self.assertEqual(node.wait(), 2)
        self.assertIn("written by a newer Covey", node.log())
