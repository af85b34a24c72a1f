"""What a node makes of a PostgreSQL store that is restored under it."""

import subprocess

from support import wait_until
from support.nodes import NodeTest
from support.postgres import query, shared_postgres

from private_postgres import program  # support.postgres has put tools/ on the path.


class RestoreOnPostgres(NodeTest):
    def test_a_node_waits_for_the_end_of_a_restore_and_then_stops(self):
        url = self.settings["store.url"] = shared_postgres().database()
        self.define("work", "only")
        node = self.lone_node("a")
        dump = self.folder / "dump"
        subprocess.run([program("pg_dump"), "-Fc", "-f", dump, url], check=True)

        def restore(section):
            subprocess.run([program("pg_restore"), "--section", section, "-d", url, dump], check=True)

        def renewals():
            return int(query(url, "SELECT renewals FROM covey_leases")[0][0])
        at_dump = renewals()
        forgotten = node.submit("work")
        node.wait_for_state("completed", forgotten)
        wait_until(lambda: renewals() > at_dump, "a renewal")
        query(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        restore("pre-data")
        node.wait_until(lambda: "waiting for the restore" in str(node.api("status")), "the wait")
        restore("data")
        restore("post-data")
        self.assertEqual(node.wait(), 1)
        self.assertGreater(self.lone_node("b").submit("work"), forgotten)
