"""A member of a group, and its forks."""

import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from . import _native, _threads
from ._lifetime import Resource, prepare_to_open
from ._port import HANDOVER_SECONDS, Answerer, Port, check_handlers
from ._reader import Handler, Reader, answer, sleep_while
from ._threads import blocking, seconds, slices
from .errors import ConfigError, Error, NotMember, Timeout, WouldDeadlock
from .state import State, Transfers
from .values import Call, Data, Event, Member, Message, View

PUSHES_UNREAD = ("a member gives its state only while it reads its events. "
                 "Push from another thread or task than the one that reads them")


class StateMachine(Protocol):
    """The application's own replicated state at a voter, for `Coordination.execute` and `query`.

    The calls come one at a time on a thread of their own, and may not use the channel. A result may depend only on
    the state and the command. An exception fails the channel, so report a bad command in the result.
    """

    name: str
    """The same at all voters."""

    def apply(self, __command: bytes) -> Data: ...
    def query(self, __question: bytes) -> Data: ...
    def snapshot(self) -> Data: ...
    def restore(self, __snapshot: bytes) -> object: ...


def _serve_machine(machine: StateMachine, calls: Reader[Any], channel: Resource) -> None:
    def run(call: Call) -> None:
        def method(*arguments: bytes) -> list[Data]:
            result = getattr(machine, call.name)(*arguments)
            return [] if call.name == "restore" else [result]
        _threads.local.answering = channel
        answer(call, method, f"{call.name} of the state machine")
    calls.run = run
    calls.serve("covey-machine")


class Channel(Port):
    """One member of one group. `with` connects it, and closes it.

    Iterate it to get its events, or give it handlers, which then run on one thread of its own. `on_event` gets
    what no other handler takes. What `on_request` returns, unless that is None, is the reply. A handler's exception
    is logged and goes to `on_error`, as does a failure of the channel.

    Events that nobody reads hold up the group's senders.
    """

    def __init__(self, stack: str | os.PathLike[str] = "udp", *, cluster: str, name: str = "",
                 metadata: Mapping[str, str] | None = None, variables: Mapping[str, object] | None = None,
                 peers: Iterable[tuple[str, int]] = (), quorum: int = 0, observer: bool = False, eligible: bool = True,
                 join_only: bool = False, linger: float = 5, state: State | None = None,
                 state_machine: StateMachine | None = None, on_message: Handler[Message] = None,
                 on_request: Answerer = None, on_view: Handler[View] = None, on_event: Handler[Event] = None,
                 on_error: Handler[BaseException] = None) -> None:
        check_handlers(on_error, on_message=on_message, on_request=on_request, on_view=on_view, on_event=on_event)
        if not isinstance(quorum, int) or quorum < 0:
            raise ConfigError(f"quorum must be a number of members, not {quorum!r}")
        peers = list(peers)
        if not all(isinstance(peer, (tuple, list)) and list(map(type, peer)) == [str, int] for peer in peers):
            raise ConfigError(f"peers must be pairs of an IP address and a port, not {peers!r}")
        reader: Reader[Event] = Reader()
        calls: Reader[Any] | None = None if state_machine is None else Reader()
        options = dict(
            stack=os.fspath(stack), cluster=cluster, name=name, metadata=dict(metadata or {}),
            variables=as_settings(variables), peers=peers, quorum=quorum, observer=observer, eligible=eligible,
            join_only=join_only, linger=seconds(linger), log=prepare_to_open(), events=reader.mailbox, state=state,
            summarizes=state and state.summarize, chooses=state and state.choose, machine=calls and calls.mailbox,
            machine_name="" if state_machine is None else state_machine.name)
        native = blocking(lambda: _native.Channel(**options))

        def release() -> None:
            native.close()
            if calls:
                calls.close()

        self._port = self._channel = native
        self._reader = reader
        self._resource = Resource(self, f"the channel of {cluster}", release, reader)
        self._transfers = Transfers(state) if state else None
        self._connecting = False
        self._unreadable = "it is not connected. Use `with`, or call connect"
        self.member = native.member()
        reader.term = native.term_function()
        if self._transfers:
            reader.run = self._transfers.run
        if calls and state_machine is not None:
            _serve_machine(state_machine, calls, self._resource)
        self._serve_handlers(on_message, on_request, on_view, on_event, on_error)

    def connect(self, timeout: float | None = 30) -> None:
        """Joins the group, or founds it. If that fails or is interrupted, the channel is closed."""
        if self._connecting:
            raise Error("connect was called twice")
        self._connecting = True
        if not self._handlers_ended:
            self._unreadable = ""
        try:
            blocking(self._channel.connect, seconds(timeout))
        except Exception:
            self._resource.close()
            raise
        except BaseException:
            self._resource.close_soon()
            raise

    def __enter__(self) -> "Channel":
        self._resource.check_open()
        if not self._connecting:
            self.connect()
        return self

    def fork(self, name: str, *, on_message: Handler[Message] = None, on_request: Answerer = None,
             on_view: Handler[View] = None, on_event: Handler[Event] = None,
             on_error: Handler[BaseException] = None) -> "Fork":
        """Opens a named channel on this one's stack, which needs FORK. Open it before `connect` to miss nothing."""
        check_handlers(on_error, on_message=on_message, on_request=on_request, on_view=on_view, on_event=on_event)
        fork = Fork(self, name)
        fork._serve_handlers(on_message, on_request, on_view, on_event, on_error)
        return fork

    def await_state(self, timeout: float | None = None) -> None:
        """Waits until the group's state has come, or there is none. Events that came before it stay to be read."""
        reader, caller = self._reader, threading.get_ident()
        if reader.owner == caller or (reader.owner is None and not self._handlers_ended):
            for pause in slices(timeout, 0.01):
                if self._take_state():
                    return
                reader.wait(pause)
        elif sleep_while(lambda: not self._has_state(), timeout):
            return
        raise Timeout(f"the state did not come within {timeout} s")

    def _has_state(self) -> bool:
        if self.closed or not self._connecting:
            self._raise("closed" if self.closed else "not_member", "the wait for the state")
        self._check_failure()
        return self._channel.has_state()

    def _take_state(self) -> bool:
        """For the reader of the events: goes on with a transfer. True if that is complete."""
        if self._has_state() or not self._transfers:
            return True
        self._reader.mailbox.take(self._reader.pending)
        if self._has_state():
            return True
        before = self._transfers.taken
        self._reader.run_call_ahead()
        return self._transfers.taken > before

    @property
    def leading(self) -> bool:
        """As of this instant."""
        return self.term != 0

    @property
    def term(self) -> int:
        """While this member leads, the number of the view in which it took the lead. Otherwise zero."""
        return self._reader.term()

    @property
    def leader(self) -> Member | None:
        leader = self._channel.leader()
        return next((member for member in self.view if member.id == leader), None)

    def resign(self) -> None:
        """Gives up the lead, if this member has it. Raises `NotMember`, and goes on leading, if no other can."""
        status = self._channel.resign()
        if status == "not_member":
            raise NotMember("no other member can take the lead")
        self._check(status, "resigning")

    def set_eligible(self, eligible: bool) -> None:
        """Says whether this member may lead. A leader that becomes ineligible stops before this returns."""
        self._check(self._channel.set_eligible(eligible), "changing the eligibility")

    def set_metadata(self, metadata: Mapping[str, str]) -> None:
        """Replaces this member's metadata, of at most 4096 bytes. All members see it in a later view."""
        self._check(self._channel.set_metadata(dict(metadata)), "changing the metadata")

    def declare_missing_dead(self) -> None:
        """Lets a view below the majority have a leader. If the missing are alive after all, they may have one too."""
        self._channel.declare_missing_dead()

    def introduce(self, host: str, port: int) -> None:
        """Tells discovery the IP address and port of another member. Groups that meet this way merge."""
        self._channel.introduce(host, port)

    def counters(self) -> dict[str, int]:
        """Every layer's counters, as `LAYER.name`."""
        return blocking(self._channel.counters)

    def metrics(self) -> str:
        """The counters, the view's size, the leadership and the windows, in Prometheus' text format."""
        return blocking(self._channel.metrics)

    def take_site_offline(self, site: str) -> None:
        """From a moment later, no member of this site exchanges messages with that one."""
        self._switch_site(site, True)

    def bring_site_online(self, site: str) -> None:
        self._switch_site(site, False)

    def offline_sites(self) -> tuple[str, ...]:
        return self._channel.offline_sites()

    def push_state(self, site: str, timeout: float | None = 600) -> None:
        """Replaces the state of every member of that site with this member's, and waits until all have it.

        The state is read where the events are, so handlers or another thread must be reading them.
        """
        if self._transfers and not sleep_while(self._lacks_other_reader, HANDOVER_SECONDS):
            raise WouldDeadlock(PUSHES_UNREAD)
        blocking(self._channel.push_state, site, seconds(timeout))

    def _lacks_other_reader(self) -> bool:
        return not self.closed and self._reader.owner in (None, threading.get_ident())

    def _switch_site(self, site: str, offline: bool) -> None:
        status = self._channel.set_site_offline(site, offline)
        if status == "not_member":
            raise NotMember(f"no other site is named {site!r}")
        self._check(status, "switching the site")

    @property
    def undelivered_bytes(self) -> int:
        """After `close`: how much it gave up, because that had not been confirmed by the end of `linger`."""
        return self._channel.undelivered_bytes()

    def _check(self, status: str | None, what: str) -> None:
        if status:
            self._raise(status, what)


class Fork(Port):
    """A named channel that shares a main channel's stack and views, and has its own flow control.

    `Channel.fork` opens one. It closes with the main channel.
    """

    def __init__(self, channel: Channel, name: str) -> None:
        self.name = self._fork = name
        self.member = channel.member
        self._main = channel
        self._channel = channel._channel
        self._reader = Reader()
        self._port = _native.Fork(self._channel, name, self._reader.mailbox)
        self._resource = Resource(self, f"the fork {name}", self._port.close, self._reader, channel._resource)


def as_settings(values: Mapping[str, object] | None) -> dict[str, str]:
    """Writes numbers, flags and paths as a properties file would."""
    texts = {}
    for key, value in (values or {}).items():
        if not isinstance(value, (str, int, float, os.PathLike)):
            raise TypeError(f"{key} must be a string, number, bool or path, not {type(value).__name__}")
        texts[key] = (str(value).lower() if isinstance(value, bool)
                      else os.fspath(value) if isinstance(value, os.PathLike) else str(value))
    return texts
