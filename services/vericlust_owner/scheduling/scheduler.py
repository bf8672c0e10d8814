"""The scheduler's one entry point, and what the owner may ask it."""

import heapq
from collections.abc import Callable, Collection
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.messages import Heartbeat, Presence, TaskFailure, WorkerLeaving
from vericlust_common.protocol.records import AttemptState, JobState, PoolState, Waiting
from vericlust_owner.scheduling import (
    decisions,
    demand,
    lifecycle,
    metering,
    placement,
    results,
    stalls,
    steps,
    stimuli,
)
from vericlust_owner.scheduling.dispatch import dispatch
from vericlust_owner.scheduling.fleet import Pool
from vericlust_owner.scheduling.jobs import Job, Phase, Run, TaskLoss
from vericlust_owner.scheduling.state import Policy, State
from vericlust_owner.scheduling.survey import Survey

DEADLINE_PASSED = "its deadline passed"
_LONGEST_TICK_SECONDS = 1.0
"""A longer gap between ticks means that the owner was frozen, not that workers were silent."""
_UNCLAIMED_SECONDS = 0.5


class PoolLoad(NamedTuple):
    """What a pool, or the group of verifiers, is doing now."""

    workers: list[str]
    slots: int
    busy: int
    resting: bool
    versions: dict[str, str]
    too_old: list[str]


class Scheduler:
    """Turns each stimulus into decisions. One thread uses it."""

    def __init__(
        self,
        policy: Policy,
        clock: Callable[[], float],
        new_id: Callable[[], str] = keyspace.new_id,
    ) -> None:
        """`clock` gives Unix seconds, and `new_id` a name for each lease."""
        self._state = State(policy, new_id)
        self._clock = clock
        self._last_tick = self._last_saved = clock()
        self._positions = count()
        self._deadlines: list[tuple[float, str]] = []

    def handle(self, stimulus: stimuli.Stimulus) -> list[decisions.Decision]:
        """Raises MalformedError, and changes nothing, for a stale message."""
        state = self._state
        state.now, state.decisions = self._clock(), []
        match stimulus:
            case stimuli.ResultReceived():
                results.on_result(state, stimulus)
            case stimuli.MessageReceived():
                if not self._on_message(stimulus):
                    return state.decisions
            case stimuli.StepPlanned():
                steps.take_step(state, self._planning(stimulus.job), stimulus.step)
            # After a full disk, a job can be submitted just before the ledger is loaded again.
            case stimuli.JobAdded(job=job) if job not in state.jobs:
                self._add_job(stimulus)
            case stimuli.PlanFinished():
                steps.finish(
                    state, self._planning(stimulus.job), stimulus.result, stimulus.verdicts
                )
            case stimuli.PlanFailed():
                self._on_plan_failed(stimulus)
            case stimuli.JobPrepared():
                state.preparing.discard(stimulus.job)
                self._queue_new_job(state.job_in(stimulus.job, Phase.PREPARING))
            case stimuli.JobStopped(job, final, reason, bad_input, parts) if job in state.jobs:
                lifecycle.end_job(
                    state, state.jobs[job], final, reason, bad_input=bad_input, parts=parts
                )
            case stimuli.PoolChanged(pool, PoolState.ACTIVE):
                state.fleet.pool(pool).active = True
            case stimuli.PoolChanged():
                self._take_out_of_service(stimulus)
            case stimuli.ClientChanged(client, terms):
                lifecycle.change_terms(state, state.client(client), terms)
            case stimuli.Paused():
                state.paused = True
                for lease in state.leases:
                    lease.excused = True
            case stimuli.Resumed():
                state.paused = False
            case stimuli.Tick():
                self._tick(stimulus.still_queued)
        dispatch(state)
        return state.decisions

    @property
    def waiting_jobs(self) -> int:
        return len(self._state.jobs) - self.running_jobs

    @property
    def running_jobs(self) -> int:
        return len(self._state.runs)

    @property
    def oldest_waiting_seconds(self) -> float:
        """The age of the oldest job that is not running, or 0."""
        return max(0.0, self._clock() - demand.oldest_submission(self._state))

    def client_load(self, name: str) -> tuple[int, int]:
        """How many of the client's jobs are running, and how many are queued."""
        client = self._state.client(name)
        return client.running, client.open_jobs - client.running

    def why_waiting(self, job: str) -> Waiting | None:
        found = self._state.jobs.get(job)
        return demand.explain(self._state, found) if found else None

    def survey(self) -> Survey:
        return Survey(self._state)

    def slots_wanted(self) -> dict[str, int]:
        """For each pool, its busy slots and the waiting work that it may take."""
        return demand.slots_wanted(self._state)

    def pool_load(self, pool: str) -> PoolLoad:
        return self._load(self._state.fleet.pool(pool))

    def verifier_load(self) -> PoolLoad:
        return self._load(self._state.fleet.verifiers)

    def slots_for(self, job: str) -> tuple[int, int]:
        """The slots for this job: those of the active pools that it may use, and the verifiers'."""
        if (found := self._state.jobs.get(job)) is None:
            return 0, 0
        pools = placement.offering(self._state, found)
        workers = sum(pool.slots_by_kind[found.kind] for pool in pools)
        return workers, self._state.fleet.verifiers.slots_by_kind[found.kind]

    def unclaimed_leases(self) -> list[str]:
        """The leases that no worker has claimed for a while, which the next `Tick` reports on."""
        return self._state.leases.unclaimed(_UNCLAIMED_SECONDS)

    def _load(self, pool: Pool) -> PoolLoad:
        resting = pool.backoff.resting(self._clock())
        versions = {name: pool.workers[name].version for name in sorted(pool.workers)}
        too_old = [name for name in versions if pool.workers[name].too_old]
        return PoolLoad(list(versions), pool.slots, pool.busy, resting, versions, too_old)

    def _planning(self, job: str) -> Run:
        run = self._state.job_in(job, Phase.PLANNING).run
        assert run
        return run

    def _add_job(self, added: stimuli.JobAdded) -> None:
        state, options = self._state, added.options
        client, admitted = state.client(added.client), options.placement & added.inherited
        job = Job(
            id=added.job,
            kind=added.kind,
            position=next(self._positions),
            max_attempts=options.max_attempts,
            client=client,
            submitted=added.submitted,
            priority=options.priority,
            admitted_placement=admitted,
            placement=admitted & client.terms.placement,
        )
        client.open_jobs += 1
        state.jobs[job.id] = job
        if options.deadline:
            heapq.heappush(self._deadlines, (added.submitted + options.deadline, job.id))
        if added.attempts:
            self._recall_attempts(job, added)
        if added.prepared:
            self._queue_new_job(job)
        else:
            state.unprepared.add(job)

    def _recall_attempts(self, job: Job, added: stimuli.JobAdded) -> None:
        """Take up a job's history, and close the attempts that a stopped owner left running."""
        state, reason = self._state, "the owner was restarted"
        job.attempts = len(added.attempts)
        for attempt in added.attempts:
            if attempt.state is AttemptState.RUNNING:
                closed = replace(
                    attempt, state=AttemptState.INTERRUPTED, reason=reason, ended=state.now
                )
                state.decisions.append(decisions.SaveAttempt(job.id, closed))
                state.decisions.append(decisions.SaveJobState(job.id, JobState.QUEUED))
                state.record(
                    Action.ATTEMPT_INTERRUPTED, job.id, attempt.number, attempt.pool, detail=reason
                )
            elif attempt.state is not AttemptState.INTERRUPTED:
                job.failed_on += (attempt.pool,)
                job.rejected |= attempt.state is AttemptState.REJECTED
                job.losses += attempt.state is AttemptState.LOST
                job.returns += attempt.state is AttemptState.RETURNED
        # Losses from before a checkpoint were forgiven, and the ledger does not say which.
        job.losses = min(job.losses, job.max_attempts - 1)

    def _queue_new_job(self, job: Job) -> None:
        state = self._state
        lifecycle.queue_job(state, job)
        if not state.paused and (reason := placement.why_no_pool(state, job)):
            state.record(Action.JOB_WAITING, job.id, detail=reason)

    def _take_out_of_service(self, change: stimuli.PoolChanged) -> None:
        pool = self._state.fleet.pool(change.pool)
        lifecycle.deactivate_pool(self._state, pool)
        lifecycle.reject_stranded_jobs(self._state)
        if change.state is PoolState.EJECTED:  # Its workers have lost their login.
            for worker in list(pool.workers):
                pool.forget(worker)

    def _on_plan_failed(self, failed: stimuli.PlanFailed) -> None:
        state, run = self._state, self._planning(failed.job)
        if failed.malformed and run.delivered and not run.spread:
            lifecycle.reject_attempt(state, run, run.attempt, failed.reason)
        else:
            lifecycle.end_run(state, run, AttemptState.LOST, failed.reason, pool_at_fault=False)

    def _on_message(self, received: stimuli.MessageReceived) -> bool:
        """Return whether it may have freed a slot. Most of a large fleet's messages do not."""
        state, login = self._state, received.login
        match message := received.message:
            case Heartbeat():
                results.on_heartbeat(state, login, message)
                return bool(state.decisions)
            case TaskFailure():
                results.on_failure(state, login, message)
            case Presence():
                pool = state.fleet.by_login(login)
                if (known := pool.workers.get(message.worker)) and known.process != message.process:
                    state.leases.note_restart(pool, message.worker)
                return pool.see(message, state.leases.now, state.policy.oldest_worker)
            case WorkerLeaving():
                state.fleet.by_login(login).forget(message.worker)
                loss = TaskLoss(AttemptState.RETURNED, "its worker handed it back")
                for lease in state.leases:
                    if (lease.pool.login, lease.worker) == (login, message.worker):
                        results.on_loss(state, lease, loss)
        return True

    def _tick(self, still_queued: Collection[str]) -> None:
        state = self._state
        elapsed, self._last_tick = state.now - self._last_tick, state.now
        while self._deadlines and self._deadlines[0][0] <= state.now:
            if job := state.jobs.get(heapq.heappop(self._deadlines)[1]):
                lifecycle.end_job(state, job, JobState.FAILED, DEADLINE_PASSED)
        if state.paused:
            return
        seconds = min(max(elapsed, 0.0), _LONGEST_TICK_SECONDS)
        state.fleet.forget_silent(state.leases.now + seconds - state.policy.lease_seconds)
        for lease, loss in state.leases.advance(seconds, still_queued):
            results.on_loss(state, lease, loss)
        for run in stalls.suspects(state):
            if run.job.run is run:
                stalls.relieve(state, run)
        if abs(state.now - self._last_saved) >= metering.SAVE_SECONDS:
            self._last_saved = state.now
            for run in state.runs.values():
                metering.save(state, run, accepted=False)
