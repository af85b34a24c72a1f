#!/usr/bin/env python3
"""A throw-away PostgreSQL server on 127.0.0.1, for tests, soak runs and benchmarks.

    tools/private_postgres.py COMMAND..   runs the command with {url} and {odbc} replaced, on a server that syncs
    tools/private_postgres.py             answers each line of input (database, stop, crash, start) with one line
"""

import contextlib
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
import urllib.parse
from collections.abc import Callable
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


def odbc_url(url: str, driver: str = "PostgreSQL Unicode") -> str:
    """The same database, as an agent reaches it through ODBC."""
    parts = urllib.parse.urlsplit(url)
    return (f"odbc:Driver={{{driver}}};Server={parts.hostname};Port={parts.port};Database={parts.path[1:]};"
            f"UID={parts.username};PWD={parts.password}")


def reserve_port() -> socket.socket:
    """Bound but never listening, this socket keeps its port from others while the server is down."""
    reservation = socket.socket()
    reservation.bind(("127.0.0.1", 0))
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return reservation


def server_prefix(folder: Path, end_with: str = "QUIT") -> list[str]:
    """The start of a command for a server that refuses to run as root, and that must end with this thread."""
    prefix = ["setpriv", "--pdeathsig", end_with]
    if os.geteuid() != 0:
        return prefix
    shutil.chown(folder, "postgres")
    return [*prefix, "--reuid=postgres", "--regid=postgres", "--clear-groups"]


class PrivatePostgres:
    """The server ends with the thread that started it. Without `sync` it outlasts its own crash, but not the host's."""

    def __init__(self, sync: bool = False, settings: dict[str, str] | None = None,
                 standby_of: "PrivatePostgres | None" = None) -> None:
        self._settings = {"fsync": str(sync)} | (settings or {})
        self._numbers = itertools.count(1)
        self.password: str = standby_of.password if standby_of else secrets.token_hex(12)
        self._server: subprocess.Popen[bytes] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="covey-postgres-")
        self._path = Path(self._folder.name)
        self._reservation = reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        self._prefix = server_prefix(self._path)
        if standby_of:
            create = [program("pg_basebackup"), "--no-sync", "--checkpoint=fast", "--write-recovery-conf",
                      f"--dbname={standby_of.url('postgres')}", "--pgdata=data"]
        else:
            create = [program("initdb"), "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=md5",
                      "--username=covey", f"--pwfile={self._password_file()}", "data"]
        subprocess.run([*self._prefix, *create], cwd=self._path, stdout=subprocess.DEVNULL, check=True)
        self.start()

    def __enter__(self) -> "PrivatePostgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _password_file(self) -> Path:
        path = self._path / "password"
        path.write_text(self.password)
        path.chmod(0o644)  # The folder is private.
        return path

    def url(self, database: str) -> str:
        return f"postgresql://covey:{self.password}@127.0.0.1:{self.port}/{database}"

    def database(self, options: str = "") -> str:
        """Makes an empty database and returns its URL."""
        name = f"covey{next(self._numbers)}"
        query(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self) -> None:
        """Returns once the server takes connections."""
        log = self._path / "log"
        with log.open("ab") as output:
            self._server = subprocess.Popen(
                [*self._prefix, program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "",
                 *(f"--{name}={value}" for name, value in self._settings.items())],
                cwd=self._path, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
        ready = [program("pg_isready"), "-q", "-d", self.url("postgres")]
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

    def promote(self) -> None:
        """Makes a standby the primary."""
        query(self.url("postgres"), "SELECT pg_promote()")

    def signal_all(self, how: signal.Signals) -> None:
        """Signals the server and each of its processes, as to freeze and thaw it."""
        assert self._server
        self._server.send_signal(how)
        for child in Path(f"/proc/{self._server.pid}/task/{self._server.pid}/children").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), how)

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
            words = [word.replace("{url}", url).replace("{odbc}", odbc_url(url)) for word in command]
            return subprocess.run(words, check=False).returncode
        requests: dict[str, Callable[[], str | None]] = {
            "database": server.database, "stop": server.stop, "crash": server.crash, "start": server.start}
        for line in sys.stdin:
            print(requests[line.strip()]() or "done", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
