"""A throw-away PgBouncer on 127.0.0.1, in front of a `PrivatePostgres`."""

import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from private_postgres import PATIENCE, PrivatePostgres, reserve_port, server_prefix


class PrivatePgBouncer:
    """`mode` is `session` or `transaction`. Each database has a pool of `size` server connections."""

    def __init__(self, server: PrivatePostgres, mode: str, size: int = 20) -> None:
        self._mode, self._size = mode, size
        self._folder = tempfile.TemporaryDirectory(prefix="covey-pgbouncer-")
        self._path = Path(self._folder.name)
        self._reservation = reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        (self._path / "users").write_text(f'"covey" "{server.password}"\n')
        self._configure(server)
        with (self._path / "log").open("wb") as log:
            self._process = subprocess.Popen([*server_prefix(self._path, "KILL"), "/usr/sbin/pgbouncer", "settings"],
                                             cwd=self._path, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while not self._listening():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PgBouncer did not start:\n{(self._path / 'log').read_text()[-2000:]}")
            time.sleep(0.02)

    def __enter__(self) -> "PrivatePgBouncer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _configure(self, server: PrivatePostgres) -> None:
        (self._path / "settings").write_text(f"""
[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = {self._mode}
default_pool_size = {self._size}
server_login_retry = 1
""")

    def url(self, direct_url: str) -> str:
        """The URL of the same database through PgBouncer."""
        credentials, _, place = direct_url.partition("@")
        return f"{credentials}@127.0.0.1:{self.port}/{place.partition('/')[2]}"

    def switch_to(self, server: PrivatePostgres) -> None:
        self._configure(server)
        self._process.send_signal(signal.SIGHUP)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._reservation.close()
        self._folder.cleanup()
