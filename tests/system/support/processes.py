"""Running programs."""

import json
import os
import signal
import subprocess
from pathlib import Path

from .waiting import PATIENCE, wait_until

COVEY = os.environ.get("COVEY", str(Path(__file__).resolve().parents[3] / "build/bin/covey"))

# A shell's background job ignores SIGINT. The programs would inherit that, and some tests interrupt them.
signal.signal(signal.SIGINT, signal.default_int_handler)


def command_line(words, host=None):
    return [*(host.prefix if host else []), *map(str, words)]


class Process:
    """A program in the background, in a process group of its own. Its output goes to files."""

    def __init__(self, words, stem, host=None, env=None, cwd=None):
        self.name = stem.name
        self._output, self._log = Path(f"{stem}.out"), Path(f"{stem}.log")
        with self._output.open("wb") as output, self._log.open("wb") as log:
            self._child = subprocess.Popen(command_line(words, host), stdin=subprocess.PIPE, stdout=output, stderr=log,
                                           env=os.environ | (env or {}), cwd=cwd, start_new_session=True)
        self.pid = self._child.pid

    def lines(self):
        """The whole lines of standard output so far."""
        return self._output.read_text(errors="replace").split("\n")[:-1]

    def events(self):
        return [json.loads(line) for line in self.lines()]

    def log(self):
        """Standard error so far."""
        return self._log.read_text(errors="replace")

    def running(self):
        return self._child.poll() is None

    def wait_until(self, condition, what, timeout=PATIENCE):
        """Like the function, but fails at once if this process ends first."""
        def check():
            alive = self.running()
            result = condition()
            assert result or alive, f"{self.name} exited with {self._child.returncode} before {what}"
            return result
        return wait_until(check, f"{what} at {self.name}", timeout)

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log(), f"'{text}' in the log")

    def write(self, text):
        self._child.stdin.write(text.encode() if isinstance(text, str) else text)
        self._child.stdin.flush()

    def close_input(self):
        try:
            self._child.stdin.close()
        except BrokenPipeError:
            pass

    def signal(self, number):
        self._child.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def wait(self, timeout=PATIENCE):
        """Returns the exit status."""
        return self._child.wait(timeout)

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """Ends it, and its children, without warning."""
        if self._child.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self.close_input()
