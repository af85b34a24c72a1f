#!/usr/bin/env python3
"""A throw-away PostgreSQL server on 127.0.0.1, for tests, soak runs and benchmarks.

    tools/private_postgres.py COMMAND..   runs the command with {url} replaced, against a server that syncs
    tools/private_postgres.py             answers each line of input (database, stop, crash, start) with one line
"""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 120


def program(name: str) -> str:
    folder = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True, check=True).stdout.strip()
    return str(Path(folder, name))


def query(url: str, statements: str) -> list[list[str]]:
    """Runs SQL, and returns the rows that it gives as text."""
    done = subprocess.run([program("psql"), "-XqAt", "-F\x1f", "-vON_ERROR_STOP=1", url], input=statements,
                          capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return [line.split("\x1f") for line in done.stdout.splitlines()]


class PrivatePostgres:
    """The server ends with the thread that started it. Without `sync` it outlasts its own crash, but not the host's."""

    def __init__(self, sync: bool = False) -> None:
        self._sync = sync
        self._numbers = itertools.count(1)
        self._password = secrets.token_hex(12)
        self._server: subprocess.Popen[bytes] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="covey-postgres-")
        self._path = Path(self._folder.name)
        # Bound but never listening, this keeps the port from others while the server is down.
        self._reservation = socket.socket()
        self._reservation.bind(("127.0.0.1", 0))
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.port: int = self._reservation.getsockname()[1]
        self._prefix = ["setpriv", "--pdeathsig", "QUIT"]
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._path, "postgres")
            self._prefix += ["--reuid=postgres", "--regid=postgres", "--clear-groups"]
        subprocess.run([*self._prefix, program("initdb"), "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=md5",
                        "--username=covey", f"--pwfile={self._password_file()}", "data"],
                       cwd=self._path, stdout=subprocess.DEVNULL, check=True)
        self.start()

    def __enter__(self) -> "PrivatePostgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _password_file(self) -> Path:
        path = self._path / "password"
        path.write_text(self._password)
        path.chmod(0o644)  # The folder is private.
        return path

    def _url(self, database: str) -> str:
        return f"postgresql://covey:{self._password}@127.0.0.1:{self.port}/{database}"

    def database(self) -> str:
        """Makes an empty database and returns its URL."""
        name = f"covey{next(self._numbers)}"
        query(self._url("postgres"), f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self) -> None:
        """Returns once the server takes connections."""
        log = self._path / "log"
        with log.open("ab") as output:
            self._server = subprocess.Popen(
                [*self._prefix, program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "",
                 "-c", f"fsync={self._sync}"],
                cwd=self._path, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
        ready = [program("pg_isready"), "-q", "-d", self._url("postgres")]
        deadline = time.monotonic() + PATIENCE
        while subprocess.run(ready, check=False).returncode != 0:
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)

    def _end(self, how: signal.Signals) -> None:
        if self._server:
            self._server.send_signal(how)
            self._server.wait(PATIENCE)

    def stop(self) -> None:
        """Ends every session and shuts down cleanly."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Ends at once, so that the next start replays the log."""
        self._end(signal.SIGQUIT)

    def close(self) -> None:
        self.crash()
        self._reservation.close()
        self._folder.cleanup()


def main(command: list[str]) -> int:
    if command[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with PrivatePostgres(sync=bool(command)) as server:
        if command:
            url = server.database()
            return subprocess.run([word.replace("{url}", url) for word in command], check=False).returncode
        requests = {"database": server.database, "stop": server.stop, "crash": server.crash, "start": server.start}
        for line in sys.stdin:
            print(requests[line.strip()]() or "done", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
