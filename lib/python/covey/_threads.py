"""Waiting so that Ctrl-C and cancellation can end the wait, and the threads that this takes.

All threads here are daemons. Python joins other threads before it runs the exit handler that would wake them.
"""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

SLICE = 0.1
"""The longest that a wait goes without looking for Ctrl-C."""
_IDLE_SECONDS = 60


class _Local(threading.local):
    errand: "Errand[Any] | None" = None
    serving = False
    """This thread runs handlers, so it must not wait for another that does."""
    answering: object = None
    """The resource that is waiting for this thread's step, job or state machine."""


local = _Local()
_idle: list["queue.SimpleQueue[Errand[Any]]"] = []
_servers: set[threading.Event] = set()


def seconds(timeout: float | None) -> float:
    """None stands for ever."""
    if timeout is None:
        return math.inf
    if math.isnan(timeout):
        raise ValueError("a timeout must be a number of seconds or None, not NaN")
    return max(timeout, 0)


def slices(timeout: float | None, longest: float = SLICE) -> Iterator[float]:
    """Cuts a wait into short ones, and gives at least one. It ends early if nobody awaits the result any more."""
    deadline = time.monotonic() + seconds(timeout)
    while True:
        yield min(longest, max(deadline - time.monotonic(), 0))
        if time.monotonic() >= deadline or (local.errand and local.errand.abandoned):
            return


class Errand(Generic[T]):
    """A function that runs on a pooled thread. `on_done` is then called there."""

    _value: T

    def __init__(self, function: Callable[[], T], on_done: Callable[[], object] = lambda: None) -> None:
        self.abandoned = False
        self._function, self._on_done = function, on_done
        self._error: BaseException | None = None

    def start(self) -> None:
        # No lock is taken here, since a signal handler may come back to this code.
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=_work, args=(inbox,), name="covey-worker", daemon=True).start()
        inbox.put(self)

    def result(self) -> T:
        if self._error is None:
            return self._value
        try:
            raise self._error
        finally:
            self._error = None  # Its traceback refers to this object.

    def run(self, inbox: "queue.SimpleQueue[Errand[Any]]") -> None:
        local.errand = self
        try:
            self._value = self._function()
        except BaseException as error:
            self._error = error
        local.errand = None
        del self._function
        _idle.append(inbox)
        self._on_done()


def _work(inbox: "queue.SimpleQueue[Errand[Any]]") -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS).run(inbox)
        except queue.Empty:
            try:
                return _idle.remove(inbox)
            except ValueError:
                pass  # An errand is on its way.


def blocking(function: Callable[..., T], *arguments: object) -> T:
    """Makes a native call that cannot be cut into slices. After Ctrl-C it goes on in the background."""
    if threading.get_ident() != threading.main_thread().ident:
        return function(*arguments)
    done = threading.Lock()
    done.acquire()
    errand = Errand(lambda: function(*arguments), done.release)
    try:
        errand.start()
    except RuntimeError:  # From 3.12 on, an exit handler can start no thread.
        return function(*arguments)
    while not done.acquire(timeout=SLICE):
        pass
    return errand.result()


def serve(name: str, function: Callable[[], object]) -> threading.Event:
    """Starts a thread that runs the application's code. The result is set once that has ended."""
    ended = threading.Event()

    def run() -> None:
        local.serving = True
        try:
            function()
        finally:
            _servers.discard(ended)
            ended.set()

    threading.Thread(target=run, name=name, daemon=True).start()
    _servers.add(ended)
    if ended.is_set():
        _servers.discard(ended)
    return ended


def await_servers(timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for ended in list(_servers):
        ended.wait(deadline - time.monotonic())


os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_servers.clear)
