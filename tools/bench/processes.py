"""Starts processes on loopback, and makes sure that none outlives the script."""

import argparse
import contextlib
import ctypes
import fcntl
import itertools
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

BUILT_COVEY = str(Path(__file__).resolve().parents[2] / "build/bin/covey")
MULTICAST_ADDRESS = "239.255.76.69"

_Self = TypeVar("_Self")
_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_PDEATHSIG, _CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 1, 0x40000000, 0x8914, 1


class Failure(Exception):
    """A program cannot be used, or did not finish its work correctly."""


def _die_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Processes(contextlib.AbstractContextManager):
    """Kills its processes when it is closed. If the script itself is killed, the kernel does that."""

    def __init__(self) -> None:
        self.started: list[subprocess.Popen[bytes]] = []

    def start(self, command: Sequence[object], **options: Any) -> subprocess.Popen[bytes]:
        self.started.append(subprocess.Popen(list(map(str, command)), preexec_fn=_die_with_parent, **options))
        return self.started[-1]

    def close(self) -> None:
        for process in self.started:
            process.kill()
        while self.started:
            # Leaving this block closes the pipes and waits for the process.
            with self.started.pop():
                pass

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def output_of(command: Sequence[object], purpose: str) -> str:
    """Runs a command to its end. `purpose` begins the message if it fails."""
    with Processes() as processes:
        try:
            process = processes.start(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                      stderr=subprocess.PIPE)
        except OSError as error:
            raise Failure(f"{purpose}: cannot run {command[0]}: {error.strerror}") from error
        output, errors = process.communicate()
    if process.returncode != 0:
        lines = errors.decode(errors="replace").splitlines()[:8]
        raise Failure("\n  ".join([f"{purpose}: {command[0]} exited with {process.returncode}", *lines]))
    return output.decode(errors="replace")


def checked_covey(path: str, option: str) -> str:
    if "multicast" not in output_of([path, "bench", "--help"], option):
        raise Failure(f"{option}: {path} is not the covey tool")
    return path


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """The CPU time of all its threads. /proc gives whole ticks, which are too coarse for an idle process."""
    clock = ctypes.c_int()
    if error := _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def enter_own_network() -> bool:
    """Moves the script to a new network namespace that has only loopback. Returns False if it is not allowed to."""
    if _LIBC.unshare(_CLONE_NEWNET) != 0:
        return False
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    return True


def free_ports(count: int) -> list[int]:
    """Ports that are free for TCP and UDP. They lie above those that Linux hands out, so that they stay free."""
    candidates = range(61000, 65536)
    ports = list(itertools.islice(filter(_is_free, random.sample(candidates, len(candidates))), count))
    if len(ports) < count:
        raise Failure(f"fewer than {count} ports from {candidates.start} up are free")
    return ports


def _is_free(port: int) -> bool:
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(type=kind) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def between(low: float, high: float, kind: Callable[[str], float] = float) -> Callable[[str], float]:
    """An argparse type for a number in a range."""
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return kind(text)
    return number


@contextlib.contextmanager
def script(name: str) -> Iterator[Path]:
    """Gives a scratch folder, and turns failures and signals into an exit that cleans up and says why."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        with tempfile.TemporaryDirectory(prefix="covey-bench-") as folder:
            yield Path(folder)
    except (Failure, OSError) as failure:
        sys.exit(f"{name}: {failure}")
