"""`covey node` processes on 127.0.0.1, seen through their HTTP API."""

import collections
import contextlib
import fcntl
import json
import sqlite3
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from .case import SystemTest
from .ports import free_port
from .processes import COVEY, Process
from .waiting import PATIENCE, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Notes that it runs, waits while its gate is shut, and adds its name to the document.
_STEP = """#!/bin/sh
echo "$1 $COVEY_INSTANCE $COVEY_NODE $COVEY_ATTEMPT $$" >> runs
flock -s "gate-$1" true
cat
printf " %s" "$1"
"""

Run = collections.namedtuple("Run", "step instance node attempt pid")


class Node(Process):
    url = None

    def request(self, path, body=None, **query):
        """The body of the reply. With a `body`, it is a POST."""
        with _DIRECT.open(f"{self.url}{path}?{urllib.parse.urlencode(query)}", body, PATIENCE) as reply:
            return reply.read()

    def api(self, path, body=None, **query):
        return json.loads(self.request(f"/api/v1/{path}", body, **query))

    def ready(self):
        try:
            self.request("/readyz")
        except urllib.error.HTTPError as refusal:
            refusal.close()
            return False
        except OSError:
            return False
        return True

    def states(self):
        """The state of each node that this one sees, by name."""
        return {node["name"]: node["state"] for node in self.api("status")["nodes"]}

    def submit(self, process, document="in", **query):
        """Returns the instance's id."""
        return self.api("instances", document.encode(), process=process, **query)["id"]

    def submit_many(self, process, count):
        body = json.dumps({"documents": [{"text": "in"}] * count}).encode()
        return [receipt["id"] for receipt in self.api("batches", body, process=process)["instances"]]

    def instances(self, **query):
        return self.api("instances", limit=10000, **query)["instances"]

    def instance(self, number):
        return self.api(f"instances/{number}")

    def outcomes(self, number):
        """An instance's history, as lines of node, step and outcome."""
        return [" ".join(filter(None, (event["node"], event["step"], event["outcome"])))
                for event in self.instance(number)["history"]]

    def result(self, number):
        return self.request(f"/api/v1/instances/{number}/result").decode()

    def wait_for_state(self, state, *numbers):
        self.wait_until(lambda: set(numbers) <= {row["id"] for row in self.instances(state=state)},
                        f"instances {numbers[:8]} to be {state}")


class NodeTest(SystemTest):
    """Its nodes share `settings`, and with them a SQLite store in `folder`."""

    program = COVEY

    def setUp(self):
        super().setUp()
        self.settings = {"multicastBasePort": free_port()}
        self._step = self.write("step", _STEP, 0o700)
        self._runs = self.write("runs", "")
        self._ports = collections.defaultdict(lambda: free_port(2))

    def define(self, process, *steps, **keys):
        """Defines a process whose steps `runs` shows and `holding` holds up."""
        self.settings |= {f"step.{step}.command": f"{self._step} {step}" for step in steps}
        self.settings |= {f"process.{process}.{key}": value for key, value in keys.items()}
        self.settings[f"process.{process}.steps"] = ",".join(steps)

    def define_agent(self, name, jobs):
        """Defines an agent whose every pass has this many jobs, which do nothing."""
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {jobs})"
        keys = {"getJobs.sql": f"{numbers} SELECT i FROM n WHERE i > :last_key LIMIT :limit", "firstKey": 0,
                "executeJob.command": "true"}
        self.settings |= {f"agent.{name}.{key}": value for key, value in keys.items()}

    def runs(self, step=None, instance=None):
        """Every start of a step so far."""
        lines = (line.split() for line in self._runs.read_text().split("\n")[:-1])
        runs = (Run(name, int(number), node, int(attempt), int(pid)) for name, number, node, attempt, pid in lines)
        return [run for run in runs if step in (None, run.step) and instance in (None, run.instance)]

    def wait_for_runs(self, step, count):
        wait_until(lambda: len(self.runs(step)) >= count, f"{count} starts of step {step}")
        return self.runs(step)

    @contextlib.contextmanager
    def holding(self, step):
        """Runs of this step do not end while the context lasts."""
        with open(self.folder / f"gate-{step}", "w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            yield

    def launch(self, name, settings=None, config=None):
        """Starts a node without waiting for it. A name keeps its ports, unless `settings` has others."""
        keys = {"node.name": name, "node.basePort": self._ports[name]} | self.settings | (settings or {})
        words = [word for key, value in keys.items() for word in ("-D", f"{key}={value}")]
        node = self.start("node", *words, *(["--config", config] if config else []), name=name,
                          program=self.program, kind=Node)
        node.url = f"http://127.0.0.1:{keys['node.basePort']}"
        return node

    def node(self, name, settings=None):
        node = self.launch(name, settings)
        node.wait_until(node.ready, "readiness")
        return node

    def lone_node(self, name, settings=None):
        """A node that looks for no other, and so is ready at once."""
        return self.node(name, {"property_string": "SHARED_LOOPBACK:PING:GMS(join_timeout=20ms)"} | (settings or {}))

    def cluster(self, *names):
        nodes = [self.launch(name) for name in names]
        self.wait_for_cluster(*nodes)
        return nodes

    def wait_for_cluster(self, *nodes):
        """Waits until each is ready and sees them all as active."""
        active = {node.name: "active" for node in nodes}
        for node in nodes:
            node.wait_until(lambda: node.ready() and node.states() == active, f"a cluster of {list(active)}")

    def freeze(self, node):
        """Between its writes: frozen within one, it would keep SQLite's lock from the others."""
        with contextlib.closing(sqlite3.connect(self.folder / "covey.db", timeout=60, isolation_level=None)) as store:
            store.execute("BEGIN IMMEDIATE")
            node.freeze()
            states = lambda: (task.read_text() for task in Path(f"/proc/{node.pid}/task").glob("*/stat"))  # noqa: E731
            wait_until(lambda: all(") T " in state for state in states()), "every thread to stop")
