"""Nodes that run an agent over a table of orders."""

import collections
import contextlib
import fcntl
import sqlite3

from .nodes import NodeTest
from .postgres import query
from .waiting import wait_until

NEW_ORDERS = "SELECT id FROM orders WHERE runs = 0 AND id > :last_key ORDER BY id LIMIT :limit"
ALL_ORDERS = "SELECT id FROM orders WHERE id > :last_key ORDER BY id LIMIT :limit"
COUNT_RUN = "UPDATE orders SET runs = runs + 1 WHERE id = :key"

# Notes that it starts, waits while the gate is shut, fails if told to, and notes that it is done.
_JOB = """#!/bin/sh
echo "$COVEY_KEY $COVEY_NODE $COVEY_ATTEMPT" >> started
flock -s gate true
if [ -e "bad-$COVEY_KEY" ]; then echo "order $COVEY_KEY is bad" >&2; exit 3; fi
echo "$COVEY_KEY $COVEY_NODE $COVEY_ATTEMPT" >> finished
"""

JobRun = collections.namedtuple("JobRun", "key node attempt")


class AgentTest(NodeTest):
    """The agent is `work`. Its database is `self.database`: by default a SQLite file beside the store."""

    def setUp(self):
        super().setUp()
        self.database = f"sqlite:{self.folder}/orders.db"
        self._launched = []
        self.agent(triggerOnStart="false", firstKey=0, retryDelay="20ms")
        for name in ("started", "finished", "gate"):
            self.write(name, "")

    def launch(self, name, settings=None):
        """A node that is the only one hardly looks for others."""
        patience = 500 if any(node.running() for node in self._launched) else 20
        stack = (f"UDP(bind_addr=127.0.0.1;mcast_addr=239.255.6.6;mcast_port={self.settings['multicastBasePort']})"
                 f":PING:FD_SOCK:GMS(join_timeout={patience})")
        self._launched.append(super().launch(name, {"property_string": stack} | (settings or {})))
        return self._launched[-1]

    def cluster(self, *names):
        """One after the other, which is quicker than a merge."""
        nodes = [self.node(name) for name in names]
        self.wait_for_cluster(*nodes)
        return nodes

    def agent(self, **keys):
        """Sets keys of the agent. `_` stands for a dot."""
        self.settings |= {f"agent.work.{key.replace('_', '.')}": value for key, value in keys.items()}

    def sql(self, statement):
        """The rows, as text."""
        if not self.database.startswith("sqlite:"):
            return query(self.database, statement)
        with contextlib.closing(sqlite3.connect(self.database[7:], isolation_level=None, timeout=60)) as connection:
            return [[str(value) for value in row] for row in connection.execute(statement)]

    def orders(self, count, get_jobs=NEW_ORDERS):
        """Makes orders 1 to `count`. One whose `allowed` is 0 cannot be run."""
        if self.database.startswith("sqlite:"):
            self.sql("PRAGMA journal_mode=WAL")
        self.sql("CREATE TABLE orders(id integer PRIMARY KEY, runs integer DEFAULT 0, allowed integer DEFAULT 9,"
                 " CHECK (runs <= allowed))")
        self.sql(f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
                 " INSERT INTO orders(id) SELECT i FROM n")
        self.agent(database=self.database, getJobs_sql=get_jobs)

    def run_counts(self):
        """How many orders ran how often."""
        return {int(runs): int(count) for runs, count in self.sql("SELECT runs, count(*) FROM orders GROUP BY runs")}

    def commands(self, count):
        """Makes orders that a command runs, which `jobs` shows and `gate_shut` holds up."""
        self.orders(count, ALL_ORDERS)
        self.agent(executeJob_command=self.write("job", _JOB, 0o700))

    def jobs(self, which="finished"):
        lines = (line.split() for line in (self.folder / which).read_text().split("\n")[:-1])
        return [JobRun(int(key), node, int(attempt)) for key, node, attempt in lines]

    @contextlib.contextmanager
    def gate_shut(self):
        with open(self.folder / "gate") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            yield

    def wait_until_busy(self, *nodes):
        names = {node.name for node in nodes}
        wait_until(lambda: names <= {job.node for job in self.jobs("started")}, f"a job on each of {names}")

    def command(self, node, verb, *words, **options):
        return self.covey("agent", verb, "--node", node.url, "work", *words, **options)

    def trigger(self, node):
        """Returns the ticket."""
        return node.api("agents/work/trigger", b"")["ticket"]

    def wait_for_status(self, node, condition, what):
        def check():
            status = node.api("agents/work")
            return condition(status) and status
        return node.wait_until(check, what)

    def wait_for_pass(self, node, ticket):
        return self.wait_for_status(node, lambda status: status["served"] >= ticket, f"the end of pass {ticket}")

    def run_pass(self, node):
        return self.wait_for_pass(node, self.trigger(node))

    def holder_first(self, nodes):
        """The nodes, once they agree on who has the lock, with that one first."""
        def holder():
            holders = {node.api("agents/work")["holder"] for node in nodes}
            return len(holders) == 1 and holders.pop()
        name = wait_until(holder, "a lock holder")
        return sorted(nodes, key=lambda node: node.name != name)
