"""Starts attempts where there is a free slot, each on a thread, and settles them."""

import typing
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from vericlust_common import logs
from vericlust_common.kinds import Context, Kind
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import WirePayload
from vericlust_common.protocol.records import (
    Attempt,
    AttemptState,
    Event,
    JobState,
    PoolState,
    PoolStatus,
)
from vericlust_owner.attempt import LocalPlanner, Planner, Report, conduct
from vericlust_owner.courier import RedisCourier, Transport
from vericlust_owner.isolation import IsolatedPlanner
from vericlust_owner.ledger import Submission
from vericlust_owner.lifecycle import Lifecycle
from vericlust_owner.loop import Loop
from vericlust_owner.placement import Candidate, Rests, choose_pool
from vericlust_owner.settings import OwnerSettings
from vericlust_owner.store import Store

_ISOLATED_KINDS = ("meanshift",)


@dataclass
class Running:
    submission: Submission
    attempt: Attempt
    courier: RedisCourier
    stopped: bool = False
    """Its job has ended in the ledger, and only its thread is still winding down."""


class Dispatcher:
    """Used on the loop's thread, apart from `_conduct`."""

    def __init__(
        self,
        lifecycle: Lifecycle,
        loop: Loop,
        transport: Transport,
        store: Store,
        settings: OwnerSettings,
    ) -> None:
        self.running: dict[str, Running] = {}
        self._lifecycle = lifecycle
        self._ledger = lifecycle.ledger
        self._loop = loop
        self._transport = transport
        self._store = store
        self._settings = settings
        self._rests = Rests(settings.rest_seconds)
        self._threads = ThreadPoolExecutor(settings.max_running, "attempt")

    def dispatch(self) -> None:
        """Start attempts until no waiting job has a place, taking the oldest job first."""
        while len(self.running) < self._settings.max_running:
            placements = filter(None, map(self._next_placement, typing.get_args(Kind)))
            placement = min(placements, key=lambda each: each[0].time, default=None)
            if placement is None:
                return
            self._start(*placement)

    def stop_job(self, job: str, state: JobState, reason: str) -> None:
        self._lifecycle.stop(job, state, reason)
        if running := self.running.get(job):
            running.stopped = True
            running.courier.interrupt(reason)

    def set_state(self, login: str, state: PoolState, reason: str) -> None:
        self._lifecycle.set_state(login, state, reason)
        self._recall_from_inactive_pools()

    def shut_down(self) -> None:
        """Withdraw every order. The ledger is left as a crash would leave it."""
        for running in self.running.values():
            running.courier.interrupt("the owner is stopping")
        self._threads.shutdown()

    def pools(self) -> list[PoolStatus]:
        busy = self._busy()
        with self._transport.switchboard.lock:
            tickets = self._transport.switchboard.tickets
            return [
                PoolStatus(
                    pool=entry.party.name,
                    state=entry.state,
                    reason=entry.reason,
                    accepted=entry.accepted,
                    rejected=entry.rejected,
                    lost=entry.lost,
                    resting=self._rests.resting(entry.party.name),
                    workers=sorted(each.worker for each in tickets.workers(login)),
                    slots=tickets.slots(login),
                    busy=busy[entry.party.name],
                )
                for login, entry in self._ledger.parties().items()
                if entry.party.role == "pool"
            ]

    def verifiers(self) -> list[str]:
        with self._transport.switchboard.lock:
            present = self._transport.switchboard.tickets.workers(keyspace.VERIFIER)
        return sorted(each.worker for each in present)

    def candidates(self, kind: Kind) -> list[Candidate]:
        busy = self._busy()
        with self._transport.switchboard.lock:
            tickets = self._transport.switchboard.tickets
            offered = {
                pool: slots
                for pool in self._ledger.active_pools()
                if (slots := tickets.slots(keyspace.login("pool", pool), kind))
            }
        # A pool that claims endless slots must not get to hold every attempt.
        share = max(1, self._limit(kind) // max(1, len(offered)))
        held = Counter(each.attempt.pool for each in self._running_of(kind))
        return [
            Candidate(
                pool, slots, slots if held[pool] >= share else busy[pool], self._rests.resting(pool)
            )
            for pool, slots in offered.items()
        ]

    def _limit(self, kind: Kind) -> int:
        return (
            self._settings.max_encrypted if kind in _ISOLATED_KINDS else self._settings.max_running
        )

    def _running_of(self, kind: Kind) -> list[Running]:
        return [each for each in self.running.values() if each.submission.kind == kind]

    def _busy(self) -> Counter[str]:
        busy: Counter[str] = Counter()
        for running in self.running.values():
            busy[running.attempt.pool] += running.courier.slots_held
        return busy

    def _next_placement(self, kind: Kind) -> tuple[Submission, str] | None:
        if len(self._running_of(kind)) >= self._limit(kind):
            return None
        candidates = self.candidates(kind)
        if all(each.busy >= each.slots for each in candidates):
            return None
        for entry in self._ledger.in_state(JobState.QUEUED, kind):
            attempts = self._ledger.attempts(entry.submission.job)
            if pool := choose_pool(candidates, attempts):
                return entry.submission, pool
            if not attempts:
                break  # Every later job is new too, and would get the same answer.
        return None

    def _start(self, submission: Submission, pool: str) -> None:
        earlier = self._ledger.attempts(submission.job)
        lost = sum(attempt.state is AttemptState.LOST for attempt in earlier)
        attempt = self._lifecycle.begin(submission.job, pool)
        task_seconds = self._settings.task_seconds * 2**lost
        courier = RedisCourier(self._transport, submission, attempt, task_seconds)
        running = self.running[submission.job] = Running(submission, attempt, courier)
        job = self._ledger.inputs(submission.job).admitted
        self._loop.after_commit(self._threads.submit, self._conduct, running, job)

    def _conduct(self, running: Running, job: WirePayload) -> None:
        submission = running.submission
        folder = self._store.folder(submission.job)
        seal_key = self._transport.switchboard.links[keyspace.VERIFIER].seal_key
        assert seal_key
        context = Context.of(seal_key, submission.job, running.attempt.number, threads=1)
        try:
            with ExitStack() as stack:
                stack.callback(running.courier.close)
                planner: Planner = LocalPlanner()
                if submission.kind in _ISOLATED_KINDS:
                    planner = stack.enter_context(closing(IsolatedPlanner(self._store.scratch())))
                report = conduct(submission.kind, job, context, planner, running.courier, folder)
        except Exception as error:
            # A fault in one job must not stop the owner.
            logs.exception("attempt.crashed", job=submission.job)
            report = Report(AttemptState.LOST, f"the owner failed: {error}", pool_at_fault=False)
        self._loop.call(self._settle, running, report)

    def _settle(self, running: Running, report: Report) -> None:
        job, pool = running.submission.job, running.attempt.pool
        del self.running[job]
        if running.stopped:
            self._store.folder(job).keep_only()
            return
        self._lifecycle.settle(running.submission, running.attempt, report)
        if report.pool_at_fault and self._rests.note(pool, report.state):
            detail = f"for {self._settings.rest_seconds:g} s, after repeated losses"
            self._lifecycle.record(Event(action="pool.resting", pool=pool, detail=detail))
        self._recall_from_inactive_pools()

    def _recall_from_inactive_pools(self) -> None:
        active = self._ledger.active_pools()
        for running in self.running.values():
            if running.attempt.pool not in active:
                running.courier.interrupt("its pool was taken out of service")
