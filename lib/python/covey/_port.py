"""The sends and requests of a channel or a fork."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Literal, NoReturn

from . import _native
from ._reader import Handler, check_plain, sleep_while
from ._stream import Stream
from ._threads import SLICE, blocking, seconds, slices
from .errors import Closed, ConfigError, Error, Failed, Full, NotMember, Timeout, TooLarge, WouldDeadlock
from .values import Data, Event, Member, Message, Replies, ReplyTo, SiteMaster, View, ViewId

Address = Member | SiteMaster | str | None
"""A `str` is the name of a member of the view. None, as of a missing leader, names nobody."""
Wait = Literal["first", "majority", "all"]
Answerer = Callable[[Message], Data | None] | None
SendFlags = tuple[bool, bool, bool]
"""`unreliable`, `no_loopback` and `this_site_only`."""

HANDOVER_SECONDS = 1
"""How long a reader that asks its own member waits for another reader, which it may just have started."""
ASKS_ITSELF = ("this member cannot answer its own request while the reader of its events waits for that. "
               "Ask from another thread or task, or with loopback=False")

_WAITS = ("first", "majority", "all")
_NO_ROOM = ("full", "timed_out")
_ERRORS: dict[str, tuple[type[Error], str]] = {
    "full": (Full, "there is no room"),
    "timed_out": (Timeout, "the time has passed"),
    "not_member": (NotMember, "the addressee is not in the view, has left it, or has declined"),
    "too_large": (TooLarge, "it is over the size limit"),
    "closed": (Closed, "the channel has closed"),
}


class Port(Stream[Event]):
    """Any thread may send. Timeouts are seconds, and None stands for ever."""

    member: Member
    """This member as it was opened. Its present metadata are in `view`."""
    _port: "_native._Port"
    _channel: _native.Channel
    _fork = ""
    _view = View(ViewId(0, 0))
    _by_name: tuple[View | None, dict[str, list[Member]]] = (None, {})

    @property
    def view(self) -> View:
        """The latest view, which may not have been read yet. It is empty before `connect`."""
        view = self._view
        if newer := self._port.view(view.id.number):
            view = self._view = newer
        return view

    def multicast(self, data: Data, *, timeout: float | None = 30, unreliable: bool = False,
                  loopback: bool = True, this_site_only: bool = False) -> None:
        """Queues a message for the whole group. Waits for room, and then raises `Timeout`."""
        if self._port.send(None, "", data, unreliable, not loopback, this_site_only, 0, None):
            self._send(None, "", data, (unreliable, not loopback, this_site_only), timeout)

    def send(self, to: Address, data: Data, *, timeout: float | None = 30, unreliable: bool = False) -> None:
        """Queues a message for one member. Waits for room, and then raises `Timeout`."""
        member, site = self._address(to)
        if self._port.send(member, site, data, unreliable, False, False, 0, None):
            self._send(member, site, data, (unreliable, False, False), timeout)

    def reply(self, to: Message | ReplyTo, data: Data) -> None:
        """Answers a request, and never waits. It does nothing if the asker has left the view."""
        target = to.reply_to if isinstance(to, Message) else to
        if target is None:
            raise ConfigError("this message is no request; its reply_to is None")
        if target.fork != self._fork:
            raise ConfigError("a request must be answered on the channel or fork on which it came")
        status = self._port.reply(target.member, target.request, target.site, target.fork, data)
        if status and status != "not_member":
            self._raise(status, "the reply")

    def request(self, to: Address, data: Data, *, timeout: float | None = 30) -> bytes:
        """Asks one member, and returns its answer."""
        member, site = self._address(to)
        if member == self.member.id:
            self._await_other_reader()
        status, answer = blocking(self._port.request, member, site, data, seconds(timeout))
        if status:
            self._raise(status, f"the request to {to}")
        return answer

    def request_group(self, data: Data, *, wait: Wait = "all", timeout: float | None = 30,
                      loopback: bool = True) -> Replies:
        """Asks the present view, apart from its observers. If too few answer, the error has the `replies` so far."""
        if wait not in _WAITS:
            raise ConfigError(f"wait must be 'first', 'majority' or 'all', not {wait!r}")
        before = self.view
        if loopback and self._needs_own_answer(wait):
            self._await_other_reader()
        status, answers, departed, silent = blocking(
            self._port.request_group, data, _WAITS.index(wait), not loopback, seconds(timeout))
        known = {member.id: member for view in (before, self.view) for member in view}

        def members(ids: tuple[int, ...]) -> tuple[Member, ...]:
            return tuple(known.get(id) or Member(id) for id in ids)

        replies = Replies({members((id,))[0]: answer for id, answer in answers}, members(departed), members(silent))
        if status:
            missing = ", ".join(map(str, (replies.silent + replies.departed)[:10]))
            self._raise(status, f"the group request (no answer from {missing})" if missing else "the group request",
                        replies)
        return replies

    def _address(self, to: Address) -> tuple[int, str]:
        if isinstance(to, Member):
            return to.id, to.site
        if isinstance(to, SiteMaster):
            return 0, to.site
        if to is None:
            raise NotMember("the addressee is None, as when there is no leader")
        if not isinstance(to, str):
            raise TypeError(f"an addressee must be a Member, a name or a SiteMaster, not {type(to).__name__}")
        found = self._named(to)
        if len(found) > 1:
            raise ConfigError(f"{len(found)} members are named {to!r}; take one from the view")
        if not found:
            raise NotMember(f"no member of the view is named {to!r}")
        return found[0].id, ""

    def _named(self, name: str) -> list[Member]:
        view = self.view
        indexed, index = self._by_name
        if indexed is not view:
            index = {}
            for member in view:
                index.setdefault(member.name, []).append(member)
            self._by_name = view, index
        return index.get(name, [])

    def _send(self, member: int | None, site: str, data: Data, flags: SendFlags, timeout: float | None) -> None:
        reads = self._reader.owner == threading.get_ident()
        for pause in slices(timeout, 0.002 if reads else SLICE):
            if self._try_send(member, site, data, flags, pause, reads):
                return
        self._raise("timed_out", "the wait for room to send")

    def _try_send(self, member: int | None, site: str, data: Data, flags: SendFlags, pause: float, reads: bool) -> bool:
        """A caller that also `reads` may overdraw the window, since waiting would not make room."""
        mailbox = self._reader.mailbox if reads else None
        status = self._port.send(member, site, data, *flags, pause, mailbox)
        if status and status not in _NO_ROOM:
            self._raise(status, "the send")
        return not status

    def _needs_own_answer(self, wait: Wait) -> bool:
        asked = sum(not member.observer for member in self.view)
        return not self.member.observer and (wait == "all" or asked <= (2 if wait == "majority" else 1))

    def _await_other_reader(self) -> None:
        if not sleep_while(lambda: self._reader.owner == threading.get_ident(), HANDOVER_SECONDS):
            raise WouldDeadlock(ASKS_ITSELF)

    def _check_failure(self) -> None:
        try:
            self._channel.check()
        except Exception as cause:
            if self._resource.inherited:
                raise
            raise Failed(f"the channel has failed: {cause}") from None

    def _raise(self, status: str, what: str, replies: Replies | None = None) -> NoReturn:
        kind, reason = _ERRORS.get(status, (Error, status))
        if kind is Closed:
            self._check_failure()
        elif kind is NotMember and not self.view:
            reason = "the channel is not connected"
        elif kind is NotMember and replies:
            reason = "too few members are left to answer"
        elif status in _NO_ROOM and self._reader.mailbox.full():
            reason += ", and this member's own events are not being read"
        error = kind(f"{what} failed: {reason}")
        error.replies = replies
        raise error

    def _serve_handlers(self, on_message: Handler[Message], on_request: Answerer, on_view: Handler[View],
                        on_event: Handler[Event], on_error: Handler[BaseException]) -> None:
        port = weakref.ref(self)

        def dispatch(event: Any) -> None:
            kind = type(event)
            if kind is Message and on_request and event.reply_to:
                if (answer := on_request(event)) is not None and (open_port := port()) and not open_port.closed:
                    open_port.reply(event, answer)
            elif kind is Message and on_message:
                on_message(event)
            elif kind is View and on_view:
                on_view(event)
            elif on_event:
                on_event(event)

        if on_message or on_request or on_view or on_event:
            self._serve(dispatch, on_error)


def check_handlers(on_error: object, **handlers: object) -> None:
    check_plain(on_error=on_error, **handlers)
    if on_error and not any(handlers.values()):
        raise ConfigError("on_error needs other handlers. Without them, iterating raises the errors")
