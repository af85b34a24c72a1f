"""Checks the rules of order, limits and once-only work against what steps noted as they ran."""

import collections
import itertools
from typing import Any, Iterator, NamedTuple


class Note(NamedTuple):
    """A line of the ledger: the start or the end of one run of a step."""

    time: float
    word: str
    step: str
    instance: int
    run: str


def check_once(kind: str, expected: list[str], found: list[str]) -> Iterator[str]:
    counts = collections.Counter(found)
    for name in sorted({*expected, *counts}):
        if counts[name] != (name in expected):
            yield f"{kind} {name} has {counts[name]} instances"


def check_order(instances: list[dict[str, Any]], notes: list[Note]) -> Iterator[str]:
    """Labels rise in the order of submission. No note of an instance may follow one of a later instance."""
    rows = {row["id"]: row for row in instances if row["order_key"]}
    latest: dict[str, str] = {}
    for note in notes:
        if row := rows.get(note.instance):
            if row["label"] < latest.get(row["order_key"], ""):
                yield f"{row['label']} ran after {latest[row['order_key']]} had begun"
            latest[row["order_key"]] = row["label"]


def most_at_once(notes: list[Note]) -> int:
    """A run that was killed has no end, and counts only at its start."""
    ended = {note.run for note in notes if note.word == "end"}
    changes = ((-1,) if note.word == "end" else (1,) if note.run in ended else (1, -1) for note in notes)
    return max(itertools.accumulate(itertools.chain.from_iterable(changes)), default=0)


def most_in_a_second(notes: list[Note]) -> int:
    recent: collections.deque[float] = collections.deque()
    most = 0
    for note in notes:
        if note.word == "start":
            recent.append(note.time)
            while recent[0] <= note.time - 1:
                recent.popleft()
            most = max(most, len(recent))
    return most


def check_repeats(instance: dict[str, Any], notes: list[Note]) -> Iterator[str]:
    starts = collections.Counter(note.step for note in notes if note.word == "start")
    interruptions = sum(event["outcome"] == "interrupted" for event in instance["history"])
    if starts.total() - len(starts) > interruptions:
        yield f"instance {instance['id']} started {dict(starts)}, after {interruptions} interruptions"
