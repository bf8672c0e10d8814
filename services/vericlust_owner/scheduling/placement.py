"""Which pool gets a job, and which worker gets a task. Nothing here changes the state."""

from collections.abc import Iterable, Sequence

from vericlust_owner.scheduling.fleet import Pool, Worker
from vericlust_owner.scheduling.jobs import Job, Task
from vericlust_owner.scheduling.state import State


def choose_pool(state: State, job: Job, pools: Sequence[Pool]) -> Pool | None:
    """The pool to start this job on now, or None if it should wait.

    A job goes only where a slot is free, so it never queues behind a long one. It would rather
    wait for a busy pool than go back to one that has failed it, or to one that is resting.
    """
    # A pool that claims endless slots must not get to hold every attempt.
    share = max(1, run_limit(state, job.kind) // len(pools))
    free = [
        pool
        for pool in _most_wanted(state, pools, job.failed_on)
        if pool.has_free_slot(job.kind) and pool.attempts_by_kind[job.kind] < share
    ]
    return min(free, key=lambda pool: pool.busy / pool.slots_by_kind[job.kind], default=None)


def run_limit(state: State, kind: str) -> int:
    """How many jobs of this kind may run at a time."""
    return state.policy.max_running_by_kind.get(kind, state.policy.max_running)


def free_workers(state: State, pools: Iterable[Pool], kind: str) -> list[Worker]:
    """The workers of these pools that could start a task now, the least busy first."""
    present = [
        worker
        for pool in pools
        for worker in pool.workers.values()
        if worker.slots and kind in worker.kinds
    ]
    wanted = [worker for worker in present if worker.avoided_until <= state.now] or present
    free = [each for each in wanted if each.free_slots > 0 and each.pool.has_free_slot(kind)]
    return sorted(free, key=lambda worker: -worker.free_slots)


def needs_addressee(state: State, pool: Pool, task: Task) -> bool:
    """Whether it matters which of a pool's workers takes the task."""
    kind = task.run.job.kind
    return len(pool.workers) > 1 and any(
        worker.avoided_until > state.now
        or kind not in worker.kinds
        or task.cache_key in worker.cached
        for worker in pool.workers.values()
    )


def match(state: State, tasks: Sequence[Task], pools: Sequence[Pool]) -> tuple[Task, Worker] | None:
    """One of these tasks and a free worker for it, such that as little as can be is downloaded.

    A worker first gets what it has cached, then what nobody has, and last another's.
    """
    kind = tasks[0].run.job.kind
    workers = free_workers(state, _most_wanted(state, pools, []), kind)
    if not workers:
        return None

    def allowed(task: Task) -> Sequence[Worker]:
        if not task.lost_on and not task.leases:
            return workers
        # A pool can make up workers, so a straggler's copy should go to another pool.
        holders = [each.pool.name for each in state.leases.of(task.run) if each.task is task]
        return free_workers(state, _most_wanted(state, pools, task.lost_on + holders), kind)

    for task in tasks:
        for worker in allowed(task):
            if task.cache_key in worker.cached:
                return task, worker
    everyone = [worker for pool in pools for worker in pool.workers.values()]
    unheld = [task for task in tasks if not any(task.cache_key in each.cached for each in everyone)]
    for task in (*unheld, *reversed(tasks)):
        for worker in allowed(task):
            return task, worker
    return None


def choose_verifier(state: State, task: Task) -> str:
    """The verifier that should get this check, or nothing if any will do."""
    present = [each for each in state.fleet.verifiers.workers.values() if each.slots]
    verifiers = [each for each in present if task.run.job.kind in each.kinds] or present
    if len(present) < 2 or (verifiers == present and not task.cache_key):
        return ""

    def preference(verifier: Worker) -> tuple[bool, bool, int]:
        return verifier.free_slots > 0, task.cache_key in verifier.cached, verifier.free_slots

    return max(verifiers, key=preference).name


def _most_wanted(state: State, pools: Sequence[Pool], failed_on: Sequence[str]) -> list[Pool]:
    """The pools that are not resting and have failed the work least, busy or not."""
    ranks = [(pool.backoff.resting(state.now), failed_on.count(pool.name)) for pool in pools]
    best = min(ranks, default=None)
    return [pool for pool, rank in zip(pools, ranks, strict=True) if rank == best]
