#!/usr/bin/env python3
"""A throw-away AMQP 1.0 broker on 127.0.0.1, for tests and benchmarks: RabbitMQ with its AMQP 1.0 plug-in.

It is Debian's, unless $COVEY_RABBITMQ names a folder in which conda-forge's rabbitmq-server is installed.

    tools/private_broker.py COMMAND..   runs the command with {broker} replaced by the broker's URL
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 180
PREFIX = os.environ.get("COVEY_RABBITMQ")
SCRIPTS = f"{PREFIX}/lib/rabbitmq/sbin" if PREFIX else "/usr/lib/rabbitmq/bin"
WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


class PrivateBroker:
    """It takes seconds to start: see `wait`. It ends with the thread that started it.

    `more` is further lines of its configuration.
    """

    def __init__(self, more: str = "") -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="covey-broker-")
        self._path = Path(self._folder.name)
        self._reservations: list[socket.socket] = []
        self._server: subprocess.Popen[bytes] | None = None
        self.port = self._reserve()
        self.password = "p" + secrets.token_hex(12)
        self.url = f"amqp://covey:{self.password}@127.0.0.1:{self.port}"
        (self._path / "plugins").write_text("[rabbitmq_amqp1_0].")
        (self._path / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\ndefault_user = covey\ndefault_pass = {self.password}\n{more}")
        self._environment = {
            "PATH": (f"{PREFIX}/bin:" if PREFIX else "") + os.environ["PATH"],
            "HOME": str(self._path), "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1", "ERL_EPMD_PORT": str(self._reserve()),
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "covey@localhost", "RABBITMQ_DIST_PORT": str(self._reserve()),
            "RABBITMQ_CONF_ENV_FILE": os.devnull, "RABBITMQ_CONFIG_FILE": str(self._path / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self._path / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self._path / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self._path / "data"), "RABBITMQ_LOG_BASE": str(self._path),
            "RABBITMQ_LOGS": "-",
            # Erlang takes the script's place, and its idle threads do not spin.
            "RUNNING_UNDER_SYSTEMD": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none +stbt u",
        }
        # Erlang would otherwise leave a port mapper behind as a daemon.
        self._mapper = subprocess.Popen([*WITH_PARENT, "epmd"], env=self._environment)
        self.start()

    def __enter__(self) -> "PrivateBroker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reserve(self) -> int:
        """Bound but never listening, the socket keeps its port from others while the broker is down."""
        reservation = socket.socket()
        reservation.bind(("127.0.0.1", 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservations.append(reservation)
        return int(reservation.getsockname()[1])

    def start(self) -> None:
        with (self._path / "log").open("wb") as output:
            self._server = subprocess.Popen([*WITH_PARENT, f"{SCRIPTS}/rabbitmq-server"], env=self._environment,
                                            cwd=self._path, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                            start_new_session=True)

    def wait(self) -> None:
        """Returns once the broker takes connections."""
        log = self._path / "log"
        deadline = time.monotonic() + PATIENCE
        while "Server startup complete" not in log.read_text(errors="replace"):
            if not self._server or self._server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the broker did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.05)

    def control(self, *words: str) -> str:
        """Runs rabbitmqctl, and returns its output."""
        done = subprocess.run([f"{SCRIPTS}/rabbitmqctl", "--silent", *words], env=self._environment, cwd=self._path,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"rabbitmqctl {' '.join(words)}: {done.stdout}{done.stderr}")
        return done.stdout

    def crash(self) -> None:
        """Ends it without warning. It keeps the persistent messages that it has accepted."""
        if self._server and self._server.poll() is None:
            os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait(PATIENCE)

    def close(self) -> None:
        self.crash()
        self._mapper.kill()
        self._mapper.wait()
        for reservation in self._reservations:
            reservation.close()
        self._folder.cleanup()


def main(command: list[str]) -> int:
    if command[:1] in ([], ["-h"], ["--help"]):
        print(__doc__)
        return 0
    with PrivateBroker() as broker:
        broker.wait()
        return subprocess.run([word.replace("{broker}", broker.url) for word in command], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
