"""A node of a cluster, inside a Python program."""

import contextlib
import dataclasses
import inspect
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._lifetime import Resource, prepare_to_open
from ._reader import Reader, check_plain, sleep_while
from ._threads import blocking, seconds, slices
from .channel import as_settings
from .errors import Closed, ConfigError, Error, Timeout, Unavailable
from .extensions import Agent, Extensions, Service, Settle
from .values import (AgentStatus, ClusterStatus, Data, DeadLetter, Instance, InstanceEvent, InstanceState, Receipt,
                     Submission)

_Path = str | os.PathLike[str]
_PAGE = 1000
_EXIT_GRACE = 5
"""How long the steps of a node that was not closed get to finish."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filter:
    """Selects instances. Every field that is set must match, so `Filter()` selects all, and `ids=[]` none."""

    ids: Sequence[int] | None = None
    states: Sequence[InstanceState] | None = None
    process: str | None = None
    key: str | None = None
    node: str | None = None
    label: str | None = None
    """In any ASCII case. A `*` stands for any text."""
    order_key: str | None = None
    attributes: Mapping[str, str] | None = None


def _native_filter(which: Filter | int) -> Filter | None:
    """None if it selects nothing. In C++, an empty list selects everything."""
    if isinstance(which, int):
        which = Filter(ids=[which])
    if isinstance(which.states, str):
        raise TypeError("states must be a list, not one str")
    ids, states = (None if given is None else list(given) for given in (which.ids, which.states))
    if [] in (ids, states):
        return None
    return dataclasses.replace(which, ids=ids or [], states=states or [], attributes=dict(which.attributes or {}))


class Node:
    """One node: its channels, store, scheduler and agents. `with` starts it, and closes it. Any thread may use it.

    `config` names properties files or folders, which `settings` override. A step that has no command runs the
    function of its name in `steps`. With `http`, the node serves its API and dashboard as `covey node` does.
    """

    def __init__(self, settings: Mapping[str, object] | None = None, *, config: _Path | Iterable[_Path] = (),
                 steps: Mapping[str, Service] | None = None, agents: Mapping[str, Agent] | None = None,
                 http: bool = False) -> None:
        steps, agents = steps or {}, agents or {}
        self._check_functions({f"the step {name}": step for name, step in steps.items()})
        for id, agent in agents.items():
            self._check_functions({f"{name} of {id}": function for name, function in agent.functions().items()})
        paths = [os.fspath(path) for path in ([config] if isinstance(config, (str, os.PathLike)) else config)]
        shapes = {id: [*map(bool, agent.functions().values()), agent.get_jobs_only_reads]
                  for id, agent in agents.items()}
        calls: Reader[Any] = Reader()
        native = blocking(_native.Node, paths, as_settings(settings), list(steps), shapes, http, calls.mailbox,
                          prepare_to_open())
        running = threading.Event()
        self.name = native.name()
        self.url = native.url()
        """Where its HTTP API listens, if it has one."""
        self._native, self._running, self._started = native, running, False
        self._resource = Resource(self, f"the node {self.name}", lambda: _release(native, calls, running))
        extensions = Extensions(steps, agents, self._settler())
        extensions.node = self._resource
        calls.run = extensions.start
        calls.serve("covey-calls")

    def _check_functions(self, functions: dict[str, Any]) -> None:
        check_plain(**functions)

    def _settler(self) -> Settle:
        return _refuse_awaitable

    def start(self) -> None:
        """Takes the node's name, recovers its work and joins. If that fails or is interrupted, the node stops."""
        if self._started:
            raise Error("a node starts only once")
        self._started = True
        try:
            blocking(self._native.start)
        except Exception:
            self._resource.close()
            raise
        except BaseException:
            self._resource.close_soon()
            raise
        self._running.set()

    def drain(self) -> None:
        """Begins a soft stop: the node takes no more work, finishes its steps and hands off the rest."""
        blocking(self._native.drain)

    def wait_stopped(self, timeout: float | None = None) -> bool:
        """Waits until a drain is over, or the node has stopped. False if the time passed first."""
        self._resource.check_may_wait()
        return any(self._native.wait_stopped(pause) for pause in slices(timeout))

    def stop(self) -> None:
        """Cancels the running steps, and waits for them to return. They are later recovered as after a crash."""
        if not self._resource.inherited:
            self._resource.check_may_wait()
            self._running.clear()
            blocking(self._native.stop)
            self._resource.close()

    def close(self) -> None:
        """Drains the node, and stops it. Ctrl-C cuts the drain short."""
        self._resource.check_may_wait()
        try:
            if self._running.is_set() and not self._resource.inherited:
                self.drain()
                self.wait_stopped()
        finally:
            self.stop()

    def __enter__(self) -> "Node":
        self._resource.check_open()
        if not self._started:
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ready(self) -> bool:
        """It has started, is not stopping, reaches its store and can start steps."""
        return blocking(self._native.ready)

    def status(self) -> ClusterStatus:
        return blocking(self._native.status)

    def settings(self) -> dict[str, str]:
        """Every setting in force. Times are milliseconds, and secrets are masked."""
        return blocking(self._native.settings)

    def reload(self) -> tuple[str, ...]:
        """Reads the `process.*` and `step.*` keys of the files again, and returns warnings."""
        return blocking(self._native.reload)

    def submit(self, process: str, document: Data, *, key: str = "", label: str = "", run_if_changed: bool = False,
               order_key: str = "", attributes: Mapping[str, str] | None = None, delay: float = 0,
               patience: float | None = 30) -> int:
        """Returns the instance's id once it is stored. The arguments are those of `Submission` and `submit_many`."""
        submission = Submission(process, document, key, label, run_if_changed, order_key, attributes, delay)
        return self.submit_many([submission], patience=patience)[0].id

    def submit_many(self, submissions: Iterable[Submission], *, patience: float | None = 30) -> tuple[Receipt, ...]:
        """Stores all or none, at most 10,000. Waits for room and for the store, and then raises `Unavailable`.

        After Ctrl-C they may still be stored. Keys make a repeat safe.
        """
        fields = [(one.process, one.document, one.key, one.label, one.run_if_changed, one.order_key,
                   dict(one.attributes or {}), seconds(one.delay)) for one in submissions]
        return blocking(self._native.submit, fields, seconds(patience))

    def signal(self, key: str, data: Data = b"") -> int | None:
        """Returns the instance that awaited the key. If none did, the signal is kept for the first that does."""
        return blocking(self._native.signal, key, data) or None

    def wait(self, id: int, timeout: float | None = None) -> Instance:
        """Returns the instance once it is neither waiting nor running. Its `state` says how it ended."""
        return self.wait_all([id], timeout)[0]

    def wait_all(self, ids: Iterable[int], timeout: float | None = None) -> list[Instance]:
        """Waits for all of them, and returns them in the order asked."""
        ids = list(ids)
        ended: dict[int, Instance] = {}
        unasked = list(dict.fromkeys(reversed(ids)))
        asked: list[int] = []
        for pause in slices(timeout):
            while True:
                # A page at a time, so that each slice costs the same however many are awaited.
                while unasked and len(asked) < _PAGE:
                    asked.append(unasked.pop())
                if not asked:
                    return [ended[id] for id in ids]
                if asked := self._wait_slice(asked, pause, ended):
                    break
        raise Timeout(f"{len(asked) + len(unasked)} instances may not have ended within {timeout} s")

    def _wait_slice(self, ids: list[int], pause: float, ended: dict[int, Instance]) -> list[int]:
        """Returns those that are still active."""
        stopped = self._native.wait_stopped(0)
        with contextlib.suppress(Unavailable):
            found = {instance.id: instance for instance in blocking(self._native.wait, ids, pause)}
            if missing := [id for id in ids if id not in found]:
                raise ConfigError(f"there is no instance {missing[0]}")
            ended |= {id: one for id, one in found.items() if one.state not in ("waiting", "running")}
        active = [id for id in ids if id not in ended]
        if active and stopped:
            raise Closed(f"the node has stopped before instance {active[0]} ended")
        return active

    def find(self, id: int) -> Instance | None:
        return next(self.instances(Filter(ids=[id])), None)

    def instances(self, which: Filter = Filter()) -> Iterator[Instance]:
        """Gives them in order of id, and reads the store a page at a time."""
        after = 0
        while page := self._page(which, after):
            yield from page
            after = page[-1].id

    def _page(self, which: Filter, after: int) -> tuple[Instance, ...]:
        selected = _native_filter(which)
        return blocking(self._native.list, selected, after, _PAGE) if selected else ()

    def count(self, which: Filter = Filter()) -> dict[InstanceState, int]:
        selected = _native_filter(which)
        return blocking(self._native.count, selected) if selected else {}

    def history(self, id: int) -> tuple[InstanceEvent, ...]:
        return blocking(self._native.history, id)

    def document(self, id: int) -> bytes | None:
        """The instance's latest document, which is its result once it has completed."""
        return blocking(self._native.document, id, False)

    def original(self, id: int) -> bytes | None:
        """The document that was submitted."""
        return blocking(self._native.document, id, True)

    def resume(self, which: Filter | int) -> int:
        """Halted and interrupted instances run their step again. Returns their number, as the next two do."""
        return self._control(self._native.resume, which)

    def restart(self, which: Filter | int) -> int:
        """Halted and interrupted instances start anew. So do finished ones, if selected by id or state."""
        return self._control(self._native.restart, which)

    def terminate(self, which: Filter | int) -> int:
        """Unfinished instances end, and their running steps are cancelled."""
        return self._control(self._native.terminate, which)

    def skip(self, which: Filter | int) -> int:
        """Halted and interrupted instances end, so that their order keys go on. Returns their number."""
        return self._control(self._native.skip, which)

    def _control(self, action: Any, which: Filter | int) -> int:
        selected = _native_filter(which)
        return int(blocking(action, selected)) if selected else 0

    def agent_status(self, agent: str) -> AgentStatus:
        """It may be a quarter of a second old."""
        return self._native.agent_status(agent)

    def trigger(self, agent: str) -> int:
        """Asks for a pass, and returns a ticket. That pass has ended once `AgentStatus.served` reaches the ticket."""
        return blocking(self._native.trigger, agent)

    def run_pass(self, agent: str, timeout: float | None = None) -> AgentStatus:
        """Triggers a pass, and waits for its end. The result's `error` and `failed` say how it went."""
        ticket = self.trigger(agent)

        def running() -> bool:
            if self.agent_status(agent).served >= ticket:
                return False
            if self._native.wait_stopped(0):
                raise Closed(f"the node has stopped before the pass of {agent} ended")
            return True

        if not sleep_while(running, timeout):
            raise Timeout(f"the pass of {agent} did not end within {timeout} s")
        return self.agent_status(agent)

    def set_paused(self, agent: str, paused: bool) -> None:
        """Pauses or resumes the agent on every node."""
        blocking(self._native.set_paused, agent, paused)

    def dead_letters(self, agent: str, *, after: str = "", limit: int = _PAGE) -> tuple[DeadLetter, ...]:
        """Returns at most 1,000, in order of key."""
        return blocking(self._native.dead_letters, agent, after, limit)

    def replay(self, agent: str, keys: Iterable[str] | None = None) -> int:
        """Asks for a pass that runs those dead letters, by default all. Returns how many there were."""
        return self._on_letters(self._native.replay, agent, keys)

    def dismiss(self, agent: str, keys: Iterable[str] | None = None) -> int:
        """Removes those dead letters, by default all. Returns how many there were."""
        return self._on_letters(self._native.dismiss, agent, keys)

    def _on_letters(self, action: Any, agent: str, keys: Iterable[str] | None) -> int:
        if isinstance(keys, str):
            raise TypeError("keys must be a list, not one str")
        listed = list(keys or ())
        return int(blocking(action, agent, listed)) if listed or keys is None else 0


def _refuse_awaitable(result: object, _: _native.Caller) -> object:
    if inspect.isawaitable(result):
        raise TypeError("the function returned an awaitable, which only covey.aio.Node awaits")
    return result


def _release(node: _native.Node, calls: Reader[Any], running: threading.Event) -> None:
    if running.is_set():
        running.clear()
        with contextlib.suppress(Error):  # The log has the cause.
            node.drain()
            node.wait_stopped(_EXIT_GRACE)
    # With this closed, the node does not wait for a cancelled step that goes on regardless.
    calls.close()
    node.stop()
    node.close_api()
