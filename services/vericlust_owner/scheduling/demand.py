"""What waits and why, for people and for autoscalers. Nothing here changes the state."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from vericlust_common.protocol.records import Placement, Waiting
from vericlust_owner.scheduling import placement
from vericlust_owner.scheduling.fleet import Pool
from vericlust_owner.scheduling.jobs import Client, Job, Phase, Run
from vericlust_owner.scheduling.queue import Lane, jobs_ahead
from vericlust_owner.scheduling.state import State


def slots_wanted(state: State) -> dict[str, int]:
    """For each pool, its busy slots and the waiting work that it may take, workers or none.

    A resting pool has work only because no other has workers, so that work counts as waiting.
    """
    waiting: defaultdict[Client | None, Counter[tuple[str, Placement]]] = defaultdict(Counter)
    for job, count in waiting_jobs(state):
        limited = job.client if job.client.terms.max_running else None
        waiting[limited][job.kind, job.placement] += count
    resting = {pool for pool in state.fleet.pools.values() if pool.backoff.resting(state.now)}
    at_risk = Counter(
        lease.task.run.job.placement for lease in state.leases if lease.pool in resting
    )
    wanted = {}
    for pool in state.fleet.pools.values():
        tasks = sum(_tasks_for(state, run, pool) for run in state.runs_with_unsent)
        if pool not in resting:
            tasks += sum(count for where, count in at_risk.items() if where.allows(pool.name))
        jobs = sum(_startable(state, pool, client, counts) for client, counts in waiting.items())
        jobs = min(jobs, max(0, state.policy.max_running - len(state.runs)))
        wanted[pool.name] = pool.busy + tasks + jobs if pool.active else 0
    return wanted


def oldest_submission(state: State) -> float:
    """When the oldest job that is not running was submitted. With none, that is never."""
    return min((job.submitted for job, _ in waiting_jobs(state)), default=math.inf)


def explain(state: State, job: Job) -> Waiting | None:
    """The job's `reason` and, if it is queued, its place."""
    waiting = reason(state, job)
    if waiting is None or job.run or job.phase is Phase.PREPARING:
        return waiting
    return Waiting(waiting.cause, waiting.detail, _place(state, job))


def reason(state: State, job: Job) -> Waiting | None:
    """Why the job is not being worked on, or None if it is."""
    if job.phase is Phase.PREPARING:
        return Waiting("preparing", "the owner has yet to choose its start or plan")
    if job.run:
        return _held_up(state, job.run)
    return _no_pool(state, job) or _no_turn(state, job)


def waiting_jobs(state: State) -> Iterator[tuple[Job, int]]:
    """The first job of each lane with the lane's length, and each job that is being prepared."""
    for lane in (*state.queue, *state.unprepared):
        yield lane.jobs[0], len(lane.jobs)
    for job in state.preparing:
        yield state.jobs[job], 1


def _startable(
    state: State, pool: Pool, client: Client | None, counts: Counter[tuple[str, Placement]]
) -> int:
    by_kind: Counter[str] = Counter()
    for (kind, where), count in counts.items():
        by_kind[kind] += count * where.allows(pool.name)
    jobs = sum(
        min(count, max(0, placement.run_limit(state, kind) - state.runs_by_kind[kind]))
        for kind, count in by_kind.items()
    )
    if client and client.terms.max_running:
        return min(jobs, max(0, client.terms.max_running - client.running))
    return jobs


def _tasks_for(state: State, run: Run, pool: Pool) -> int:
    if not run.job.placement.allows(pool.name):
        return 0
    if run.spread or run.attempt.pool == pool.name:
        return len(run.unsent)
    # The job moves if its own pool has no workers left and another has one.
    return int(not state.fleet.pool(run.attempt.pool).slots_by_kind[run.job.kind])


def _held_up(state: State, run: Run) -> Waiting | None:
    job = run.job
    if job.phase is Phase.CHECKING and not state.fleet.verifiers.slots:
        return Waiting("no_verifier", "no verifier is running to check its result")
    if run.unsent and not state.leases.has_any(run):
        return _no_pool(state, job) or Waiting("busy", "its next task needs a free slot")
    return None


def _no_pool(state: State, job: Job) -> Waiting | None:
    if state.paused:
        return Waiting("paused", "Redis is away or full")
    if detail := placement.why_no_pool(state, job):
        return Waiting("no_pool", detail)
    return None


def _no_turn(state: State, job: Job) -> Waiting:
    client, kind, policy = job.client, job.kind, state.policy
    if client.at_limit:
        detail = f"{client.name} is at its limit on running jobs, {client.terms.max_running:,}"
        return Waiting("client_limit", detail)
    if len(state.runs) >= policy.max_running:
        return Waiting("owner_limit", f"the setting max_running is {policy.max_running:,}")
    if state.runs_by_kind[kind] >= (limit := placement.run_limit(state, kind)):
        return Waiting("owner_limit", f"the setting max_encrypted is {limit:,}")
    if len(placement.wanted_pools(state, job)) < len(placement.offering(state, job)):
        return Waiting("busy", "each pool that it may use is busy, resting, or has failed it")
    return Waiting("busy", "each pool that it may use is busy")


def _place(state: State, job: Job) -> int:
    """Only jobs that may use one of its pools can be ahead of it."""
    pools = [pool for pool in state.fleet.pools.values() if job.placement.allows(pool.name)]

    def competes(lane: Lane) -> bool:
        return any(lane.needs.placement.allows(pool.name) for pool in pools)

    lanes, names = list(filter(competes, state.queue)), [pool.name for pool in pools]
    turns = {each: (each.turn(names), each.name) for each in {lane.client for lane in lanes}}
    own = job.client.turn(names), job.client.name
    earlier = {client for client, turn in turns.items() if turn < own}
    return 1 + jobs_ahead(job, lanes, earlier)
