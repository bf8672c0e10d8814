"""All that a drill observed. Times are Unix seconds; every process shares one machine's clock."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from vericlust_common.protocol.events import JOB_ENDINGS, Action, Event
from vericlust_common.protocol.records import Attempt, AttemptState
from vericlust_drills.drills.scenario import Scenario

ATTEMPT_ENDINGS = {
    Action.of("attempt", state) for state in AttemptState if state != AttemptState.RUNNING
}
WORK_STARTS = {Action.TASK_STARTED, Action.CHECK_STARTED}
WORK_FINISHES = {Action.TASK_FINISHED, Action.CHECK_FINISHED}


@dataclass(kw_only=True)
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


@dataclass(kw_only=True)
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
        by_attempt: defaultdict[tuple[str, int], list[Span]] = defaultdict(list)
        for event in self.events:
            stage, _, what = event.action.partition(".")
            siblings = by_attempt[event.job, event.attempt]
            if event.action in ATTEMPT_ENDINGS:
                _close_attempt(siblings, what, event.time)
            elif event.action in WORK_STARTS:
                spans.append(Span(stage=stage, opening=event, ended=self.ended))
                siblings.append(spans[-1])
            elif stage in ("task", "check"):
                _close_span(siblings, what, event)
        return spans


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
        return sum(
            event.action == action and pool in ("", event.pool) and detail in event.detail
            for event in self.events
        )

    def wrong_results(self, pool: str = "") -> list[JobRecord]:
        return [
            each
            for each in self.jobs
            if each.flaw and (not pool or (each.accepted and each.accepted.pool == pool))
        ]

    def attempts_running(self, time: float) -> int:
        earlier = [event.action for event in self.events if event.time <= time]
        return earlier.count(Action.ATTEMPT_STARTED) - sum(
            each in ATTEMPT_ENDINGS for each in earlier
        )

    def under_way(self, injection: Injection) -> list[Span]:
        """The work that a fault met: its targets', or all if it hit only a server."""
        runtimes = set(injection.services) & set(self.scenario.runtimes())
        return [
            span
            for span in self.spans
            if span.began <= injection.began < span.ended
            and (not runtimes or span.opening.worker in runtimes)
        ]


def _close_span(siblings: list[Span], what: str, event: Event) -> None:
    for span in siblings:
        if span.opening.worker == event.worker and span.outcome == "open" and not span.answered:
            span.ended, span.answered = event.time, event.action in WORK_FINISHES
            span.outcome = "open" if span.answered else what
            return


def _close_attempt(siblings: list[Span], outcome: str, time: float) -> None:
    for span in siblings:
        if span.outcome == "open":
            span.outcome = outcome
            span.ended = span.ended if span.answered else time
