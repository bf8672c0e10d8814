"""What follows when a task starts, returns a result, or is lost."""

from vericlust_common.errors import MalformedError
from vericlust_common.plans import TaskOutput
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.messages import Heartbeat, TaskFailure, TaskResult
from vericlust_common.protocol.records import AttemptState, JobState
from vericlust_owner.scheduling import dispatch, lifecycle, metering, steps
from vericlust_owner.scheduling.jobs import Run, TaskLoss
from vericlust_owner.scheduling.leases import Lease
from vericlust_owner.scheduling.state import State
from vericlust_owner.scheduling.stimuli import ResultReceived

# How often one task of several, or a check, is lost before its attempt is given up.
_TRIES = 3
_LONGEST_UNREPORTED_SECONDS = 0.1
# A claim may repeat a result's parameters and references, and must still fit in one message.
_DESCRIPTION_BYTES, _REFERENCE_BYTES = 640 * 2**10, 200
_MAX_WAITING_PARTS = 64
_CHECKS_FELL_BEHIND = TaskLoss(AttemptState.INTERRUPTED, "the checks fell behind the pool")
_TOO_OLD = TaskLoss(AttemptState.RETURNED, "the worker that took it is too old")


def on_heartbeat(state: State, login: str, heartbeat: Heartbeat) -> None:
    lease = state.leases.find(login, heartbeat)
    if heartbeat.count <= lease.heartbeats:
        raise MalformedError("the heartbeat is stale")
    lease.heartbeats = heartbeat.count
    _hear_from(state, lease, heartbeat.worker)
    if _is_too_old(lease):
        on_loss(state, lease, _TOO_OLD)


def on_failure(state: State, login: str, failure: TaskFailure) -> None:
    lease = state.leases.find(login, failure)
    _hear_from(state, lease, failure.worker)
    loss = _TOO_OLD if _is_too_old(lease) else lease.loss(f"its worker failed: {failure.error}")
    on_loss(state, lease, loss)


def on_result(state: State, received: ResultReceived) -> None:
    result = received.message
    lease = state.leases.find(received.login, result)
    task, run = lease.task, lease.task.run
    if result.part < task.parts:
        raise MalformedError("this part of the result has come before")
    _hear_from(state, lease, result.worker, min(result.seconds, _LONGEST_UNREPORTED_SECONDS))
    if _is_too_old(lease):
        on_loss(state, lease, _TOO_OLD)
    elif not task.is_check and (flaw := _flaw_in_form(run, result)):
        lifecycle.reject_attempt(state, run, run.attempts[lease.pool.name], flaw)
    elif received.payload is None or result.part > task.parts:
        on_loss(state, lease, lease.loss("its result did not arrive whole"))
    elif received.checked:
        _finish(state, lease)
        verdict, run.check_outputs[task.index] = received.checked
        run.verdicts.append(verdict)
        for attempt in run.attempts.values():
            attempt.check_seconds += result.seconds / len(run.attempts)
        steps.deliver_findings(state, run)
    else:
        attempt = run.attempts[lease.pool.name]
        attempt.compute_seconds += result.seconds
        metering.deliver(lease, attempt)
        run.outputs.append(TaskOutput(task.index, received.payload, result.final, attempt.number))
        if result.final:
            _finish(state, lease)
        else:
            task.parts += 1
            lease.progressed, lease.overdue = state.leases.now, False
            if len(run.outputs) >= _MAX_WAITING_PARTS * len(run.tasks):
                on_loss(state, lease, _CHECKS_FELL_BEHIND)
        steps.deliver_outputs(state, run, early=not result.final)


def on_loss(state: State, lease: Lease, loss: TaskLoss) -> None:
    """Send the task again if that can help, and otherwise end its run."""
    task, run = lease.task, lease.task.run
    _record(state, lease, loss.state, loss.reason)
    lifecycle.close_lease(state, lease)
    if loss.state is AttemptState.LOST or not (
        task.is_check or loss.state is AttemptState.INTERRUPTED
    ):
        task.lost_on.append(lease.pool.name)
    if task.is_check:
        if len(task.lost_on) < _TRIES:
            dispatch.send_check(state, task)
        else:
            reason = f"the check did not finish: {loss.reason}"
            lifecycle.end_run(state, run, loss.state, reason, pool_at_fault=False)
    elif run.spread:
        _on_spread_loss(state, lease, loss)
    # A lone task does better on another pool, and one that has returned parts cannot start over.
    elif len(run.tasks) > 1 and loss.retry and not task.parts and len(task.lost_on) < _TRIES:
        lifecycle.send_again(state, task)
    else:
        run.loss = run.loss or loss
        steps.deliver_outputs(state, run)


def _on_spread_loss(state: State, lease: Lease, loss: TaskLoss) -> None:
    task, job = lease.task, lease.task.run.job
    lifecycle.note_in_pools_record(state, lease.pool, loss.state)
    task.losses += loss.state is AttemptState.LOST
    if task.leases or (
        task.losses < job.max_attempts and len(task.lost_on) < lifecycle.MAX_RETURNED_ATTEMPTS
    ):
        lifecycle.send_again(state, task)
    else:
        reason = f"gave up on a task that was lost {len(task.lost_on)} times: {loss.reason}"
        lifecycle.end_job(state, job, JobState.FAILED, reason)


def _hear_from(state: State, lease: Lease, worker: str, seconds_ago: float = 0.0) -> None:
    """Note a sign of life. The first is the task's start, which a brief task's result backdates."""
    started = not lease.worker
    state.leases.renew(lease, worker)
    metering.measure(state, lease)
    if started:
        _record(state, lease, "started", seconds_ago=seconds_ago)


def _is_too_old(lease: Lease) -> bool:
    """Such a worker can take a task that was put on the shared queue before it was known."""
    worker = lease.pool.workers.get(lease.worker)
    return worker is not None and worker.too_old


def _finish(state: State, lease: Lease) -> None:
    task, run = lease.task, lease.task.run
    task.done = True
    _record(state, lease, "finished")
    if task.cache_key and (worker := lease.pool.workers.get(lease.worker)):
        worker.remember(task.cache_key)
    lifecycle.close_lease(state, lease)
    if run.spread and not task.is_check:
        run.task_seconds.append(state.leases.now - lease.progressed)
        lease.pool.backoff.note(AttemptState.ACCEPTED, state.now)
        _withdraw_copies(state, run, lease)


def _withdraw_copies(state: State, run: Run, winner: Lease) -> None:
    """A straggler's task was given to another worker too, and one of them has finished it."""
    if winner.task in run.unsent:
        run.unsent.remove(winner.task)
        if not run.unsent:
            del state.runs_with_unsent[run]
    for lease in state.leases.of(run) if winner.task.leases else ():
        if lease.task is winner.task:
            _record(state, lease, AttemptState.INTERRUPTED, f"{winner.worker} finished it first")
            lifecycle.close_lease(state, lease)


def _flaw_in_form(run: Run, result: TaskResult) -> str:
    """Judge a result by its signed description alone."""
    assert run.send
    payload, limit = result.payload, run.send.result_bytes
    if payload.size > limit:
        return f"The result holds {payload.size:,} bytes; the limit is {limit:,}."
    if len(payload.params) + _REFERENCE_BYTES * len(payload.blobs) > _DESCRIPTION_BYTES:
        return "The description of the result is too large."
    if not (result.final or run.send.streams):
        return "The result came in parts, and this task has none."
    return ""


def _record(
    state: State, lease: Lease, what: str, detail: str = "", seconds_ago: float = 0.0
) -> None:
    action = Action.of("check" if lease.task.is_check else "task", what)
    job = lease.task.run.job.id
    state.record(
        action,
        job,
        *dispatch.attempt_of(lease),
        worker=lease.worker,
        detail=detail,
        seconds_ago=seconds_ago,
    )
