"""Compares what the store recorded with what was acknowledged, what ran, and which faults there were."""

import collections
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple

STEPS = ("one", "two")


class Event(NamedTuple):
    time: float
    node: str
    step: str
    outcome: str


@dataclass
class Fault:
    kind: str
    target: str
    began: float
    ended: float


@dataclass
class Instance:
    """Its process is named after its recovery level, and its first document is its key."""

    id: int
    process: str
    key: str
    state: str
    submitted: float
    document: str
    history: list[Event] = field(default_factory=list)


def audit(acknowledged: dict[str, int], instances: list[Instance], runs: dict[int, list[str]],
          faults: list[Fault]) -> list[str]:
    """Returns one line for each thing that must not be. `runs` has the steps that each instance started."""
    stored = {(instance.key, instance.id) for instance in instances}
    findings = [f"instance {number} ({key}) is lost" for key, number in acknowledged.items() - stored]
    findings += [f"instance {number} ({key}) is one too many" for key, number in stored - acknowledged.items()]
    findings += [f"instance {number} ran, but is not stored" for number in runs.keys() - acknowledged.values()]
    for instance in instances:
        for finding in (*check_course(instance, runs.get(instance.id, [])), *check_causes(instance, faults)):
            findings.append(f"instance {instance.id}: {finding}")
    return findings


def check_course(instance: Instance, runs: list[str]) -> Iterator[str]:
    """Replays the history. A step has run once for each `ok`, and may have for each interruption."""
    ahead = list(STEPS)
    finished: collections.Counter[str] = collections.Counter()
    interrupted: collections.Counter[str] = collections.Counter()
    expected = "completed"
    for event in instance.history:
        if event.outcome == "ok" and ahead[:1] == [event.step]:
            finished[ahead.pop(0)] += 1
        elif event.outcome == "interrupted" and ahead:
            interrupted[ahead[0]] += 1
            if instance.process == "restart":
                ahead = list(STEPS)
            elif instance.process == "terminate":
                ahead, expected = [], "terminated"
        elif event.outcome != "resumed" or not ahead:
            yield f"'{event.step} {event.outcome}' on {event.node} is out of turn"
    if instance.state != expected or ahead:
        yield f"it is {instance.state}, with the steps {ahead} left"
    elif expected == "completed" and instance.document != " ".join((instance.key, *STEPS)):
        yield f"its result is '{instance.document}'"
    for step in STEPS:
        if not finished[step] <= runs.count(step) <= finished[step] + interrupted[step]:
            yield f"step {step} ran {runs.count(step)} times: {finished[step]} ok, {interrupted[step]} interrupted"


def cause_of(event: Event, since: float, faults: list[Fault]) -> Fault | None:
    """The latest fault that struck the event's node between `since` and the event."""
    struck = [fault for fault in faults if fault.target == event.node and fault.began <= event.time]
    return struck[-1] if struck and struck[-1].ended >= since else None


def check_causes(instance: Instance, faults: list[Fault]) -> Iterator[str]:
    since = instance.submitted
    for event in instance.history:
        if event.outcome == "interrupted" and not cause_of(event, since, faults):
            yield f"it was interrupted on {event.node}, which had no fault then"
        since = event.time
