"""Events and results. Times are seconds, and instants are as `time.time()` gives them.

The native module fills these classes by position, so their fields keep their order.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ._native import Caller

Data = str | bytes | bytearray | memoryview
"""What can be sent or stored. A `str` goes as UTF-8. What comes back is always `bytes`."""


@dataclass(frozen=True, slots=True)
class Member:
    """Members are equal if their ids are. A restarted process is a new member."""

    id: int
    name: str = field(default="", compare=False)
    site: str = field(default="", compare=False)
    """Set only on a member of another site."""
    endpoint: tuple[str, int] | None = field(default=None, compare=False)
    metadata: dict[str, str] = field(default_factory=dict, compare=False)
    observer: bool = field(default=False, compare=False)
    eligible: bool = field(default=True, compare=False)

    def __str__(self) -> str:
        return (self.name or f"#{self.id}") + (f"@{self.site}" if self.site else "")


@dataclass(frozen=True, slots=True)
class SiteMaster:
    """As an addressee: whichever member relays for that site."""

    site: str


@dataclass(frozen=True, slots=True, order=True)
class ViewId:
    number: int
    creator: int


@dataclass(frozen=True, slots=True)
class Departure:
    member: Member
    reason: Literal["left", "crashed", "unreachable", "separated"]


@dataclass(frozen=True, slots=True)
class View:
    """The group's members, oldest first, and what has changed since the previous view."""

    id: ViewId
    members: tuple[Member, ...] = ()
    joined: tuple[Member, ...] = ()
    departed: tuple[Departure, ...] = ()
    changed: tuple[Member, ...] = ()
    """Those that have changed their metadata or eligibility, or have resigned."""
    subgroups: tuple[tuple[Member, ...], ...] = ()
    """The groups that a merge has united."""
    transitional: tuple[Member, ...] = ()
    """With FLUSH: those that come from the same previous view as this member."""

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Member]:
        return iter(self.members)

    def __contains__(self, member: object) -> bool:
        """Takes a `Member` or a name."""
        return member in (self.names if isinstance(member, str) else self.members)


@dataclass(frozen=True, slots=True)
class ReplyTo:
    """Says where a reply goes. It may be kept, and answered later."""

    member: int
    request: int
    site: str
    fork: str


@dataclass(frozen=True, slots=True)
class Message:
    sender: Member
    data: bytes
    multicast: bool = False
    reply_to: ReplyTo | None = None
    """Set if the sender waits for a reply."""
    sent_in: ViewId | None = None
    """With FLUSH: the view in which it was sent."""


@dataclass(frozen=True, slots=True)
class Suspicion:
    member: Member
    suspected: bool


@dataclass(frozen=True, slots=True)
class Sites:
    """With RELAY2: the sites that can be reached, this member's own included."""

    sites: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SiteLoss:
    """With RELAY2: messages from or to that site may have been lost."""

    site: str


@dataclass(frozen=True, slots=True)
class Elected:
    """This member leads. In an `Election`, the term is the fencing token."""

    term: int


@dataclass(frozen=True, slots=True)
class Deposed:
    """This member leads no more. It overtakes the events that are waiting."""


Event = View | Message | Suspicion | Sites | SiteLoss | Elected | Deposed


@dataclass(frozen=True, slots=True)
class Replies:
    """The outcome of a group request."""

    answers: dict[Member, bytes]
    """In the order of arrival."""
    departed: tuple[Member, ...]
    silent: tuple[Member, ...]


@dataclass(frozen=True, slots=True)
class StatePiece:
    data: bytes
    first: bool
    """Forget any earlier state, or part of one."""
    last: bool
    """The state is whole. This piece is empty."""


@dataclass(frozen=True, slots=True)
class StateCandidate:
    """One of the states that meet in a merge."""

    members: tuple[Member, ...]
    summary: bytes
    had_leader: bool
    history: int


@dataclass(frozen=True, slots=True)
class Holder:
    """Who has a lock, or leads an election."""

    member: int
    name: str
    value: bytes
    token: int


@dataclass(frozen=True, slots=True)
class MapChange:
    key: str
    value: bytes | None
    """None if the key was removed."""
    revision: int


@dataclass(frozen=True, slots=True)
class MapUpdate:
    reset: bool
    """Forget what earlier updates said: these are all the keys that there are."""
    changes: tuple[MapChange, ...]


@dataclass(frozen=True, slots=True)
class Voter:
    name: str
    admitted: bool
    present: bool
    leader: bool


InstanceState = Literal["waiting", "running", "halted", "interrupted", "completed", "terminated"]


@dataclass(frozen=True, slots=True)
class Submission:
    process: str
    document: Data
    key: str = ""
    """If set, a repeat stores nothing, and another document under the key is a `KeyConflict`."""
    label: str = ""
    run_if_changed: bool = False
    """Another document under a known key starts a new instance."""
    order_key: str = ""
    """If set, the instance starts only once every earlier one with this key has finished."""
    attributes: Mapping[str, str] | None = None
    delay: float = 0
    """The seconds until it starts."""


@dataclass(frozen=True, slots=True)
class Receipt:
    id: int
    duplicate: bool
    """Nothing was stored, since instance `id` has this key and document."""
    purged: InstanceState | None
    """How that instance ended, if it has been purged since."""
    warning: str


@dataclass(frozen=True, slots=True)
class Instance:
    id: int
    process: str
    key: str
    label: str
    state: InstanceState
    node: str
    queue: int
    step: int
    step_name: str
    error: str
    submitted: float
    updated: float
    version: int
    waits_because: str
    order_key: str
    attributes: dict[str, str] = field(hash=False)


@dataclass(frozen=True, slots=True)
class InstanceEvent:
    """One line of an instance's history."""

    time: float
    node: str
    step: str
    outcome: str
    took: float
    detail: str


@dataclass(frozen=True, slots=True)
class Job:
    """One record for an agent to work on."""

    key: str
    data: bytes = b""
    attempt: int = 1


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """A job that failed too often."""

    job: Job
    error: str
    node: str
    time: float


@dataclass(frozen=True, slots=True)
class AgentStatus:
    """An agent across the whole cluster. The figures are those of the latest pass."""

    id: str
    state: str
    holder: str
    error: str
    passes: int
    served: int
    """The latest ticket whose pass has ended."""
    faulted: int
    """The latest ticket whose pass ended early or left dead letters."""
    done: int
    pending: int
    failed: int
    dead_letters: int
    rate: float
    last_key: str


@dataclass(frozen=True, slots=True)
class NodeStatus:
    name: str
    site: str
    state: Literal["active", "throttled", "suspect", "draining"]
    reason: str
    threads: int
    completed: int


@dataclass(frozen=True, slots=True)
class ClusterStatus:
    store: str
    nodes: tuple[NodeStatus, ...]
    warnings: tuple[str, ...]
    counters: dict[str, int]


@dataclass(frozen=True, slots=True)
class Call:
    """For the package's own use: one of Covey's threads waits for a Python function."""

    name: str
    arguments: tuple[Any, ...]
    caller: "Caller"
