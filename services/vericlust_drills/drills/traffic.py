"""A drill's clients and operator: they submit, fetch and check jobs, readmit pools and prune."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from vericlust.client import Client
from vericlust.jobs import Outcome
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import PoolState
from vericlust_drills.drills.history import POLL_SECONDS, History, wait_for
from vericlust_drills.drills.record import JobRecord, Record
from vericlust_drills.drills.scenario import Pool
from vericlust_drills.drills.study import DrillStudy, draw_question
from vericlust_drills.drills.workload import make_exercise

T = TypeVar("T")
_PRUNE_SECONDS = 5.0
# A request to prune can wait this long for the owner, and must still delete nothing unread.
_PRUNE_MARGIN_SECONDS = 20.0


class _Work(NamedTuple):
    """One job: who sends it and how, and what is wrong with its outcome, if anything."""

    client: Client
    submit: Callable[[], str]
    flaw: Callable[[Outcome], str]


@dataclass
class _Tally:
    begun: int = 0
    counted: int = 0


@dataclass(kw_only=True)
class Traffic:
    """Submits a drill's jobs, checks their results, and does the operator's chores."""

    client: Client
    history: History
    record: Record
    faults_over: Callable[[], bool]
    stop: threading.Event
    studies: Mapping[int, DrillStudy]
    """By the place of their batch."""
    watched: dict[int, Array] = field(default_factory=dict)
    """The rows of each job that has forbidden pools, by its number."""
    _tallies: dict[int, _Tally] = field(default_factory=dict)
    _open_since: dict[int, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def send_jobs(self, index: int) -> None:
        """One of a batch's `at_once` clients. It sees each job through before it takes the next."""
        scenario = self.record.scenario
        batch = scenario.jobs[index]
        while turn := self._next_job(index):
            place, entry = turn
            if batch.per_second:
                self.stop.wait(self.record.began + place / batch.per_second - time.time())
            rng = np.random.default_rng([scenario.seed, index, place])
            self._see_through(self._make_job(index, entry, rng), entry)
            del self._open_since[entry.number]

    def keep_readmitting(self, pool: Pool) -> None:
        while not self.stop.is_set():
            quarantined = self.history.watch(
                lambda event: (event.action, event.pool) == (Action.POOL_QUARANTINED, pool.name)
            )
            self._persist(lambda: self.client.set_pool_state(pool.name, PoolState.ACTIVE))
            wait_for(quarantined, self.stop)
            self.stop.wait(pool.readmit_after)

    def keep_pruning(self) -> None:
        """Only what is older than every open job, so that no result or event is missed."""
        while not self.stop.wait(_PRUNE_SECONDS):
            oldest = min(list(self._open_since.values()), default=time.time())
            with suppress(UnfinishedError):
                self.client.prune(time.time() - oldest + _PRUNE_MARGIN_SECONDS)

    def _next_job(self, index: int) -> tuple[int, JobRecord] | None:
        batch = self.record.scenario.jobs[index]
        with self._lock:
            tally = self._tallies.setdefault(index, _Tally())
            if self.stop.is_set() or tally.counted == batch.count:
                return None
            tally.counted += not batch.outlast_faults or self.faults_over()
            tally.begun += 1
            entry = JobRecord(
                number=len(self.record.jobs) + 1, expected=batch.ends, forbidden=batch.forbidden
            )
            self.record.jobs.append(entry)
            self._open_since[entry.number] = time.time()
            return tally.begun - 1, entry

    def _make_job(self, index: int, entry: JobRecord, rng: np.random.Generator) -> _Work:
        batch = self.record.scenario.jobs[index]
        if study := self.studies.get(index):
            question = draw_question(batch.columns, rng)
            ask, flaw = partial(study.ask, question), partial(study.take_answer, question)
            return _Work(study.analyst, ask, flaw)
        exercise = make_exercise(batch, rng)
        if batch.forbidden:
            self.watched[entry.number] = np.asarray(exercise.job.rows)
        options = replace(batch.options, idempotency_key=str(entry.number))
        return _Work(
            self.client,
            partial(self.client.submit, exercise.job, options),
            lambda outcome: exercise.flaw(outcome.labels, outcome.centers),
        )

    def _see_through(self, work: _Work, entry: JobRecord) -> None:
        entry.job = self._persist(work.submit, entry) or ""
        if not entry.job or not wait_for(lambda: entry.job in self.history.endings, self.stop):
            return
        if self.history.endings[entry.job] not in (Action.JOB_ACCEPTED, Action.JOB_REJECTED):
            return
        if outcome := self._persist(lambda: work.client.result(entry.job, wait=False), entry):
            entry.fetched = True
            # Whatever is handed out gets checked, whichever verdict comes with it.
            if outcome.accepted or outcome.result:
                flaw = self._persist(partial(work.flaw, outcome), entry)
                if flaw is not None:  # A result that could not be checked does not count.
                    entry.accepted, entry.flaw = outcome.receipt.attempts[-1], flaw

    def _persist(self, action: Callable[[], T], entry: JobRecord | None = None) -> T | None:
        """Try until the drill is over, or the owner refuses for good."""
        while not self.stop.is_set():
            try:
                return action()
            except (InputError, UnfinishedError) as error:
                if entry:
                    entry.trouble = str(error)
                if isinstance(error, InputError):
                    break
            self.stop.wait(10 * POLL_SECONDS)
        return None
