"""The same classes for asyncio. What may wait is a coroutine, and events come from `async for`.

Cancelling never loses an event or leaks a lock. A cancelled send has sent nothing. A cancelled request, write or
submission may still take effect.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import inspect
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterable, Mapping
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from . import _native, channel, coordination, node
from ._port import ASKS_ITSELF, HANDOVER_SECONDS, Address, Port, SendFlags, Wait
from ._reader import E, sleep_while
from ._stream import Stream
from ._threads import SLICE, Errand, seconds, slices
from .errors import Closed, Failed, Timeout, WouldDeadlock
from .extensions import Agent, Service, Settle
from .state import State
from .values import Data, Deposed, Elected, Event, Instance, MapUpdate, Member, Message, Replies, ReplyTo, View

__all__ = ["Channel", "Coordination", "Election", "Fork", "Lock", "Node", "Watch"]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Source = TypeVar("_Source", bound="_Stream[Any]")

_CALLS_AT_ONCE = 1024
"""For each channel, fork, `Coordination` and node. Each call takes a thread, and further ones wait their turn."""
_LOOP_END_SECONDS = 2


async def _in_thread(function: Callable[[], _T], gate: asyncio.Semaphore | None = None) -> _T:
    """Without a `gate`, the function runs even if the caller is cancelled."""
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def finish() -> None:
        if gate:
            gate.release()
        if not done.done():
            done.set_result(None)

    def tell_loop() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(finish)

    errand = Errand(function, tell_loop)
    if gate:
        await gate.acquire()
    try:
        errand.start()
    except RuntimeError:
        finish()
        raise
    try:
        await done
    finally:
        errand.abandoned = True
    return errand.result()


def _awaited(method: Callable[Concatenate[Any, _P], _T]) -> Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]:
    """Makes a coroutine method of one that blocks."""
    @functools.wraps(method)
    async def call(self: Any, /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        return await _in_thread(lambda: method(self._plain, *arguments, **options), self._gate)
    return call


class _Opening(Coroutine[Any, Any, _T]):
    """A coroutine whose result is a context manager. `async with` takes it without an `await`."""

    def __init__(self, coroutine: Coroutine[Any, Any, _T]) -> None:
        self._coroutine = coroutine
        self._opened: Any = None

    def __await__(self) -> Generator[Any, None, _T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> _T:
        self._opened = opened = await self._coroutine
        return opened

    async def __aexit__(self, *error: object) -> None:
        await self._opened.__aexit__(*error)


class _Stream(Generic[E]):
    """A source of events, for one task to iterate. Iteration ends when it is closed."""

    def __init__(self, plain: Stream[E]) -> None:
        self._stream = plain
        self._reader = plain._reader
        self._turn = asyncio.Lock()

    async def receive(self, timeout: float | None = None) -> E:
        """Returns the next event. Raises `Timeout`, or `Closed` after the last."""
        self._stream._check_readable()
        reader = self._reader
        reader.owner = asyncio.current_task()
        if not reader.pending:
            await asyncio.sleep(0)  # Otherwise a flood would keep all other tasks from running.
        if (event := reader.poll()) is not None:
            return event
        deadline = time.monotonic() + seconds(timeout)
        while (left := deadline - time.monotonic()) > 0:
            await self._wait(min(left, SLICE if reader.offered else 3600))
            if (event := reader.poll()) is not None:
                return event
        raise Timeout(f"no event came within {timeout} s")

    async def _wait(self, timeout: float) -> None:
        if self._turn.locked():  # A loop has one callback for a descriptor, and another task has set it.
            return await asyncio.sleep(min(timeout, 0.01))
        loop, descriptor, woken = asyncio.get_running_loop(), self._reader.mailbox.fileno(), asyncio.Event()
        async with self._turn:
            loop.add_reader(descriptor, woken.set)
            timer = loop.call_later(timeout, woken.set)
            try:
                await woken.wait()
            finally:
                timer.cancel()
                loop.remove_reader(descriptor)

    def __aiter__(self: _Source) -> _Source:
        self._reader.owner = asyncio.current_task()  # Asking for each event would halve the speed.
        return self

    async def __anext__(self) -> E:
        reader = self._reader
        try:
            if reader.pending and (event := reader.poll()) is not None:
                return event
            return await self.receive()
        except Failed:
            raise
        except Closed:
            raise StopAsyncIteration from None

    async def close(self) -> None:
        """Drops unread events, and wakes waiting calls. If it is cancelled, closing goes on in the background."""
        await _in_thread(self._stream.close)

    @property
    def closed(self) -> bool:
        return self._stream.closed

    async def __aenter__(self: _Source) -> _Source:
        self._stream._resource.check_open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Port(_Stream[Event]):
    def __init__(self, plain: Port) -> None:
        super().__init__(plain)
        self.member = plain.member
        self._port = plain
        self._gate = asyncio.Semaphore(_CALLS_AT_ONCE)

    @property
    def view(self) -> View:
        return self._port.view

    async def multicast(self, data: Data, *, timeout: float | None = 30, unreliable: bool = False,
                        loopback: bool = True, this_site_only: bool = False) -> None:
        await self._send(None, "", data, (unreliable, not loopback, this_site_only), timeout)

    async def send(self, to: Address, data: Data, *, timeout: float | None = 30, unreliable: bool = False) -> None:
        await self._send(*self._port._address(to), data, (unreliable, False, False), timeout)

    async def _send(self, member: int | None, site: str, data: Data, flags: SendFlags, timeout: float | None) -> None:
        if self._port._try_send(member, site, data, flags, 0, False):
            return
        owner = self._reader.owner
        # `asyncio.wait_for` reads in a task of its own, which has ended by now.
        reads = isinstance(owner, asyncio.Task) and (owner.done() or owner is asyncio.current_task())
        for tries, pause in enumerate(slices(timeout, 0.02)):
            await asyncio.sleep(min(pause, tries / 1000))
            if self._port._try_send(member, site, data, flags, 0, reads):
                return
        self._port._raise("timed_out", "the wait for room to send")

    async def reply(self, to: Message | ReplyTo, data: Data) -> None:
        self._port.reply(to, data)

    async def request(self, to: Address, data: Data, *, timeout: float | None = 30) -> bytes:
        port = self._port
        if port._address(to)[0] == self.member.id:
            await self._await_other_reader()
        return await _in_thread(lambda: port.request(to, data, timeout=timeout), self._gate)

    async def request_group(self, data: Data, *, wait: Wait = "all", timeout: float | None = 30,
                            loopback: bool = True) -> Replies:
        port = self._port
        if loopback and port._needs_own_answer(wait):
            await self._await_other_reader()
        return await _in_thread(lambda: port.request_group(data, wait=wait, timeout=timeout, loopback=loopback),
                                self._gate)

    async def _await_other_reader(self) -> None:
        await self._await_reader_other_than((asyncio.current_task(),), ASKS_ITSELF)

    async def _await_reader_other_than(self, owners: tuple[object, ...], complaint: str) -> None:
        for pause in slices(HANDOVER_SECONDS, 0.01):
            if self._reader.owner not in owners:
                return
            await asyncio.sleep(pause)
        raise WouldDeadlock(complaint)


class Fork(_Port):
    """As `covey.Fork`."""


class Channel(_Port):
    """As `covey.Channel`, without handlers. The functions of `state` are plain ones, and run inside `async for`."""

    def __init__(self, stack: str | os.PathLike[str] = "udp", *, cluster: str, name: str = "",
                 metadata: Mapping[str, str] | None = None, variables: Mapping[str, object] | None = None,
                 peers: Iterable[tuple[str, int]] = (), quorum: int = 0, observer: bool = False, eligible: bool = True,
                 join_only: bool = False, linger: float = 5, state: State | None = None,
                 state_machine: channel.StateMachine | None = None) -> None:
        self._plain = channel.Channel(
            stack, cluster=cluster, name=name, metadata=metadata, variables=variables, peers=peers, quorum=quorum,
            observer=observer, eligible=eligible, join_only=join_only, linger=linger, state=state,
            state_machine=state_machine)
        super().__init__(self._plain)

    async def connect(self, timeout: float | None = 30) -> None:
        """If that fails or is cancelled, the channel is closed."""
        try:
            await _in_thread(lambda: self._plain.connect(timeout))
        except asyncio.CancelledError:
            self._plain._resource.close_soon()
            raise

    async def __aenter__(self) -> "Channel":
        self._plain._resource.check_open()
        if not self._plain._connecting:
            await self.connect()
        return self

    def fork(self, name: str) -> Fork:
        return Fork(self._plain.fork(name))

    async def await_state(self, timeout: float | None = None) -> None:
        for pause in slices(timeout, 0.01):
            owner = self._reader.owner
            if not isinstance(owner, asyncio.Task) or owner.done() or owner is asyncio.current_task():
                if self._plain._take_state():
                    return
                await self._wait(pause)
            elif self._plain._has_state():
                return
            else:
                await asyncio.sleep(pause)
        raise Timeout(f"the state did not come within {timeout} s")

    async def push_state(self, site: str, timeout: float | None = 600) -> None:
        """Another task must be reading the events. Cancelling does not stop the push."""
        plain = self._plain
        if plain._transfers and not plain.closed:
            await self._await_reader_other_than((None, asyncio.current_task()), channel.PUSHES_UNREAD)
        await _in_thread(lambda: plain._channel.push_state(site, seconds(timeout)), self._gate)

    @property
    def leading(self) -> bool:
        return self._plain.leading

    @property
    def term(self) -> int:
        return self._plain.term

    @property
    def leader(self) -> Member | None:
        return self._plain.leader

    @property
    def undelivered_bytes(self) -> int:
        return self._plain.undelivered_bytes

    resign = _awaited(channel.Channel.resign)
    set_eligible = _awaited(channel.Channel.set_eligible)
    set_metadata = _awaited(channel.Channel.set_metadata)
    declare_missing_dead = _awaited(channel.Channel.declare_missing_dead)
    introduce = _awaited(channel.Channel.introduce)
    counters = _awaited(channel.Channel.counters)
    metrics = _awaited(channel.Channel.metrics)
    take_site_offline = _awaited(channel.Channel.take_site_offline)
    bring_site_online = _awaited(channel.Channel.bring_site_online)
    offline_sites = _awaited(channel.Channel.offline_sites)


class Lock:
    """As `covey.Lock`."""

    def __init__(self, plain: coordination.Lock) -> None:
        self._plain = plain
        self.name, self.token = plain.name, plain.token

    @property
    def held(self) -> bool:
        return self._plain.held

    @property
    def valid_until(self) -> float:
        return self._plain.valid_until

    async def await_loss(self, timeout: float | None = None) -> bool:
        return await _in_thread(lambda: self._plain.await_loss(timeout))

    async def unlock(self) -> None:
        """If it is cancelled, unlocking goes on in the background."""
        await _in_thread(self._plain.unlock)

    async def __aenter__(self) -> "Lock":
        self._plain.__enter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await _in_thread(lambda: self._plain.__exit__(*error))


class Election(_Stream[Elected | Deposed]):
    """As `covey.Election`."""

    def __init__(self, plain: coordination.Election) -> None:
        super().__init__(plain)
        self._plain = plain

    @property
    def token(self) -> int:
        return self._plain.token

    @property
    def leading(self) -> bool:
        return self._plain.leading


class Watch(_Stream[MapUpdate]):
    """As `covey.Watch`."""


class Coordination:
    """As `covey.Coordination`. `lock` and `watch` may be awaited, or used in `async with`."""

    def __init__(self, channel: Channel, timeout: float | None = 30) -> None:
        self._plain = coordination.Coordination(channel._plain, timeout)
        self._gate = asyncio.Semaphore(_CALLS_AT_ONCE)

    def lock(self, name: str, *, timeout: float | None = None, lease: float = 6, value: Data = b"") -> _Opening[Lock]:
        async def acquire() -> Lock:
            lock = coordination.Lock(self._plain, name)
            if not await self._acquire(lock, timeout, lease, value):
                raise lock._timeout(timeout)
            return Lock(lock)
        return _Opening(acquire())

    async def try_lock(self, name: str, *, lease: float = 6, value: Data = b"") -> Lock | None:
        lock = coordination.Lock(self._plain, name)
        return Lock(lock) if await self._acquire(lock, 0, lease, value) else None

    async def _acquire(self, lock: coordination.Lock, timeout: float | None, lease: float, value: Data) -> bool:
        try:
            # It passes the gate by, or those who wait for a lock could keep its holder from finishing.
            return await _in_thread(lambda: lock._acquire(timeout, lease, value, None))
        except BaseException:
            lock._abandon()
            raise

    def campaign(self, name: str, *, lease: float = 6, value: Data = b"") -> Election:
        return Election(self._plain.campaign(name, lease=lease, value=value))

    def watch(self, prefix: str = "") -> _Opening[Watch]:
        async def start() -> Watch:
            watch = coordination.Watch(self._plain, prefix)
            try:
                await _in_thread(watch._start, self._gate)
            except asyncio.CancelledError:
                watch._resource.close_soon()
                raise
            return Watch(watch)
        return _Opening(start())

    holder = _awaited(coordination.Coordination.holder)
    add = _awaited(coordination.Coordination.add)
    count = _awaited(coordination.Coordination.count)
    compare_and_set = _awaited(coordination.Coordination.compare_and_set)
    put = _awaited(coordination.Coordination.put)
    get = _awaited(coordination.Coordination.get)
    remove = _awaited(coordination.Coordination.remove)
    compare_and_swap = _awaited(coordination.Coordination.compare_and_swap)
    list = _awaited(coordination.Coordination.list)
    execute = _awaited(coordination.Coordination.execute)
    query = _awaited(coordination.Coordination.query)
    voters = _awaited(coordination.Coordination.voters)
    add_voter = _awaited(coordination.Coordination.add_voter)
    remove_voter = _awaited(coordination.Coordination.remove_voter)


async def _result_of(awaitable: Awaitable[_T]) -> _T:
    return await awaitable


def _run_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[_T], caller: _native.Caller) -> _T:
    """Waits on a step's thread. If the node cancels the step, so does this."""
    if not loop.is_closed():
        future = asyncio.run_coroutine_threadsafe(_result_of(awaitable), loop)
        while not future.done() and not caller.cancelled():
            with contextlib.suppress(concurrent.futures.TimeoutError, concurrent.futures.CancelledError):
                future.exception(SLICE)
        if not loop.is_closed():
            future.cancel()
        if future.done() and not future.cancelled():
            return future.result()
    # A loop that ends cancels its tasks. That is not the step's fault, so it is left to be recovered.
    sleep_while(lambda: not loop.is_closed() and not caller.cancelled(), _LOOP_END_SECONDS)
    sleep_while(lambda: loop.is_closed() and not caller.cancelled(), None)
    raise asyncio.CancelledError


class _NodeOnLoop(node.Node):
    """Awaits what its steps and agents return, on the loop that started it."""

    def _check_functions(self, functions: dict[str, Any]) -> None:
        super()._check_functions({name: function for name, function in functions.items() if not callable(function)})

    def _settler(self) -> Settle:
        self.loops: list[asyncio.AbstractEventLoop] = []
        loops = self.loops
        return lambda result, caller: _run_on(loops[0], result, caller) if inspect.isawaitable(result) else result


class Node:
    """As `covey.Node`. Coroutine functions among its steps and agents run on the loop, and plain ones on threads."""

    def __init__(self, settings: Mapping[str, object] | None = None, *,
                 config: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
                 steps: Mapping[str, Service] | None = None, agents: Mapping[str, Agent] | None = None,
                 http: bool = False) -> None:
        self._plain = _NodeOnLoop(settings, config=config, steps=steps, agents=agents, http=http)
        self._gate = asyncio.Semaphore(_CALLS_AT_ONCE)
        self.name, self.url = self._plain.name, self._plain.url

    async def start(self) -> None:
        """If that fails or is cancelled, the node stops."""
        self._plain.loops.append(asyncio.get_running_loop())
        try:
            await _in_thread(self._plain.start)
        except asyncio.CancelledError:
            self._plain._resource.close_soon()
            raise

    async def close(self) -> None:
        """Drains the node, and stops it. Cancelling cuts the drain short."""
        await _in_thread(self._plain.close)

    async def __aenter__(self) -> "Node":
        self._plain._resource.check_open()
        if not self._plain._started:
            await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    # The waits pass the gate by, or they could keep the steps that they wait for from calling the node.
    async def wait(self, id: int, timeout: float | None = None) -> Instance:
        return (await self.wait_all([id], timeout))[0]

    async def wait_all(self, ids: Iterable[int], timeout: float | None = None) -> list[Instance]:
        return await _in_thread(lambda: self._plain.wait_all(ids, timeout))

    async def instances(self, which: node.Filter = node.Filter()) -> AsyncIterator[Instance]:
        after = 0
        while page := await _in_thread(lambda: self._plain._page(which, after), self._gate):
            for instance in page:
                yield instance
            after = page[-1].id

    drain = _awaited(node.Node.drain)
    wait_stopped = _awaited(node.Node.wait_stopped)
    stop = _awaited(node.Node.stop)
    ready = _awaited(node.Node.ready)
    status = _awaited(node.Node.status)
    settings = _awaited(node.Node.settings)
    reload = _awaited(node.Node.reload)
    submit = _awaited(node.Node.submit)
    submit_many = _awaited(node.Node.submit_many)
    signal = _awaited(node.Node.signal)
    find = _awaited(node.Node.find)
    count = _awaited(node.Node.count)
    history = _awaited(node.Node.history)
    document = _awaited(node.Node.document)
    original = _awaited(node.Node.original)
    resume = _awaited(node.Node.resume)
    restart = _awaited(node.Node.restart)
    terminate = _awaited(node.Node.terminate)
    skip = _awaited(node.Node.skip)
    agent_status = _awaited(node.Node.agent_status)
    trigger = _awaited(node.Node.trigger)
    run_pass = _awaited(node.Node.run_pass)
    set_paused = _awaited(node.Node.set_paused)
    dead_letters = _awaited(node.Node.dead_letters)
    replay = _awaited(node.Node.replay)
    dismiss = _awaited(node.Node.dismiss)
