"""`covey store`, and what a node makes of a copied or a newer store."""

import contextlib
import sqlite3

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
        with self.database("covey.db") as original, self.database("copy.db") as copy:
            original.backup(copy)
        shown = self.covey_json("store", "show")
        self.assertEqual((shown["leases"], shown["completed"]), (["node/production"], 1))

        renewed = self.covey_json("store", "new-identity", "sqlite:copy.db", "-D", "node.lease=500")
        self.assertEqual(renewed["previous"], shown["identity"])
        self.assertNotEqual(renewed["identity"], shown["identity"])

        clone = self.node("clone", {"store.url": "sqlite:copy.db"})
        self.assertEqual(clone.result(number), "in only")
        clone.wait_for_log("sends another cluster's traffic")
        self.assertEqual(list(clone.states()), ["clone"])
        self.assertEqual(list(production.states()), ["production"])

    def test_a_store_in_use_keeps_its_identity(self):
        self.node("a")
        before = self.covey_json("store", "show")["identity"]
        refusal = self.covey("store", "new-identity", "-D", "node.lease=50s", status=1)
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
