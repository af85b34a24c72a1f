"""Takes events and calls out of a native mailbox."""

import inspect
import logging
import select
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, cast

from . import _native, _threads
from .errors import Closed, Failed, WouldDeadlock
from .values import Call, Data, Deposed, Elected, Message

E = TypeVar("E")
Handler = Callable[[E], object] | None

log = logging.getLogger("covey")
_READ_AHEAD_BYTES = 4 << 20


def check_plain(**functions: object) -> None:
    """Calling a coroutine function would seem to work, and do nothing."""
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} must be a plain function, as nothing awaits it; see covey.aio")


def answer(call: Call, function: Callable[..., Sequence[Data]], what: str) -> None:
    """Gives the waiting thread the function's result, or its exception."""
    try:
        call.caller.answer(function(*call.arguments))
    except BaseException as error:
        ends_program = not isinstance(error, Exception) and threading.current_thread() is threading.main_thread()
        try:
            if ends_program:
                raise
            if not call.caller.cancelled():
                log.warning("%s raised an exception", what, exc_info=True)
        finally:
            text = "".join(traceback.format_exception_only(type(error), error)).strip()
            call.caller.fail(text.encode(errors="backslashreplace"))


def guarded(handler: Callable[..., object], *arguments: object) -> None:
    try:
        handler(*arguments)
    except BaseException as error:
        _report(error, None)


def _report(error: BaseException, on_error: Handler[BaseException]) -> None:
    """Whatever a handler raises is only reported, since a reader that ended would hold up the group."""
    log.error("a handler raised an exception", exc_info=error)
    if on_error:
        guarded(on_error, error)


class Reader(Generic[E]):
    """It holds one mailbox's worth of events at a time. The rest wait in Covey, and in the end hold up the senders."""

    def __init__(self) -> None:
        self.mailbox = _native.Mailbox()
        self.pending: deque[Any] = deque()
        self.owner: object = None
        """The thread's id or the task that has read last."""
        self.run: Callable[[Call], object] = lambda call: call.caller.fail("nothing takes this call")
        self.term: Callable[[], int] = lambda: 0
        self.offered = 0
        """The term of the last `Elected` that came, until a `Deposed` comes."""
        self._told = 0

    def poll(self) -> E | None:
        """Never waits. Raises `Closed` after the last event."""
        while True:
            # It asks anew before each event, so that a reader who is behind never acts on a lead that has ended.
            term = self.offered if self.offered and self.term() == self.offered else 0
            if term != self._told:
                self._told = 0 if self._told else term
                return cast(E, Elected(term) if self._told else Deposed())
            try:
                item = self.pending.popleft()
            except IndexError:
                if self.mailbox.take(self.pending):
                    continue
                return None
            kind = type(item)
            if kind is Call:
                self.run(item)
            elif kind is Elected or kind is Deposed:
                self.offered = item.term if kind is Elected else 0
            else:
                return item  # type: ignore[no-any-return]

    def wait(self, seconds: float) -> None:
        poller = select.poll()
        poller.register(self.mailbox, select.POLLIN)
        poller.poll(seconds * 1000)

    def receive(self, timeout: float | None) -> E | None:
        self.owner = threading.get_ident()
        if (event := self.poll()) is not None:
            return event
        for pause in _threads.slices(timeout, 3600 if _threads.local.serving and not self.offered else _threads.SLICE):
            self.wait(pause)
            if (event := self.poll()) is not None:
                return event
        return None

    def serve(self, name: str, handler: Callable[[E], object] = lambda event: None,
              on_error: Handler[BaseException] = None) -> threading.Event:
        """Reads on a thread of its own until the end."""
        def read() -> None:
            try:
                while True:
                    event = self.receive(None)
                    try:
                        handler(event)  # type: ignore[arg-type]
                    except BaseException as error:
                        _report(error, on_error)
            except Failed as failure:
                if on_error:
                    guarded(on_error, failure)
            except Closed:
                pass
        return _threads.serve(name, read)

    def run_call_ahead(self) -> None:
        """Runs a waiting call before the events that precede it, unless it depends on them."""
        messages = [item for item in self.pending if type(item) is Message]
        # Nothing comes after a call until it has been answered, so it is the last.
        called = bool(self.pending) and type(self.pending[-1]) is Call
        if (called and any(message.multicast for message in messages)
                or sum(len(message.data) + 128 for message in messages) > _READ_AHEAD_BYTES):
            raise WouldDeadlock("the state comes after messages that have not been read; read them first")
        if called:
            self.run(self.pending.pop())

    def forget(self) -> None:
        self.offered = self._told = 0
        self.pending.clear()

    def close(self) -> None:
        self.mailbox.close()
        self.forget()


def sleep_while(condition: Callable[[], bool], timeout: float | None) -> bool:
    """For what Covey announces by no event. False if the time passed first."""
    for pause in _threads.slices(timeout, 0.01):
        if not condition():
            return True
        time.sleep(pause)
    return not condition()
