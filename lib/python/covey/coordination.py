"""Locks, elections, counters and a map, for a stack with RAFT."""

import math
import threading
from collections.abc import Callable
from typing import TypeVar

from . import _native, _threads
from ._lifetime import Resource
from ._reader import Handler, Reader, check_plain, guarded
from ._stream import Stream
from ._threads import blocking, seconds, slices
from .channel import Channel
from .errors import LockLost, Timeout
from .values import Data, Deposed, Elected, Holder, MapUpdate, Voter

_T = TypeVar("_T")
Notice = Callable[[], object] | None


class Lock:
    """A lock that this member was given. Leaving a `with` block unlocks it, and raises `LockLost` if it was lost."""

    token = 0
    """Greater than that of every earlier holder. Send it with each write to what the lock protects."""

    def __init__(self, group: "Coordination", name: str) -> None:
        self.name = name
        self._group = group
        self._native = _native.Lock()
        self._given_up = threading.Event()
        self._resource = Resource(self, f"the lock {name}", self._native.unlock, parent=group._channel._resource)

    @property
    def held(self) -> bool:
        """As of this instant. Once false, it stays false."""
        return self.valid_until != 0

    @property
    def valid_until(self) -> float:
        """The `time.monotonic()` before which nobody else gets the lock, or zero if it is no longer held."""
        return self._native.valid_until()

    def await_loss(self, timeout: float | None = None) -> bool:
        """Waits until the lock is no longer held. False if the time passed first."""
        return any(self._native.await_loss(pause) for pause in slices(timeout))

    def unlock(self) -> None:
        """Waits up to 2 s for the voters. Later calls do nothing."""
        self._given_up.set()
        self._resource.close()

    def __enter__(self) -> "Lock":
        if self._given_up.is_set():
            raise LockLost(f"the lock {self.name} has been unlocked; ask for it again")
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        lost = kind is None and self._lost()
        self.unlock()
        if lost:
            raise self._loss()

    def _lost(self) -> bool:
        return not (self._resource.inherited or self._given_up.is_set() or self.held)

    def _loss(self) -> LockLost:
        return LockLost(f"the lock {self.name} was lost before the end of its block")

    def _acquire(self, timeout: float | None, lease: float, value: Data, on_lost: Notice) -> bool:
        native, given_up = self._native, self._given_up
        try:
            self.token = self._group._call(native.acquire, self._group._native, self.name, seconds(timeout), lease,
                                           value)
            if self.token and on_lost:
                _threads.serve("covey-lock", lambda: _tell_loss(native, given_up, on_lost))
        except BaseException:
            self._abandon()
            raise
        if not self.token:
            self._abandon()
        return self.token != 0

    def _abandon(self) -> None:
        """Gives up the place in the queue, or the lock if it has come meanwhile."""
        self._given_up.set()
        self._resource.close_soon()

    def _timeout(self, timeout: float | None) -> Timeout:
        return Timeout(f"others had the lock {self.name} throughout {timeout} s")


def _tell_loss(lock: _native.Lock, given_up: threading.Event, on_lost: Notice) -> None:
    lock.await_loss(math.inf)
    if on_lost and not given_up.is_set():
        guarded(on_lost)


class Election(Stream[Elected | Deposed]):
    """This member's candidacy. One that is deposed queues again, and closing resigns."""

    def __init__(self, group: "Coordination", name: str, lease: float, value: Data) -> None:
        self._group = group
        self._reader = group._new_reader()
        self._native = _native.Election(group._native, name, lease, value, self._reader.mailbox)
        self._reader.term = self._native.token
        self._resource = Resource(self, f"the candidacy for {name}", self._native.resign, self._reader,
                                  group._channel._resource)

    @property
    def token(self) -> int:
        """The fencing token, as of this instant. Zero unless this member leads."""
        return self._native.token()

    @property
    def leading(self) -> bool:
        return self.token != 0


class Watch(Stream[MapUpdate]):
    """The keys with a prefix, and then each change. It shares the channel's order, so both must be read."""

    def __init__(self, group: "Coordination", prefix: str) -> None:
        self._group = group
        self._prefix = prefix
        self._reader = group._new_reader()
        started: list[_native.Watch] = []
        self._started = started
        self._resource = Resource(self, f"the watch on {prefix!r}", lambda: started[0].cancel() if started else None,
                                  self._reader, group._channel._resource)

    def _start(self) -> None:
        try:
            self._started.append(self._group._call(_native.Watch, self._group._native, self._prefix,
                                                   self._reader.mailbox))
        except BaseException:
            self._resource.close_soon()
            raise


class Coordination:
    """A channel's access to its group's voters. Any thread may use it, handlers included.

    Each operation takes effect at one instant during its call, and once. With no result after `timeout` seconds, it
    raises `Unavailable` or `Uncertain`. A write that Ctrl-C has interrupted may still be done.
    """

    def __init__(self, channel: Channel, timeout: float | None = 30) -> None:
        self._channel = channel
        self._native = _native.Coordination(channel._channel, seconds(timeout))

    def lock(self, name: str, *, timeout: float | None = None, lease: float = 6, value: Data = b"",
             on_lost: Notice = None) -> Lock:
        """Waits its turn, and raises `Timeout` if that does not come. A lock is not re-entrant.

        `lease` is how long the lock outlives a holder that dies. `holder` shows the `value` to others. `on_lost` runs
        on a thread of its own if the lock ends in any other way than by `unlock`, also when the channel closes.
        """
        check_plain(on_lost=on_lost)
        lock = Lock(self, name)
        if not lock._acquire(timeout, lease, value, on_lost):
            raise lock._timeout(timeout)
        return lock

    def try_lock(self, name: str, *, lease: float = 6, value: Data = b"", on_lost: Notice = None) -> Lock | None:
        """None if another has the lock now."""
        check_plain(on_lost=on_lost)
        lock = Lock(self, name)
        return lock if lock._acquire(0, lease, value, on_lost) else None

    def campaign(self, name: str, *, lease: float = 6, value: Data = b"",
                 on_event: Handler[Elected | Deposed] = None) -> Election:
        """Returns at once. The leader is whoever holds the lock of that name."""
        check_plain(on_event=on_event)
        election = Election(self, name, lease, value)
        if on_event:
            election._serve(on_event)
        return election

    def holder(self, name: str) -> Holder | None:
        return self._call(self._native.holder, name)

    def add(self, counter: str, amount: int = 1) -> int:
        """Returns the new value. A counter starts at zero, and has 64 bits."""
        return self._call(self._native.add, counter, amount)

    def count(self, counter: str) -> int:
        return self._call(self._native.count, counter)

    def compare_and_set(self, counter: str, expected: int, value: int) -> bool:
        """Returns false, and changes nothing, unless the counter had the expected value."""
        return self._call(self._native.compare_and_set, counter, expected, value)

    def put(self, key: str, value: Data) -> None:
        self._call(self._native.put, key, value)

    def get(self, key: str) -> bytes | None:
        return self._call(self._native.get, key)

    def remove(self, key: str) -> bool:
        """Returns whether the key existed."""
        return self._call(self._native.remove, key)

    def compare_and_swap(self, key: str, expected: Data | None, value: Data | None) -> bool:
        """Returns false, and changes nothing, unless the key had the expected value. None stands for a missing key."""
        return self._call(self._native.compare_and_swap, key, expected, value)

    def list(self, prefix: str = "") -> dict[str, bytes]:
        return self._call(self._native.list, prefix)

    def watch(self, prefix: str = "", *, on_update: Handler[MapUpdate] = None) -> Watch:
        check_plain(on_update=on_update)
        watch = Watch(self, prefix)
        watch._start()
        if on_update:
            watch._serve(on_update)
        return watch

    def execute(self, command: Data) -> bytes:
        """Runs `apply` of every voter's `StateMachine`, and returns its result."""
        return self._call(self._native.execute, command)

    def query(self, question: Data) -> bytes:
        """Runs `query` of the leading voter's `StateMachine`."""
        return self._call(self._native.query, question)

    def voters(self) -> tuple[Voter, ...]:
        return self._call(self._native.voters)

    def add_voter(self, name: str) -> None:
        """The member must be running, with its name in its own `members`. Returns once it votes."""
        self._call(self._native.add_voter, name)

    def remove_voter(self, name: str) -> None:
        self._call(self._native.remove_voter, name)

    def _call(self, function: Callable[..., _T], *arguments: object) -> _T:
        self._channel._resource.check_may_wait()
        return blocking(function, *arguments)

    def _new_reader(self) -> Reader[_T]:
        """Its events end with `Failed` if the channel fails."""
        reader: Reader[_T] = Reader()
        self._channel._reader.mailbox.lead(reader.mailbox)
        return reader
