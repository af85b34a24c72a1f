"""The nodes and the store of a soak run."""

import collections
import contextlib
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any, Callable

from audit import Event, Instance

sys.path.append(str(Path(__file__).resolve().parents[1]))

from failover_pair import FailoverPair  # noqa: E402
from private_postgres import PrivatePostgres, query  # noqa: E402

LEVELS = ("resume", "restart", "manual", "terminate")
STATES = ("waiting", "running", "halted", "interrupted", "completed", "terminated")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_in_folder(soak: Callable[[Path], bool]) -> int:
    """Gives the soak a new folder, which is kept unless it passes. Returns the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="covey-soak-"))
    try:
        passed = soak(folder)
    except (RuntimeError, OSError, KeyboardInterrupt) as error:
        print(f"soak: {str(error) or 'interrupted'}", file=sys.stderr)
        passed = False
    if passed:
        shutil.rmtree(folder)
    else:
        print(f"soak: the logs are in {folder}", file=sys.stderr)
    return 0 if passed else 1


class Node:
    def __init__(self, name: str, port: int, covey: Path, folder: Path) -> None:
        self.name = name
        self._port, self._folder = port, folder
        self._command = ["setpriv", "--pdeathsig", "KILL", str(covey), "node", "--config", "node.properties",
                         "-D", f"node.name={name}", "-D", f"node.basePort={port}"]
        self.start()

    def start(self) -> None:
        with (self._folder / f"{self.name}.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def call(self, path: str, body: object = None) -> Any:
        """Raises OSError or HTTPException unless the node answers with success."""
        data = None if body is None else json.dumps(body).encode()
        with DIRECT.open(f"http://127.0.0.1:{self._port}{path}", data, timeout=2) as reply:
            return json.load(reply) if path.startswith("/api/") else None

    def ready(self) -> bool:
        try:
            self.call("/readyz")
        except OSError:
            return False
        return True


class Cluster(contextlib.ExitStack):
    def __init__(self, covey: Path, folder: Path, store: str, size: int, port: int, lease: float,
                 settings: dict[str, object]) -> None:
        super().__init__()
        self.folder = folder
        self.postgres = self.enter_context(PrivatePostgres(sync=True)) if store == "postgres" else None
        self.pair = self.enter_context(FailoverPair()) if store == "failover" else None
        self._url = self.postgres.database() if self.postgres else self.pair.url if self.pair else "sqlite:covey.db"
        self._sqlite = store == "sqlite"
        settings = {"store.url": self._url, "multicastBasePort": port, "node.lease": round(lease * 1000),
                    "MaxThreads": 32} | settings
        (folder / "node.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        self.nodes = [Node(f"node{number + 1}", port + 2 * number, covey, folder) for number in range(size)]
        for node in self.nodes:
            self.callback(node.kill)

    def check_alive(self) -> None:
        for node in self.nodes:
            if node.process.poll() is not None:
                raise RuntimeError(f"{node.name} exited with {node.process.returncode}")

    def wait_until_ready(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while not all(node.ready() for node in self.nodes):
            self.check_alive()
            if time.monotonic() > deadline:
                raise RuntimeError("the nodes did not become ready")
            time.sleep(0.1)

    def _select(self, statement: str) -> list[Any]:
        if not self._sqlite:
            return query(self._url, statement)
        with contextlib.closing(sqlite3.connect(self.folder / "covey.db", timeout=60)) as database:
            return database.execute(statement).fetchall()

    def instances(self) -> list[Instance]:
        """Straight from the tables, so that the audit rests on no node's word."""
        text = "CAST(data AS TEXT)" if self._sqlite else "rtrim(convert_from(data, 'UTF8'), chr(10))"
        rows = self._select(f"SELECT i.id, process, key, state, submitted, {text}"
                            " FROM covey_instances i LEFT JOIN covey_documents d ON d.id = i.document")
        found = {int(number): Instance(int(number), process, key, STATES[max(int(state), 0)], int(submitted) / 1000,
                                       document)
                 for number, process, key, state, submitted, document in rows}
        history = "SELECT instance, happened, node, step, outcome FROM covey_history ORDER BY instance, epoch, number"
        for number, happened, node, step, outcome in self._select(history):
            found[int(number)].history.append(Event(int(happened) / 1000, node, step, outcome))
        return list(found.values())

    def ledger(self) -> dict[int, list[Event]]:
        """The starts of each instance's steps."""
        starts = collections.defaultdict(list)
        for line in (self.folder / "ledger").read_text().splitlines():
            number, step, node, milliseconds = line.split()
            starts[int(number)].append(Event(int(milliseconds) / 1000, node, step, "started"))
        return starts
