"""What channels, forks, watches and elections have in common."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _threads
from ._lifetime import Resource
from ._reader import E, Handler, Reader
from .errors import Closed, Error, Failed, Timeout

_Self = TypeVar("_Self", bound="Stream[Any]")


class Stream(Generic[E]):
    """A source of events, for one thread to iterate or for handlers. Iteration ends when it is closed."""

    _reader: Reader[E]
    _resource: Resource
    _unreadable = ""
    """Why the application cannot read it now."""
    _handlers_ended: threading.Event | None = None

    def receive(self, timeout: float | None = None) -> E:
        """Returns the next event. Raises `Timeout`, or `Closed` after the last."""
        self._check_readable()
        event = self._reader.receive(timeout)
        if event is None:
            raise Timeout(f"no event came within {timeout} s")
        return event

    def __iter__(self: _Self) -> _Self:
        return self

    def __next__(self) -> E:
        if self._unreadable:
            self._check_readable()
        reader = self._reader
        reader.owner = threading.get_ident()
        try:
            event = reader.poll()
            return reader.receive(None) if event is None else event  # type: ignore[return-value]
        except Failed:
            raise
        except Closed:
            raise StopIteration from None

    def close(self) -> None:
        """Drops unread events, and wakes waiting calls. It waits for a running handler, unless a handler calls it."""
        self._resource.close()
        if self._handlers_ended and not _threads.local.serving and not self._resource.inherited:
            while not self._handlers_ended.wait(_threads.SLICE):
                pass

    @property
    def closed(self) -> bool:
        return self._resource.closing

    def __enter__(self: _Self) -> _Self:
        self._resource.check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_readable(self) -> None:
        if self._unreadable:
            raise Error(f"{self._resource.what} cannot be read: {self._unreadable}")

    def _serve(self, handler: Callable[[E], object], on_error: Handler[BaseException] = None) -> None:
        """The handler must not refer to this object, or that would never be collected."""
        self._unreadable = "its events go to its handlers"
        self._handlers_ended = self._reader.serve("covey-handlers", handler, on_error)
