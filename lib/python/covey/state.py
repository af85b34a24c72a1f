"""The application's side of STATE_TRANSFER."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ._reader import answer, check_plain
from .errors import ConfigError
from .values import Call, Data, StateCandidate, StatePiece

_PIECE_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class State:
    """How a member hands its state to a joiner, and takes it as one.

    The functions run where the channel's events are read, in their order, so they may use live data.
    """

    get: Callable[[], Data | Iterable[Data]]
    """Gives the whole state, or its pieces. No multicast is delivered until the last has been taken."""
    set: Callable[[bytes], object] | None = None
    """Replaces the state with a whole one."""
    on_piece: Callable[[StatePiece], object] | None = None
    """In place of `set`: takes the pieces one by one."""
    on_lost: Callable[[], object] | None = None
    """This member's state lost a merge. It is still whole here, and is replaced next."""
    summarize: Callable[[], Data] | None = None
    """At most 4 KiB about this member's state, for `choose`."""
    choose: Callable[[Sequence[StateCandidate]], int] | None = None
    """After a merge: the index of the state that all will keep. Covey's own choice is the first."""

    def __post_init__(self) -> None:
        check_plain(**vars(self))
        if (self.set is None) == (self.on_piece is None):
            raise ConfigError("a State needs either set or on_piece")


def _as_bytes(data: Data) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(memoryview(data))


def _pieces(state: Data | Iterable[Data]) -> Iterator[bytes]:
    if isinstance(state, (str, bytes, bytearray, memoryview)):
        whole = _as_bytes(state)
        return (whole[start:start + _PIECE_BYTES] for start in range(0, len(whole), _PIECE_BYTES))
    if isinstance(state, dict):
        raise TypeError("a state must be str, bytes or pieces of those, not a dict; encode it first")
    # An empty piece would be taken for the end.
    return filter(None, map(_as_bytes, state))


class Transfers:
    """Answers a channel's calls about its state. Each has the name of a method here."""

    def __init__(self, state: State) -> None:
        self.taken = 0
        """How many whole states have come."""
        self._state = state
        self._source: Iterator[bytes] = iter(())
        self._received = io.BytesIO()

    def run(self, call: Call) -> None:
        answer(call, getattr(self, f"_{call.name}"), "a function of the State")

    def _open(self) -> list[Data]:
        self._source = _pieces(self._state.get())
        return []

    def _read(self) -> list[Data]:
        return [next(self._source, b"")]

    def _write(self, piece: StatePiece) -> list[Data]:
        if self._state.on_piece:
            self._state.on_piece(piece)
        elif self._state.set:
            if piece.first:
                self._received = io.BytesIO()
            self._received.write(piece.data)
            if piece.last:
                whole, self._received = self._received, io.BytesIO()
                self._state.set(whole.getvalue())
        self.taken += piece.last
        return []

    def _lose(self) -> list[Data]:
        if self._state.on_lost:
            self._state.on_lost()
        return []

    def _summarize(self) -> list[Data]:
        return [self._state.summarize() if self._state.summarize else b""]

    def _choose(self, candidates: Sequence[StateCandidate]) -> list[Data]:
        index = self._state.choose(candidates) if self._state.choose else 0
        return [str(range(len(candidates))[index])]
