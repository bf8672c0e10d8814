"""Answers the dashboard's requests, at a cost that does not grow with the ledger."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from msgspec.structs import replace

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.monitoring import (
    Activity,
    GetActivity,
    GetOverview,
    ListWorkers,
    Overview,
    PoolTasks,
    Step,
    Workers,
)
from vericlust_common.protocol.records import ANYWHERE, JobStatus, PoolState, PoolStatus
from vericlust_owner.api.jobs import find_job
from vericlust_owner.api.requests import Caller, RequestHandler, Route, fitting
from vericlust_owner.api.trends import Trends
from vericlust_owner.execution import TaskExecutor
from vericlust_owner.ledger import Ledger

_LISTED, _SETBACKS = 8, 4
"""How many running jobs and reasons to wait an overview has, and how many of each setback."""
_EVENTS = 1000
"""How many events an answer has, and how many one turn of the owner's loop reads."""
_MAX_UNDER_WAY = 1000
_JOBS_TALLIED = 64
_ABSENT_WORKERS_KEPT = 10_000
_FINISHES = {Action.TASK_FINISHED, Action.CHECK_FINISHED}
_LOSSES = {Action.TASK_LOST, Action.CHECK_LOST}
_UNFINISHED_TASKS = {Action.TASK_LOST, Action.TASK_RETURNED, Action.TASK_INTERRUPTED}


@dataclass
class _Tally:
    """One job's tasks by pool, up to the event numbered `after`."""

    after: int = 0
    pools: dict[str, PoolTasks] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        self.after = event.number
        if event.action.subject == "task":
            tasks = self.pools.setdefault(event.pool, PoolTasks(pool=event.pool))
            tasks.finished += event.action is Action.TASK_FINISHED
            tasks.unfinished += event.action in _UNFINISHED_TASKS


@dataclass(kw_only=True)
class MonitoringApi:
    """Keeps the trends and the workers' records, which begin again when the owner starts."""

    requests: RequestHandler
    ledger: Ledger
    executor: TaskExecutor
    pools: Callable[[], list[PoolStatus]]
    has_room: Callable[[int], bool]
    """Whether the disk could take so many more bytes."""

    def __post_init__(self) -> None:
        self._started = time.time()
        self._trends = Trends()
        self._finished: Counter[tuple[str, str]] = Counter()
        self._lost: Counter[tuple[str, str]] = Counter()
        """Both are by pool and worker."""
        self._tally_of: Callable[[str], _Tally] = lru_cache(_JOBS_TALLIED)(lambda job: _Tally())

    def routes(self) -> dict[type, Route]:
        return {
            GetOverview: self._overview,
            ListWorkers: self._workers,
            GetActivity: self._activity,
        }

    def on_event(self, event: Event) -> None:
        if event.action in _FINISHES:
            self._finished[_worker_in(event)] += 1
        elif event.action in _LOSSES:
            self._lost[_worker_in(event)] += 1

    def on_job_end(self, event: Event, client: str, submitted: float) -> None:
        if event.action is not Action.JOB_CANCELLED:
            latency = event.time - submitted if event.action is Action.JOB_ACCEPTED else None
            self._trends.count_job(client, event.time, latency)

    def tick(self) -> None:
        survey, now = self.executor.scheduler.survey(), time.time()
        for client, (running, waiting) in survey.loads().items():
            self._trends.note_load(client, now, running, waiting)
        for record in (self._finished, self._lost):
            if len(record) > _ABSENT_WORKERS_KEPT:  # A pool can make up any number of names.
                for absent in record.keys() - {(e.pool, e.name) for e in survey.workers()}:
                    del record[absent]

    def _overview(self, caller: Caller, asked: GetOverview) -> Overview:
        ledger, scheduler, now = self.ledger, self.executor.scheduler, time.time()
        survey, client = scheduler.survey(), _scope(caller)
        running, waiting = survey.loads().get(client, (0, 0))
        lately = self._trends.periods(client, Step.FIVE_MINUTES, now)
        pools = self.pools() if caller.sees_all else []
        longest = [find_job(ledger, caller, job) for job in survey.running(client)[:_LISTED]]
        return Overview(
            now=now,
            started=self._started,
            paused=survey.paused,
            disk_full=not self.has_room(0),
            verifiers=len(scheduler.verifier_load().workers),
            workers=sum(len(each.workers) for each in pools if each.state is PoolState.ACTIVE),
            pools=[replace(e, workers=[], versions={}, too_old=e.too_old[:1]) for e in pools],
            running=running,
            waiting=waiting,
            failed_lately=sum(each.failed for each in lately),
            longest_running=[_brief(ledger.status(each)) for each in longest],
            waiting_groups=survey.waiting(client)[:_LISTED],
            trend=self._trends.periods(client, asked.step, now),
            rejections=ledger.latest_setbacks("rejected", _SETBACKS, client),
            losses=ledger.latest_setbacks("lost", _SETBACKS, client),
        )

    def _workers(self, caller: Caller, asked: ListWorkers) -> Workers:
        with_records = (
            replace(
                each,
                finished=self._finished[each.pool, each.name],
                lost=self._lost[each.pool, each.name],
            )
            for each in self.executor.scheduler.survey().workers(asked.pool)
        )
        return Workers(workers=fitting(with_records))

    def _activity(self, caller: Caller, asked: GetActivity) -> Activity | None:
        job, client, survey = asked.job, _scope(caller), self.executor.scheduler.survey()
        if job:
            find_job(self.ledger, caller, job)
            if not self._catch_up(job):
                self.requests.respond_later(caller, partial(self._activity, caller, asked))
                return None
        latest = self.ledger.latest_events(_EVENTS, client, job)
        events = fitting(latest)
        return Activity(
            now=time.time(),
            events=events[::-1],
            complete=len(events) == len(latest) < _EVENTS,
            under_way=list(survey.under_way(client, job))[:_MAX_UNDER_WAY],
            shards=survey.shards(job),
            tasks=[replace(each) for each in self._tally_of(job).pools.values()] if job else [],
        )

    def _catch_up(self, job: str) -> bool:
        """Count a batch of the job's events, and return whether it was the last."""
        tally = self._tally_of(job)
        events = self.ledger.events(tally.after, _EVENTS, job)
        for event in events:
            tally.add(event)
        return len(events) < _EVENTS


def _scope(caller: Caller) -> str | None:
    """The client whose jobs the caller may see, or None for every client's."""
    return None if caller.sees_all else caller.name


def _brief(job: JobStatus) -> JobStatus:
    """Only its open attempts, and not its placement, which may name a thousand pools."""
    attempts = [each for each in job.attempts if not each.ended]
    return replace(job, attempts=attempts[:_LISTED], placement=ANYWHERE)


def _worker_in(event: Event) -> tuple[str, str]:
    """A check's event names the pool that is being checked, and a verifier has none."""
    return event.pool if event.action.subject == "task" else "", event.worker
