"""Hands out free slots: to jobs that wait, and to the tasks of those that run."""

import math
from collections import Counter

from vericlust_owner.scheduling import decisions, lifecycle, placement
from vericlust_owner.scheduling.fleet import Pool
from vericlust_owner.scheduling.jobs import Run, Task
from vericlust_owner.scheduling.leases import Lease
from vericlust_owner.scheduling.queue import Lane, Needs
from vericlust_owner.scheduling.state import InvalidTransitionError, State


def dispatch(state: State) -> None:
    """Give each running job one slot, then start waiting jobs, then share out the rest.

    So a job of many tasks neither keeps small jobs waiting, nor starves behind them. Clients
    that hold fewer slots come first.
    """
    while state.unprepared and len(state.preparing) < state.policy.max_preparing:
        _prepare_next_job(state)
    if state.paused:
        return
    for run in list(state.runs_with_unsent):
        if not state.leases.has_any(run):
            _send_next_task(state, run)
    while state.queue and _start_next_job(state):
        pass
    runs = list(state.runs_with_unsent)
    while runs and state.fleet.may_have_free_slot:
        runs.sort(key=lambda run: run.job.client.slots.total())
        runs = [run for run in runs if _send_next_task(state, run)]


def send_check(state: State, task: Task) -> None:
    """Checks wait in the verifiers' queue, not here, because they can go nowhere else."""
    _send(state, task, state.fleet.verifiers, placement.choose_verifier(state, task))


def _prepare_next_job(state: State) -> None:
    preparing = Counter(state.jobs[job].client for job in state.preparing)
    taken = state.unprepared.take(
        lambda lane: True, lambda lane: (preparing[lane.client], lane.client.last_prepared)
    )
    assert taken
    job, _ = taken
    job.client.last_prepared = next(state.turns)
    state.preparing.add(job.id)
    state.decisions.append(decisions.PrepareJob(job.id, job.kind))


def _start_next_job(state: State) -> bool:
    """Return whether there was one that a pool could take."""
    if len(state.runs) >= state.policy.max_running or not state.fleet.may_have_free_slot:
        return False
    wanted: dict[Needs, list[Pool]] = {}
    chosen: dict[Needs, Pool | None] = {}

    def can_start(lane: Lane) -> bool:
        if lane.needs not in chosen:
            pools = wanted[lane.needs] = placement.wanted_pools(state, lane.jobs[0])
            chosen[lane.needs] = placement.choose_pool(state, lane.needs.kind, pools)
        return chosen[lane.needs] is not None and not lane.client.at_limit

    def turn(lane: Lane) -> tuple[int, int]:
        return lane.client.turn(pool.name for pool in wanted[lane.needs])

    taken = state.queue.take(can_start, turn)
    if taken and (pool := chosen[taken[1]]):
        lifecycle.start_run(state, taken[0], pool)
    return taken is not None


def _send_next_task(state: State, run: Run) -> bool:
    """Return whether a task was sent and more are waiting."""
    kind = run.job.kind
    pools = (
        placement.offering(state, run.job) if run.spread else [state.fleet.pool(run.attempt.pool)]
    )
    if not any(pool.has_free_slot(kind) for pool in pools):
        return False
    task, pool, addressee = run.unsent[0], pools[0], ""
    if run.spread or placement.needs_addressee(state, pool, task):
        if (matched := placement.match(state, run.unsent, pools)) is None:
            return False
        task, worker = matched
        pool, addressee = worker.pool, worker.name
    run.unsent.remove(task)
    if not run.unsent:
        del state.runs_with_unsent[run]
    if pool.name not in run.attempts:
        lifecycle.open_attempt(state, run, pool)
    _send(state, task, pool, addressee)
    return bool(run.unsent)


def _send(state: State, task: Task, pool: Pool, addressee: str) -> None:
    run, job = task.run, task.run.job
    if not (task.is_check or job.placement.allows(pool.name)):
        raise InvalidTransitionError(f"job {job.id} may not go to the pool {pool.name}")
    lease = Lease(
        id=state.new_id(),
        task=task,
        pool=pool,
        addressee=addressee,
        measured=state.now,
        seconds_allowed=math.inf if task.is_check else state.policy.task_seconds * 2**job.losses,
    )
    state.leases.open(lease)
    attempt, attempts_pool = attempt_of(lease)
    state.decisions.append(
        decisions.SendTask(
            lease=lease.id,
            login=pool.login,
            worker=addressee,
            job=job.id,
            kind=job.kind,
            attempt=attempt,
            pool=attempts_pool,
            payload=task.payload,
            result_bytes=None if task.is_check or not run.send else run.send.result_bytes,
            cached_blobs=task.cached_blobs,
        )
    )


def attempt_of(lease: Lease) -> tuple[int, str]:
    """The number and the pool of the attempt that a lease serves. A spread run's check has none."""
    run = lease.task.run
    if lease.task.is_check and run.spread:
        return 0, ""
    attempt = run.attempt if lease.task.is_check else run.attempts[lease.pool.name]
    return attempt.number, attempt.pool
