"""Finds work that is held up although no lease has run out, and moves it elsewhere."""

from statistics import median

from vericlust_common.protocol.records import AttemptState
from vericlust_owner.scheduling import lifecycle, placement, results, steps
from vericlust_owner.scheduling.jobs import Run, TaskLoss
from vericlust_owner.scheduling.leases import Lease
from vericlust_owner.scheduling.state import State

# A straggler takes this many times as long as the run's usual task, and at least so many seconds.
_STRAGGLER_FACTOR, _STRAGGLER_SECONDS = 3, 3.0
_AVOIDANCE_FACTOR = 10
"""A worker is avoided for this many times the delay that it caused, which bounds its cost."""
_NO_WORKERS = TaskLoss(AttemptState.RETURNED, "its pool has no workers left", retry=False)
_IN_THE_WAY = "no pool that it may use has workers, and other jobs need its place"


def suspects(state: State) -> list[Run]:
    """The runs that may be held up. Most have their tasks out and are getting on."""
    stalled = state.leases.runs_without_progress(state.policy.stall_seconds)
    return [
        run
        for run in state.runs.values()
        if run.unsent or run.outputs or run.loss or run in stalled or run.spread
    ]


def relieve(state: State, run: Run) -> None:
    if run.spread:
        _copy_stragglers_tasks(state, run)
    elif run.send:
        _take_from_stalled_workers(state, run)
    if run.job.run is run and not run.spread:
        _leave_deserted_pool(state, run)
    if run.job.run is run and _is_in_the_way(state, run):
        lifecycle.end_run(state, run, AttemptState.INTERRUPTED, _IN_THE_WAY)


def _copy_stragglers_tasks(state: State, run: Run) -> None:
    """Give a slow task to an idle worker as well. The first result counts."""
    if run.unsent:
        return
    usual = median(run.task_seconds) if run.task_seconds else state.policy.stall_seconds
    for lease in _silent_for(state, run, max(_STRAGGLER_SECONDS, _STRAGGLER_FACTOR * usual)):
        if not lease.overdue and _another_is_idle(state, lease):
            lease.overdue = True
            _avoid_worker(state, lease)
            run.unsent.append(lease.task)
            state.runs_with_unsent[run] = None


def _take_from_stalled_workers(state: State, run: Run) -> None:
    """End a task that sends heartbeats but no progress, if another worker could do it."""
    assert run.send
    if run.send.silence_seconds is None:
        return
    limit = max(state.policy.stall_seconds, run.send.silence_seconds) * 2**run.job.losses
    for lease in _silent_for(state, run, limit):
        if lease.worker and _another_is_idle(state, lease):
            _avoid_worker(state, lease)
            reason = f"its worker made no progress for {limit:.0f} s (the setting stall_seconds)"
            results.on_loss(state, lease, TaskLoss(AttemptState.LOST, reason, retry=False))
            return


def _leave_deserted_pool(state: State, run: Run) -> None:
    """Tasks wait for their own pool to get workers again only while no other pool has any."""
    if run.unsent and not state.leases.has_any(run):
        offering = [pool.name for pool in placement.offering(state, run.job)]
        if offering and run.attempt.pool not in offering:
            run.loss = _NO_WORKERS
    # Finished tasks of a stream are checked and kept now, in case the others never finish.
    steps.deliver_outputs(state, run, early=True)


def _is_in_the_way(state: State, run: Run) -> bool:
    """Whether a run that no pool can serve counts toward a limit that keeps another job waiting."""
    job = run.job
    if not run.unsent or state.leases.has_any(run) or placement.offering(state, job):
        return False
    full = len(state.runs) >= state.policy.max_running
    kind_full = state.runs_by_kind[job.kind] >= placement.run_limit(state, job.kind)
    return any(
        placement.offering(state, lane.jobs[0])
        for lane in state.queue
        if (lane.client is job.client and job.client.at_limit)
        or (not lane.client.at_limit and (full or (kind_full and lane.needs.kind == job.kind)))
    )


def _silent_for(state: State, run: Run, seconds: float) -> list[Lease]:
    return [
        lease
        for lease in state.leases.of(run)
        if not lease.task.is_check and state.leases.now - lease.progressed > seconds
    ]


def _another_is_idle(state: State, lease: Lease) -> bool:
    job, holder = lease.task.run.job, (lease.pool, lease.worker or lease.addressee)
    idle = placement.free_workers(state, placement.offering(state, job), job.kind)
    return any((worker.pool, worker.name) != holder for worker in idle)


def _avoid_worker(state: State, lease: Lease) -> None:
    if worker := lease.pool.workers.get(lease.worker or lease.addressee):
        delay = state.leases.now - lease.progressed
        worker.avoid(state.now + _AVOIDANCE_FACTOR * delay)
