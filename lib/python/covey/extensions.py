"""Steps and agents that are written in Python."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native, _threads
from ._reader import answer
from .errors import ConfigError
from .values import Call, Data, Job


@dataclass(frozen=True, slots=True)
class _Cancellable:
    _caller: _native.Caller = field(repr=False)

    @property
    def cancelled(self) -> bool:
        """The result will be thrown away, so a long function should ask now and then, and return."""
        return self._caller.cancelled()


@dataclass(frozen=True, slots=True)
class Step(_Cancellable):
    """What one run of a step works on."""

    instance: int
    node: str
    process: str
    name: str
    position: int
    attempt: int
    """Rises with each retry, and after a node died during the step."""
    error: str
    """For an on-fault step, what went wrong."""
    document: bytes
    attributes: dict[str, str]
    """The instance's. The step may change them, and the changes are saved if it succeeds."""


@dataclass(frozen=True, slots=True)
class Criteria(_Cancellable):
    """Which agent a call is for."""

    id: str
    node: str
    parameters: dict[str, str]
    """The `agent.ID.parameter.*` keys."""


Service = Callable[[Step], Data | None | Awaitable[Data | None]]
"""Returns the next document, or None to keep the present one. It fails by raising, and runs on several threads."""


@dataclass(frozen=True, kw_only=True)
class Agent:
    """Each function fails by raising. A node's SQL or command keys take the place of the function they stand for."""

    get_jobs: Callable[[Criteria, str, int], Iterable[Job | str] | Awaitable[Iterable[Job | str]]] | None = None
    """Takes the last key and a limit, and returns the next jobs or keys in order. An empty result ends the pass."""
    execute_job: Callable[[Criteria, Job], object] | None = None
    """Runs on several threads of several nodes, at least once for each job."""
    execute_jobs: Callable[[Criteria, Sequence[Job]], object] | None = None
    """In place of `execute_job`: runs a batch, whose jobs all succeed or all fail."""
    get_jobs_only_reads: bool = False
    """`get_jobs` neither claims nor removes records. A replay is refused without this promise."""

    def __post_init__(self) -> None:
        if self.execute_job and self.execute_jobs:
            raise ConfigError("an Agent takes execute_job or execute_jobs, not both")

    def functions(self) -> dict[str, object]:
        return {"get_jobs": self.get_jobs, "execute_job": self.execute_job, "execute_jobs": self.execute_jobs}


Settle = Callable[[Any, _native.Caller], Any]
"""Turns what a function returned into its result, as by awaiting it."""


class Extensions:
    """Answers a node's calls, each on a pooled thread. The node limits how many are under way."""

    def __init__(self, steps: Mapping[str, Service], agents: Mapping[str, Agent], settle: Settle) -> None:
        self.node: object = None
        """The resource that waits for the calls."""
        self._steps, self._agents, self._settle = dict(steps), dict(agents), settle

    def start(self, call: Call) -> None:
        try:
            _threads.Errand(lambda: self._run(call)).start()
        except RuntimeError:  # No thread can be had, as in an exit handler. That is not the step's fault.
            self._run(call)

    def _run(self, call: Call) -> None:
        method = getattr(self, f"_{call.name}")
        what = f"the {'step' if call.name == 'step' else 'agent'} {call.arguments[0]}"
        _threads.local.answering = self.node
        try:
            answer(call, lambda *arguments: method(call.caller, *arguments), what)
        finally:
            _threads.local.answering = None

    def _step(self, caller: _native.Caller, service: str, *context: Any) -> list[Data]:
        step = Step(caller, *context)
        document = self._settle(self._steps[service](step), caller)
        attributes: list[Data] = [text for pair in step.attributes.items() for text in pair]
        return attributes if document is None else [*attributes, document]

    def _get_jobs(self, caller: _native.Caller, id: str, node: str, parameters: dict[str, str],
                  page: tuple[str, int]) -> list[Data]:
        get_jobs = self._agents[id].get_jobs
        assert get_jobs
        fields: list[Data] = []
        for job in self._settle(get_jobs(Criteria(caller, id, node, parameters), *page), caller):
            fields += (job.key, job.data) if isinstance(job, Job) else (job, b"")
        return fields

    def _execute(self, caller: _native.Caller, id: str, node: str, parameters: dict[str, str],
                 jobs: tuple[Job, ...]) -> list[Data]:
        agent, criteria = self._agents[id], Criteria(caller, id, node, parameters)
        if agent.execute_jobs:
            self._settle(agent.execute_jobs(criteria, jobs), caller)
        elif agent.execute_job:
            self._settle(agent.execute_job(criteria, jobs[0]), caller)
        return []
