"""Decides whether a history of operations could have come from one copy of the data, used one call at a time."""

import collections
import dataclasses
import itertools


@dataclasses.dataclass(eq=False)
class Operation:
    kind: str
    key: str
    arguments: tuple
    begin: int
    end: int = None  # None if its caller never learned the result. It may then take effect at any later time, or never.
    result: tuple = None


def read_history(lines):
    """The operations in history_client's output, without those that are known to have had no effect."""
    operations = {}
    for word, name, time, *rest in map(str.split, lines):
        if word == "begin":
            operations[name] = Operation(rest[0], rest[1], tuple(rest[2:]), int(time))
        elif rest == ["failed"]:
            del operations[name]
        else:
            operations[name].end, operations[name].result = int(time), tuple(rest)
    return [each for each in operations.values() if each.end is not None or each.kind in ("put", "cas", "add")]


def _step(value, operation):
    """The value after the operation, and the result that its caller must have had."""
    if operation.kind == "put":
        return operation.arguments[0], "ok"
    if operation.kind == "cas":
        return (operation.arguments[1], "yes") if (value or "none") == operation.arguments[0] else (value, "no")
    if operation.kind == "add":
        return (value or 0) + 1, str((value or 0) + 1)
    return value, str(value or ("none" if operation.kind == "get" else 0))


def _successors(state, running, endless):
    """A state is a value, the running operations that have taken effect, and the endless ones that have."""
    value, done, used = state
    for operation in running - done:
        after, result = _step(value, operation)
        if (result,) == operation.result:
            yield after, done | {operation}, used
    alike = {(operation.kind, operation.arguments): operation for operation in endless if operation not in used}
    for operation in alike.values():
        yield _step(value, operation)[0], done, used | {operation}


def _states_after(states, ending, running, endless):
    """The states in which `ending` has taken effect. Of two that differ only in what is used, it keeps the freer."""
    seen, found, queue = collections.defaultdict(list), [], collections.deque(sorted(states, key=lambda s: len(s[2])))
    while queue:
        value, done, used = state = queue.popleft()
        if any(earlier <= used for earlier in seen[value, done]):
            continue
        seen[value, done].append(used)
        if ending in done:
            found.append((value, done - {ending}, used))
        else:
            queue.extend(_successors(state, running, endless))
    return found


def _first_impossible(operations):
    events = [(each.begin, False, each) for each in operations]
    events += [(each.end, True, each) for each in operations if each.end is not None]
    states, running, endless = [(None, frozenset(), frozenset())], set(), []
    for _, ends, operation in sorted(events, key=lambda event: event[:2]):
        if operation.end is None:
            endless.append(operation)
        elif not ends:
            running.add(operation)
        elif states := _states_after(states, operation, running, endless):
            running.remove(operation)
        else:
            return operation
    return None


def _first_overlap(locks):
    holds = sorted((tuple(map(int, each.result)), each.begin, each) for each in locks)
    for ((token, _, last), _, _), ((later_token, first, _), _, later) in itertools.pairwise(holds):
        if token == later_token or first <= last:
            return later
    return None


def find_violation(operations):
    """An operation whose result no order can explain, or None. Holders of the lock must come in the order of tokens."""
    by_key = collections.defaultdict(list)
    for operation in operations:
        by_key[operation.key].append(operation)
    faults = [_first_overlap(by_key.pop("l", [])), *map(_first_impossible, by_key.values())]
    return next(filter(None, faults), None)
