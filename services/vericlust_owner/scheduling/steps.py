"""Carries a run through its plan: each step becomes tasks, and their results become its reply."""

from collections.abc import Sequence

from vericlust_common.plans import Check, Checkpoint, Receive, Reject, Send, Step, TaskOutput
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.protocol.records import AttemptState
from vericlust_common.protocol.verdicts import Verdict
from vericlust_owner.scheduling import decisions, dispatch, lifecycle, metering
from vericlust_owner.scheduling.jobs import Phase, Run, Task
from vericlust_owner.scheduling.state import State

NOT_CHECKED = "the owner failed: the job's kind tried to release a result that was not checked"


def take_step(state: State, run: Run, step: Step) -> None:
    job = run.job
    if flaw := _flaw_in_step(run, step):
        reason = f"the owner failed: the job's kind {flaw}"
        lifecycle.end_run(state, run, AttemptState.LOST, reason, pool_at_fault=False)
        return
    lifecycle.release_reserved_slot(state, run)
    match step:
        case Send():
            for lease in state.leases.of(run):
                lifecycle.close_lease(state, lease)
            run.send, run.outputs, run.loss = step, [], None
            run.tasks = _tasks(run, step.tasks, step)
            run.unsent = list(run.tasks)
            state.runs_with_unsent[run] = None
            job.phase = Phase.COMPUTING
        case Receive():
            job.phase = Phase.COMPUTING
            deliver_outputs(state, run, early=True)
        case Check():
            run.check_outputs, run.verdicts = [None] * len(step.claims), []
            run.in_receipt = step.in_receipt
            job.phase = Phase.CHECKING
            for task in _tasks(run, step.claims, step):
                dispatch.send_check(state, task)
        case Reject():
            # The attempt has ended already if another job caught its pool first.
            for attempt in [each for each in run.attempts.values() if each.number == step.attempt]:
                attempt.verdicts += [each for each in run.verdicts if not each.finding.accepted]
                lifecycle.reject_attempt(state, run, attempt, step.reason)
            if job.run is run:
                _advance(state, run, None)
        case Checkpoint():
            run.progressed, job.losses, job.returns = True, 0, 0
            for lease in state.leases.of(run):
                lease.checkpointed = state.leases.now
            metering.save(state, run, accepted=True)
            for attempt in run.attempts.values():  # Its seconds must outlast a restart too.
                lifecycle.save_open_attempt(state, job, attempt)
            _advance(state, run, None)


def finish(state: State, run: Run, result: WirePayload, verdicts: Sequence[Verdict]) -> None:
    """Release a result. This is the only way to an accepted job."""
    if not run.checked:
        lifecycle.end_run(state, run, AttemptState.LOST, NOT_CHECKED, pool_at_fault=False)
        return
    lifecycle.accept_run(state, run, result, [*run.spread_verdicts, *verdicts])


def deliver_outputs(state: State, run: Run, *, early: bool = False) -> None:
    """Give a waiting plan its outputs if they are complete or, for a stream, if `early`.

    If a loss has ended the run, that takes effect here, once the plan has had all that came.
    """
    if run.job.phase is not Phase.COMPUTING:
        return
    assert run.send
    streams = run.send.streams and (early or run.loss is not None)
    if run.outputs and (streams or all(task.done for task in run.tasks)):
        outputs: list[TaskOutput] = sorted(run.outputs, key=lambda output: output.task)
        run.outputs, run.delivered, run.checked = [], True, False
        _advance(state, run, outputs)
    elif run.loss and run.loss.retry and run.progressed:
        lifecycle.resume_run(state, run)
    elif run.loss:
        lifecycle.end_run(state, run, run.loss.state, run.loss.reason)


def deliver_findings(state: State, run: Run) -> None:
    """Once every claim has its verdict, let the plan go on or reject the attempt."""
    outputs = [output for output in run.check_outputs if output]
    if len(outputs) < len(run.check_outputs):
        return
    rejections = [output.finding for output in outputs if not output.finding.accepted]
    run.checked = not rejections
    if not run.spread:
        run.attempt.verdicts += [
            each for each in run.verdicts if run.in_receipt or not each.finding.accepted
        ]
    elif run.in_receipt and run.checked:
        run.spread_verdicts += run.verdicts
    if rejections and not run.spread:
        lifecycle.reject_attempt(state, run, run.attempt, rejections[0].statement)
    else:
        _advance(state, run, outputs)


def _flaw_in_step(run: Run, step: Step) -> str:
    """Say what makes a step impossible. It would stop the owner, or wait for ever."""
    match step:
        case Send(payloads) | Check(payloads) if not payloads:
            return "gave a step with nothing to do"
        case Send(payloads, cache_keys=keys) | Check(payloads, keys) if len(keys) not in (
            0,
            len(payloads),
        ):
            return "gave cache keys for only some of its tasks"
        case Send(spread=True, streams=True):
            return "spread tasks that return parts, which no other worker could take over"
        case Send(spread=False) if run.spread:
            return "sent tasks to one pool after it had spread others"
        case Receive() if not run.outputs and all(task.done for task in run.tasks):
            return "waited for parts when no task was out"
    return "" if isinstance(step, Step) else "gave something that is not a step"


def _advance(state: State, run: Run, reply: decisions.Reply) -> None:
    run.job.phase = Phase.PLANNING
    state.decisions.append(decisions.AdvancePlan(run.job.id, reply))


def _tasks(run: Run, payloads: Sequence[Payload], step: Send | Check) -> list[Task]:
    keys = step.cache_keys or [""] * len(payloads)
    return [
        Task(run, index, payload, key, isinstance(step, Check), step.cached_blobs)
        for index, (payload, key) in enumerate(zip(payloads, keys, strict=True))
    ]
