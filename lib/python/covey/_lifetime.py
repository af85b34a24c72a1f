"""Closes what is native: when asked, when its owner is collected, and at exit. Never in a forked child."""

import _thread
import atexit
import logging
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from . import _native, _threads
from ._reader import Reader, log
from .errors import Closed, Error, WouldDeadlock

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_HANDLERS_GRACE = 2

_roots: dict["Resource", None] = {}
_log_readers: list[Reader[tuple[int, str]]] = []
_forked_while_open = False


class Resource:
    """Something native that must be closed. It must not refer to its owner, or that would never be collected."""

    def __init__(self, owner: object, what: str, release: Callable[[], object], reader: Reader[Any] | None = None,
                 parent: "Resource | None" = None) -> None:
        self.what = what
        self.closing = False
        self.inherited = False
        self._release: Callable[[], object] | None = release
        self._reader = reader
        self._lock = threading.Lock()
        self._children: dict[Resource, None] = {}
        self._siblings = parent._children if parent else _roots
        self._siblings[self] = None
        self._finalizer = weakref.finalize(owner, self._collected)
        self._finalizer.atexit = False
        if parent and parent.closing:
            self.close_soon()

    def check_open(self) -> None:
        if self.closing:
            raise Closed(f"{self.what} is closed, and cannot be used again; make a new one")

    def check_may_wait(self) -> None:
        if _threads.local.answering is self:
            raise WouldDeadlock(f"{self.what} is waiting for the function that made this call")

    def close(self) -> None:
        if not self.inherited:
            self.check_may_wait()
            self._stop_events()
            _threads.blocking(self._close_here)

    def close_soon(self) -> None:
        if not self.inherited:
            self._stop_events()
            _threads.Errand(self._close_here).start()

    def _family(self) -> list["Resource"]:
        return [self] + [resource for child in list(self._children) for resource in child._family()]

    def _stop_events(self) -> None:
        """Comes first, since closing waits for callbacks, and those may be waiting for room in a mailbox."""
        for resource in self._family():
            resource.closing = True
            if resource._reader:
                resource._reader.close()

    def _close_here(self) -> None:
        with self._lock:
            release, self._release = self._release, None
            try:
                if release:
                    release()
                for child in list(self._children):
                    child._close_here()
            finally:
                self._siblings.pop(self, None)
                self._finalizer.detach()

    def _collected(self) -> None:
        # The collector runs in any thread, whatever locks that holds. So this waits for nothing, as `Thread` would.
        if not self.closing and not self.inherited:
            _thread.start_new_thread(self._close_collected, ())

    def _close_collected(self) -> None:
        self._stop_events()
        log.warning("%s is given up, as nothing refers to it any more; keep it, or use `with`", self.what)
        self._close_here()


def _write_line(line: tuple[int, str]) -> None:
    log.log(_LEVELS[line[0]], "%s", line[1])


def prepare_to_open() -> _native.Mailbox:
    """Returns where a new channel or node writes its log."""
    if _forked_while_open:
        raise Error("this process was forked while a channel or node was open, so it may have inherited locked "
                    "mutexes and can open none. Fork first, or use multiprocessing's start method 'spawn'")
    if not _log_readers:
        reader: Reader[tuple[int, str]] = Reader()
        reader.serve("covey-log", _write_line)
        _log_readers.append(reader)
    return _log_readers[0].mailbox


def _close_all() -> None:
    resources = list(_roots)[::-1]
    for resource in resources:
        resource._stop_events()
    for resource in resources:
        resource.close()
    while _log_readers:
        reader = _log_readers.pop()
        while line := reader.poll():
            _write_line(line)
        reader.close()
    # A handler that is in the middle of `print` when the interpreter ends would abort it.
    _threads.await_servers(_HANDLERS_GRACE)


def _disown_all() -> None:
    global _forked_while_open
    _forked_while_open |= bool(_roots)
    for root in _roots:
        for resource in root._family():
            resource.inherited = True
            if resource._reader:
                resource._reader.forget()
    _roots.clear()
    _log_readers.clear()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
