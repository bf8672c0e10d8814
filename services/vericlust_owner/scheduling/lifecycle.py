"""How attempts, runs and jobs begin and end, and what that means for their pools."""

from collections.abc import Sequence

from vericlust_common.errors import Parts
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.payloads import WirePayload
from vericlust_common.protocol.records import AttemptState, ClientTerms, JobState
from vericlust_common.protocol.verdicts import Verdict
from vericlust_owner.scheduling import decisions, metering, placement
from vericlust_owner.scheduling.fleet import Pool
from vericlust_owner.scheduling.jobs import Client, Job, OpenAttempt, Phase, Run, Task
from vericlust_owner.scheduling.leases import Lease
from vericlust_owner.scheduling.state import State, printable

# Handing a job back is free, so something must stop a pool from doing it for ever.
MAX_RETURNED_ATTEMPTS = 50
_OUT_OF_SERVICE = "its pool was taken out of service"
_NO_LONGER_ALLOWED = "its client may no longer use the pool"


def queue_job(state: State, job: Job) -> None:
    job.phase = Phase.QUEUED
    state.queue.add(job)


def start_run(state: State, job: Job, pool: Pool) -> None:
    """Plan a job that has left the queue, for a pool that has a free slot."""
    job.client.running += 1
    job.client.last_start[pool.name] = next(state.turns)
    run = job.run = state.runs[job.id] = Run(job, reserved_pool=pool.name)
    state.runs_by_kind[job.kind] += 1
    pool.busy += 1
    job.client.slots[pool.name] += 1
    state.decisions.append(decisions.SaveJobState(job.id, JobState.RUNNING))
    _start_plan(state, run, open_attempt(state, run, pool))


def resume_run(state: State, run: Run) -> None:
    """Plan the job again from its checkpoint, within the same attempt."""
    _discard_plan(state, run)
    metering.discard_results(run.attempt)
    resumed = run.job.run = state.runs[run.job.id] = Run(run.job, run.attempts)
    _start_plan(state, resumed, resumed.attempt)


def end_run(
    state: State, run: Run, outcome: AttemptState, reason: str, *, pool_at_fault: bool = True
) -> None:
    """End the run's attempts without a result, then queue the job again or give it up."""
    job, pools = run.job, list(run.attempts)
    _close_run(state, run, outcome, reason, pool_at_fault)
    job.losses += outcome is AttemptState.LOST and not (run.progressed and pool_at_fault)
    job.returns += outcome is AttemptState.RETURNED
    queue_job(state, job)
    gave_up = job.losses >= job.max_attempts or job.returns >= MAX_RETURNED_ATTEMPTS
    if gave_up and outcome in (AttemptState.LOST, AttemptState.RETURNED):
        end_job(state, job, JobState.FAILED, f"gave up after attempt {job.attempts}: {reason}")
        return
    state.decisions.append(decisions.SaveJobState(job.id, JobState.QUEUED))
    if outcome is AttemptState.REJECTED:
        for pool in pools:
            _quarantine(state, state.fleet.pool(pool), job)
    elif not state.fleet.in_service(job.placement):
        state.record(Action.JOB_WAITING, job.id, detail=placement.why_no_pool(state, job))
    reject_stranded_jobs(state)


def accept_run(state: State, run: Run, result: WirePayload, verdicts: Sequence[Verdict]) -> None:
    _close_run(state, run, AttemptState.ACCEPTED, "", pool_at_fault=True)
    end = decisions.EndJob(run.job.id, JobState.ACCEPTED, result=result, verdicts=verdicts)
    _forget(state, run.job, end)


def end_job(
    state: State,
    job: Job,
    final: JobState,
    reason: str,
    *,
    bad_input: bool = False,
    parts: Parts = (),
) -> None:
    """End a job without a result, whatever it is waiting for."""
    if job.run:
        _close_run(state, job.run, AttemptState.INTERRUPTED, reason, pool_at_fault=False)
    elif job.phase is Phase.QUEUED:
        state.queue.remove(job)
    elif job.id not in state.preparing:
        state.unprepared.remove(job)
    state.preparing.discard(job.id)
    # An error about the input is the owner's own words, and may have several lines.
    reason = reason if bad_input else printable(reason)
    _forget(state, job, decisions.EndJob(job.id, final, reason, bad_input, parts))


def open_attempt(state: State, run: Run, pool: Pool) -> OpenAttempt:
    job = run.job
    job.attempts += 1
    attempt = run.attempts[pool.name] = OpenAttempt(job.attempts, pool.name, state.now)
    pool.attempts_by_kind[job.kind] += 1
    save_open_attempt(state, job, attempt)
    state.record(Action.ATTEMPT_STARTED, job.id, attempt.number, pool.name)
    return attempt


def save_open_attempt(state: State, job: Job, attempt: OpenAttempt) -> None:
    state.decisions.append(decisions.SaveAttempt(job.id, attempt.as_record(AttemptState.RUNNING)))


def reject_attempt(state: State, run: Run, attempt: OpenAttempt, reason: str) -> None:
    """Reject what a pool returned. A spread run goes on without that pool."""
    if not run.spread:
        end_run(state, run, AttemptState.REJECTED, reason)
        return
    pool = state.fleet.pool(attempt.pool)
    _leave_spread_run(state, run, pool, AttemptState.REJECTED, reason)
    _quarantine(state, pool, run.job)
    reject_stranded_jobs(state)


def deactivate_pool(state: State, pool: Pool) -> None:
    """Send a pool nothing more, and take its work away."""
    pool.active = False
    for run in [run for run in state.runs.values() if pool.name in run.attempts]:
        _take_from_pool(state, run, pool, _OUT_OF_SERVICE)


def change_terms(state: State, client: Client, terms: ClientTerms) -> None:
    """Apply new terms, to open jobs too. Those get no pool that they lacked at submission."""
    moved, client.terms = terms.placement != client.terms.placement, terms
    if not (moved and client.open_jobs):
        return
    jobs = [job for job in state.jobs.values() if job.client is client]
    queues = {Phase.PREPARING: state.unprepared, Phase.QUEUED: state.queue}
    waiting = [job for job in jobs if job.phase in queues and job.id not in state.preparing]
    for job in waiting:
        queues[job.phase].remove(job)
    for job in jobs:
        job.placement = job.admitted_placement & terms.placement
    for job in waiting:
        queues[job.phase].add(job)
    for run in [job.run for job in jobs if job.run]:
        for pool in [name for name in run.attempts if not run.job.placement.allows(name)]:
            _take_from_pool(state, run, state.fleet.pool(pool), _NO_LONGER_ALLOWED)
    reject_stranded_jobs(state)


def reject_stranded_jobs(state: State) -> None:
    """With no pool left for it, a job that has had a rejection ends. The others wait for one."""
    groups: list[Sequence[Job]] = [lane.jobs for lane in state.queue if lane.needs.failed_on]
    for jobs in [*groups, *([run.job] for run in state.runs.values() if run.job.rejected)]:
        if not state.fleet.in_service(jobs[0].placement):
            for job in [each for each in jobs if each.rejected]:
                end_job(state, job, JobState.REJECTED, "no pool is left to try")


def note_in_pools_record(state: State, pool: Pool, outcome: AttemptState) -> None:
    state.decisions.append(decisions.CountAttempt(pool.name, outcome))
    if pool.backoff.note(outcome, state.now):
        detail = f"for {state.policy.rest_seconds:g} s, after repeated losses"
        state.record(Action.POOL_RESTING, pool=pool.name, detail=detail)


def close_lease(state: State, lease: Lease) -> None:
    metering.waste(lease)
    state.leases.close(lease)
    state.decisions.append(decisions.CloseLease(lease.id, unclaimed=not lease.worker))


def send_again(state: State, task: Task) -> None:
    """Let a task wait for a slot, unless it is done or another worker still runs it."""
    if not task.done and not task.leases and task not in task.run.unsent:
        task.run.unsent.insert(0, task)
        state.runs_with_unsent[task.run] = None


def release_reserved_slot(state: State, run: Run) -> None:
    if run.reserved_pool:
        state.fleet.pool(run.reserved_pool).busy -= 1
        run.job.client.slots[run.reserved_pool] -= 1
        run.reserved_pool = ""


def _take_from_pool(state: State, run: Run, pool: Pool, reason: str) -> None:
    if run.job.run is not run:
        return  # Ending an earlier run left it stranded.
    if run.spread:
        _leave_spread_run(state, run, pool, AttemptState.INTERRUPTED, reason)
    else:
        end_run(state, run, AttemptState.INTERRUPTED, reason)


def _start_plan(state: State, run: Run, attempt: OpenAttempt) -> None:
    run.job.phase = Phase.PLANNING
    state.decisions.append(decisions.StartPlan(run.job.id, run.job.kind, attempt.number))


def _discard_plan(state: State, run: Run) -> None:
    release_reserved_slot(state, run)
    state.runs_with_unsent.pop(run, None)
    for lease in state.leases.of(run):
        close_lease(state, lease)
    state.decisions.append(decisions.ClosePlan(run.job.id))


def _close_run(
    state: State, run: Run, outcome: AttemptState, reason: str, pool_at_fault: bool
) -> None:
    job = run.job
    _discard_plan(state, run)
    for attempt in list(run.attempts.values()):
        _close_attempt(state, run, attempt, outcome, reason, pool_at_fault)
    del state.runs[job.id]
    state.runs_by_kind[job.kind] -= 1
    job.client.running -= 1
    job.run = None


def _leave_spread_run(
    state: State, run: Run, pool: Pool, outcome: AttemptState, reason: str
) -> None:
    for lease in state.leases.of(run):
        if lease.pool is pool:
            close_lease(state, lease)
            send_again(state, lease.task)
    _close_attempt(state, run, run.attempts[pool.name], outcome, reason, pool_at_fault=True)


def _close_attempt(
    state: State,
    run: Run,
    attempt: OpenAttempt,
    outcome: AttemptState,
    reason: str,
    pool_at_fault: bool,
) -> None:
    job, pool = run.job, state.fleet.pool(attempt.pool)
    del run.attempts[pool.name]
    pool.attempts_by_kind[job.kind] -= 1
    metering.close(state, job, attempt, accepted=outcome is AttemptState.ACCEPTED)
    if outcome is not AttemptState.INTERRUPTED:
        job.failed_on += (pool.name,)
    job.rejected |= outcome is AttemptState.REJECTED
    saved = attempt.as_record(outcome, printable(reason), state.now)
    state.decisions.append(decisions.SaveAttempt(job.id, saved, attempt.verdicts))
    state.record(Action.of("attempt", outcome), job.id, attempt.number, pool.name, detail=reason)
    if pool_at_fault:
        note_in_pools_record(state, pool, outcome)


def _quarantine(state: State, pool: Pool, job: Job) -> None:
    if pool.active:
        reason = f"its result for {job.id} was rejected"
        state.decisions.append(decisions.QuarantinePool(pool.name, reason))
        state.record(Action.POOL_QUARANTINED, pool=pool.name, detail=reason)
        deactivate_pool(state, pool)


def _forget(state: State, job: Job, end: decisions.EndJob) -> None:
    del state.jobs[job.id]
    job.client.open_jobs -= 1
    state.decisions.append(end)
    state.record(Action.of("job", end.state), job.id, detail=end.reason)
