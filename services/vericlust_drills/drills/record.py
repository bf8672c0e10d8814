"""All that a drill observed. Times are Unix seconds; every process shares one machine's clock."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vericlust_common.protocol.events import JOB_ENDINGS, Action, Event
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import Attempt, AttemptState
from vericlust_drills.drills.scenario import Scenario

ATTEMPT_ENDINGS = {
    Action.of("attempt", state) for state in AttemptState if state != AttemptState.RUNNING
}
WORK_STARTS = {Action.TASK_STARTED, Action.CHECK_STARTED}
WORK_FINISHES = {Action.TASK_FINISHED, Action.CHECK_FINISHED}


@dataclass(kw_only=True, slots=True)
class JobRecord:
    """A job as its client saw it."""

    number: int
    expected: str
    job: str = ""
    """Empty until the owner has acknowledged it."""
    fetched: bool = False
    flaw: str = ""
    """What the drill's own check found wrong with the released result."""
    accepted: Attempt | None = None
    trouble: str = ""
    """The last error that the client got."""
    forbidden: list[str] = field(default_factory=list)
    reached: dict[str, int] = field(default_factory=dict)
    """If any pool is forbidden, how many of the job's values each pool was seen to receive."""


@dataclass(kw_only=True)
class Injection:
    """One occurrence of a fault."""

    fault: int
    """Its place in the scenario."""
    services: list[str]
    began: float
    ended: float | None = None
    worked_again: float | None = None
    effect: int = 0
    """How many processes, connections, messages or keys the drill saw it affect."""


class MemorySample(NamedTuple):
    """The resident memory of one service at one time."""

    time: float
    service: str
    pid: int
    megabytes: float


class LoggedWarning(NamedTuple):
    """A warning in one service's log."""

    time: float
    service: str
    action: str


@dataclass(frozen=True, kw_only=True)
class FleetFigures:
    """What only a simulation can tell. Times are in seconds, and the rest are shares."""

    cost: float
    """Of all workers and verifiers, from each start to its stop, at their prices."""
    wasted: float
    """Of the time for which tasks held the pools' slots."""
    time_to_catch: float | None
    """From a pool's first cheat to its quarantine, on average."""
    cheats_released: int
    """The wrong results, and those from cheats that stayed within what the check establishes."""
    owner_busy: float
    verifiers_busy: float
    workers_busy: float
    history_sha256: str
    assumptions: dict[str, Any]
    """The costs and the rates of detection that it ran on."""


@dataclass(kw_only=True, slots=True)
class Span:
    """One task on a worker, or one check on a verifier."""

    stage: str
    """Either "task" or "check"."""
    opening: Event
    ended: float
    answered: bool = False
    outcome: str = "open"
    """How it was cut short or, if it was answered, how its attempt ended."""

    @property
    def began(self) -> float:
        return self.opening.time


@dataclass(kw_only=True)
class Trace:
    """The owner's events between two times."""

    began: float
    ended: float = 0.0
    events: list[Event] = field(default_factory=list)

    @cached_property
    def spans(self) -> list[Span]:
        spans = []
        by_attempt: dict[tuple[str, int], list[Span]] = {}
        by_worker: dict[tuple[str, int, str], list[Span]] = {}
        for event in self.events:
            action, attempt = event.action, (event.job, event.attempt)
            if action in WORK_STARTS:
                spans.append(span := Span(stage=action.subject, opening=event, ended=self.ended))
                by_attempt.setdefault(attempt, []).append(span)
                by_worker.setdefault((*attempt, event.worker), []).append(span)
            elif action.subject in ("task", "check"):
                _close_span(by_worker, event)
            elif action in ATTEMPT_ENDINGS:
                _close_attempt(by_attempt.pop(attempt, []), _outcome(action), event.time)
            elif action in JOB_ENDINGS:  # A sharded job's checks belong to no attempt.
                outcome = "accepted" if action is Action.JOB_ACCEPTED else "interrupted"
                _close_attempt(by_attempt.pop((event.job, 0), []), outcome, event.time)
        return spans

    @cached_property
    def spans_by_job(self) -> dict[str, list[Span]]:
        spans = defaultdict(list)
        for span in self.spans:
            spans[span.opening.job].append(span)
        return dict(spans)

    @cached_property
    def by_action(self) -> defaultdict[str, list[Event]]:
        events: defaultdict[str, list[Event]] = defaultdict(list)
        for event in self.events:
            events[event.action].append(event)
        return events


@dataclass(kw_only=True)
class Record(Trace):
    """Everything that one drill observed. Read its cached properties only once it is over."""

    scenario: Scenario
    timed_out: bool = False
    jobs: list[JobRecord] = field(default_factory=list)
    injections: list[Injection] = field(default_factory=list)
    memory: list[MemorySample] = field(default_factory=list)
    deaths: dict[str, str] = field(default_factory=dict)
    """The last words of each service that stopped without being told to."""
    litter: list[str] = field(default_factory=list)
    """The keys that stayed in Redis."""
    warnings: list[LoggedWarning] = field(default_factory=list)
    fleet: FleetFigures | None = None
    """None unless it was simulated."""

    @cached_property
    def endings(self) -> dict[str, list[Event]]:
        endings = defaultdict(list)
        for event in self.events:
            if event.action in JOB_ENDINGS:
                endings[event.job].append(event)
        return dict(endings)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Reports call jobs by these instead of their ids."""
        return {each.job: each.number for each in self.jobs}

    def count(self, action: str, pool: str = "", detail: str = "") -> int:
        if pool and not detail:
            return self._counts[action, pool]
        events = self.by_action[action]
        return sum(pool in ("", event.pool) and detail in event.detail for event in events)

    def wrong_results(self, pool: str = "") -> list[JobRecord]:
        return [
            each
            for each in self.jobs
            if each.flaw and (not pool or (each.accepted and each.accepted.pool == pool))
        ]

    def attempts_running(self, time: float) -> int:
        starts, ends = self._attempt_times
        return bisect_right(starts, time) - bisect_right(ends, time)

    def under_way(self, injection: Injection) -> list[Span]:
        """The work that a fault met: its targets', or all if it hit only a server."""
        runtimes = self.scenario.runtimes().keys() & injection.services
        began, ended = self._span_times
        met = np.flatnonzero((began <= injection.began) & (injection.began < ended))
        spans = (self.spans[index] for index in met)
        return [span for span in spans if not runtimes or span.opening.worker in runtimes]

    @cached_property
    def _counts(self) -> Counter[tuple[str, str]]:
        return Counter((event.action, event.pool) for event in self.events)

    @cached_property
    def _attempt_times(self) -> tuple[list[float], list[float]]:
        starts = (event.time for event in self.by_action[Action.ATTEMPT_STARTED])
        ends = (event.time for action in ATTEMPT_ENDINGS for event in self.by_action[action])
        return sorted(starts), sorted(ends)

    @cached_property
    def _span_times(self) -> tuple[Array, Array]:
        spans = self.spans
        return np.array([span.began for span in spans]), np.array([span.ended for span in spans])


def _outcome(action: Action) -> str:
    return action.partition(".")[2]


def _close_span(by_worker: dict[tuple[str, int, str], list[Span]], event: Event) -> None:
    """End the oldest of the worker's spans in this attempt."""
    key = event.job, event.attempt, event.worker
    unended = [span for span in by_worker.pop(key, ()) if span.outcome == "open"]
    if unended:
        span = unended.pop(0)
        span.ended, span.answered = event.time, event.action in WORK_FINISHES
        span.outcome = "open" if span.answered else _outcome(event.action)
    if unended:
        by_worker[key] = unended


def _close_attempt(siblings: list[Span], outcome: str, time: float) -> None:
    for span in siblings:
        if span.outcome == "open":
            span.outcome = outcome
            span.ended = span.ended if span.answered else time
