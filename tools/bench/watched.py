"""Members of Covey and of serf, and what each believes the membership to be, as read from its output."""

import json
import os
import re
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from processes import Failure, Processes


class Member(ABC):
    """Its output goes to a file, so that it never waits for the watcher, and the watcher reads only when it must."""

    def __init__(self, processes: Processes, name: str, command: Sequence[object], folder: Path) -> None:
        self.name = name
        # When the output that last changed its view was written, as a time of day.
        self.changed_at = 0.0
        self._view: frozenset[str] = frozenset()
        self._output, self._errors = folder / f"{name}.out", folder / f"{name}.err"
        self._offset = 0
        with self._output.open("wb") as output, self._errors.open("wb") as errors:
            # A shell stops itself and becomes the command later, so that running members cannot slow the forking.
            self.process = processes.start(["sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command],
                                           stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def begin(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def view(self) -> frozenset[str]:
        with self._output.open("rb") as output:
            output.seek(self._offset)
            text = output.read()
            written_at = os.fstat(output.fileno()).st_mtime
        lines = text[:text.rfind(b"\n") + 1]
        self._offset += len(lines)
        if lines and (view := self._view_after(lines)) is not None:
            self._view, self.changed_at = view, written_at
        return self._view

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise Failure(f"{self.name} exited with {self.process.returncode}: "
                          + self._errors.read_text(errors="replace")[-500:].strip())

    @abstractmethod
    def _view_after(self, lines: bytes) -> frozenset[str] | None:
        """The view after more whole lines of output, or None if they say nothing about it."""


class CoveyMember(Member):
    def _view_after(self, lines: bytes) -> frozenset[str] | None:
        start = lines.rfind(b'{"event":"view"')
        return frozenset(json.loads(lines[start:lines.index(b"\n", start)])["members"]) if start >= 0 else None


class SerfAgent(Member):
    def _view_after(self, lines: bytes) -> frozenset[str] | None:
        latest = {name: event for event, name in
                  re.findall(r"serf: EventMember(Join|Failed|Leave): (\S+)", lines.decode(errors="replace"))}
        joined = {name for name, event in latest.items() if event == "Join"}
        return self._view.difference(latest) | joined if latest else None
