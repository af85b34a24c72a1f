"""Runs a group of driver processes: small programs that do Covey's benchmarks with another product.

A driver prints "joined VERSION" once the next one may start, and "ready" once the group is whole. It then answers
each line of standard input with one line:

    flood SECONDS SENDERS  ->  sent, delivered, out of order, seconds taken
    ping SECONDS           ->  median and 99th percentile of round trips, in microseconds
"""

import select
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from processes import Failure, Processes, output_of

PATIENCE = 30


@dataclass(frozen=True)
class Work:
    """A flood among three members or, with no sender, round trips between two."""
    transport: str
    size: int
    senders: int

    @property
    def members(self) -> int:
        return 3 if self.senders else 2


class Group(Processes):
    def __init__(self, commands: Iterable[Sequence[object]], may_reorder: bool = False) -> None:
        super().__init__()
        self.reordered = False
        self._may_reorder = may_reorder
        try:
            for command in commands:
                member = self.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
                self.version = self._read(member).removeprefix("joined").strip()
            for member in self.started:
                self._read(member)
        except BaseException:
            self.close()
            raise

    def flood(self, seconds: float, senders: int) -> float:
        """Messages a second at the slowest member."""
        sent, delivered, wrong, taken = zip(*self._ask(self.started, "flood", seconds, senders))
        # Where messages are reordered, a round's last one may overtake others, which the next round then counts.
        self.reordered |= self._may_reorder and any(wrong)
        total = sum(sent)
        if min(delivered) < total * 0.99 if self.reordered else any(wrong) or set(delivered) != {total}:
            raise Failure(f"of {total:.0f} messages a member got {min(delivered):.0f}, and {max(wrong):.0f} came "
                          "out of order or changed")
        return total / max(taken)

    def ping(self, seconds: float) -> list[float]:
        """The median and the 99th percentile of round trips, in microseconds."""
        return self._ask(self.started[:1], "ping", seconds)[0]

    def _ask(self, members: list[subprocess.Popen[bytes]], verb: str, seconds: float,
             senders: int = 0) -> list[list[float]]:
        try:
            for member in members:
                assert member.stdin
                member.stdin.write(f"{verb} {seconds} {senders}\n".encode())
            return [[float(word) for word in self._read(member, seconds).split()] for member in members]
        except (BrokenPipeError, ValueError) as error:
            raise Failure(f"a member gave no figures: {error}") from error

    @staticmethod
    def _read(member: subprocess.Popen[bytes], seconds: float = 0) -> str:
        assert member.stdout
        if select.select([member.stdout], [], [], seconds + PATIENCE)[0] and (line := member.stdout.readline()):
            return line.decode(errors="replace")
        raise Failure("a member ended or stopped answering")


class Product(Protocol):
    """Another product, with its driver compiled."""
    datagram_bytes: int | None
    # A group on a JVM is kept between runs, so that it stays compiled. Others end, so that they use no CPU meanwhile.
    has_jit: bool

    def variants(self, work: Work) -> list[str]:
        """The configurations to try, of which the fastest is compared. There are none if it cannot do the work."""

    def group(self, work: Work, variant: str) -> AbstractContextManager[Group]:
        """Starts the members, and waits until they are ready."""


def compile_driver(source: str, folder: Path, flags: list[str], purpose: str) -> Path:
    """Compiles a C++ driver into the folder. `purpose` begins the message if that fails."""
    program = folder / Path(source).stem
    output_of(["c++", "-std=c++20", "-O2", "-pthread", Path(__file__).with_name(source), "-o", program, *flags],
              purpose)
    return program
