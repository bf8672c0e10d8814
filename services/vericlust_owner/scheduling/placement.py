"""Which pool gets a job, and which worker gets a task. Nothing here changes the state."""

from collections.abc import Iterator, Sequence
from itertools import chain

from vericlust_common.protocol.records import ANYWHERE
from vericlust_owner.scheduling.fleet import Pool, Worker
from vericlust_owner.scheduling.jobs import Job, Task
from vericlust_owner.scheduling.state import State


def offering(state: State, job: Job) -> list[Pool]:
    """The pools that may get this job and have workers for it. No work goes to any other."""
    pools, where = state.fleet.offering(job.kind), job.placement
    return pools if where is ANYWHERE else [pool for pool in pools if where.allows(pool.name)]


def wanted_pools(state: State, job: Job) -> list[Pool]:
    """A job would rather wait for a busy pool than go to one that failed it, or is resting."""
    return _most_wanted(state, offering(state, job), job.failed_on)


def choose_pool(state: State, kind: str, pools: Sequence[Pool]) -> Pool | None:
    """Which of these pools is to start a job now, or None if it should wait.

    A job goes only where a slot is free, so it never queues behind a long one.
    """
    limit = run_limit(state, kind)
    free = [pool for pool in pools if pool.can_start(kind)]
    if not free or state.runs_by_kind[kind] >= limit:
        return None
    # A pool that claims endless slots must not get to hold every attempt.
    share = max(1, limit // len(state.fleet.offering(kind)))
    free = [pool for pool in free if pool.attempts_by_kind[kind] < share]
    return min(free, key=lambda pool: pool.busy / pool.slots_by_kind[kind], default=None)


def why_no_pool(state: State, job: Job) -> str:
    """Say why no pool could take the job even if it were idle, or nothing if one could."""
    if offering(state, job):
        return ""
    which = "" if job.placement == ANYWHERE else f" that it may use ({job.placement})"
    if not (pools := state.fleet.in_service(job.placement)):
        return f"every pool{which} is out of service"
    if any(worker.too_old for pool in pools for worker in pool.workers.values()):
        return f"no pool{which} has a worker of version {state.policy.oldest_worker} or later"
    return f"no pool{which} has a worker for {job.kind} yet"


def run_limit(state: State, kind: str) -> int:
    """How many jobs of this kind may run at a time."""
    return state.policy.max_running_by_kind.get(kind, state.policy.max_running)


def free_workers(state: State, pools: Sequence[Pool], kind: str) -> Iterator[Worker]:
    """The workers of these pools that could start a task now, the least busy first."""
    free = [pool for pool in pools if pool.has_free_slot(kind)]
    for slots in sorted({slots for pool in free for slots in pool.by_free_slots}, reverse=True):
        for pool in free:
            for worker in pool.by_free_slots.get(slots, ()):
                if _is_wanted(state, worker, pools, kind):
                    yield worker


def needs_addressee(state: State, pool: Pool, task: Task) -> bool:
    """Whether it matters which of a pool's workers takes the task."""
    return len(pool.workers) > 1 and (
        pool.avoids_until > state.now
        or pool.workers_by_kind[task.run.job.kind] < len(pool.workers)
        or any(worker.pool is pool for worker in pool.holders.get(task.cache_key, ()))
    )


def match(state: State, tasks: Sequence[Task], pools: Sequence[Pool]) -> tuple[Task, Worker] | None:
    """One of these tasks and a free worker for it, such that as little as can be is downloaded.

    A worker first gets what it has cached, then what nobody has, and last another's.
    """
    kind, holders = tasks[0].run.job.kind, state.fleet.holders
    usual = _most_wanted(state, pools, [])
    if next(free_workers(state, usual, kind), None) is None:
        return None

    def allowed(task: Task) -> Sequence[Pool]:
        if not task.lost_on and not task.leases:
            return usual
        # A pool can make up workers, so a straggler's copy should go to another pool.
        running = [each.pool.name for each in state.leases.of(task.run) if each.task is task]
        return _most_wanted(state, pools, task.lost_on + running)

    def is_free(worker: Worker, task: Task) -> bool:
        if worker.free_slots <= 0 or not worker.pool.has_free_slot(kind):
            return False
        return worker.pool in (among := allowed(task)) and _is_wanted(state, worker, among, kind)

    held = [task for task in tasks if task.cache_key in holders]
    for task in held:
        if free := [worker for worker in holders[task.cache_key] if is_free(worker, task)]:
            return task, max(free, key=lambda worker: worker.free_slots)
    unheld = (
        task
        for task in tasks
        if not any(worker.pool in pools for worker in holders.get(task.cache_key, ()))
    )
    for task in chain(unheld, reversed(tasks)):
        for worker in free_workers(state, allowed(task), kind):
            return task, worker
    return None


def choose_verifier(state: State, task: Task) -> str:
    """The verifier that should get this check, or nothing if any will do."""
    everyone = state.fleet.verifiers.workers.values()
    present = [each for each in everyone if each.slots]
    verifiers = [each for each in present if task.run.job.kind in each.kinds] or present
    any_will_do = len(present) < 2 or (verifiers == present and not task.cache_key)
    if not present or (any_will_do and not any(each.too_old for each in everyone)):
        return ""

    def preference(verifier: Worker) -> tuple[bool, bool, int]:
        return verifier.free_slots > 0, task.cache_key in verifier.cached, verifier.free_slots

    return max(verifiers, key=preference).name


def _is_wanted(state: State, worker: Worker, pools: Sequence[Pool], kind: str) -> bool:
    """A worker that is being avoided gets work only if these pools have no other for it."""
    if kind not in worker.kinds:
        return False
    return worker.avoided_until <= state.now or not any(
        other.slots and kind in other.kinds and other.avoided_until <= state.now
        for pool in pools
        for other in pool.workers.values()
    )


def _most_wanted(state: State, pools: Sequence[Pool], failed_on: Sequence[str]) -> list[Pool]:
    """The pools that are not resting and have failed the work least, busy or not."""
    if len(pools) == 1:
        return list(pools)
    ranks = [(pool.backoff.resting(state.now), failed_on.count(pool.name)) for pool in pools]
    best = min(ranks, default=None)
    return [pool for pool, rank in zip(pools, ranks, strict=True) if rank == best]
