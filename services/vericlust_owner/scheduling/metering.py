"""Measures for how long tasks hold slots, and whether that work was accepted or wasted.

A lease counts from its sending to its worker's last message. What a pool says of its own time
plays no part.
"""

from vericlust_owner.scheduling import decisions
from vericlust_owner.scheduling.jobs import Job, OpenAttempt, Run
from vericlust_owner.scheduling.leases import Lease
from vericlust_owner.scheduling.state import State

SAVE_SECONDS = 10.0
"""How often running work is written down. A killed owner forgets no more than that."""


def measure(state: State, lease: Lease) -> None:
    """Its worker has given a sign of life. After an outage, it may have long been idle."""
    lease.seconds += min(max(0.0, state.now - lease.measured), state.policy.lease_seconds)
    lease.measured = state.now


def deliver(lease: Lease, attempt: OpenAttempt) -> None:
    """The lease has returned a result, which is yet to be checked."""
    attempt.unchecked_seconds += lease.seconds
    lease.seconds = 0.0


def waste(lease: Lease) -> None:
    """The lease is being closed, so its time since its last result is lost."""
    if lease.seconds and not lease.task.is_check:
        lease.task.run.attempts[lease.pool.name].wasted_seconds += lease.seconds


def save(state: State, run: Run, *, accepted: bool) -> None:
    """Count a run that goes on. With `accepted`, its results so far are checked and kept."""
    leases = [lease for lease in state.leases.of(run) if not lease.task.is_check]
    for attempt in run.attempts.values():
        running = sum(lease.seconds for lease in leases if lease.pool.name == attempt.pool)
        _count(state, run.job, attempt, accepted, running)


def close(state: State, job: Job, attempt: OpenAttempt, *, accepted: bool) -> None:
    if not accepted:
        discard_results(attempt)
    _count(state, job, attempt, accepted, 0.0)


def discard_results(attempt: OpenAttempt) -> None:
    attempt.wasted_seconds += attempt.unchecked_seconds
    attempt.unchecked_seconds = 0.0


def _count(state: State, job: Job, attempt: OpenAttempt, accepted: bool, running: float) -> None:
    kept = attempt.unchecked_seconds if accepted else 0.0
    wasted, attempt.wasted_seconds = attempt.wasted_seconds, 0.0
    attempt.unchecked_seconds -= kept
    undecided = attempt.unchecked_seconds + running
    state.decisions.append(
        decisions.CountWork(job.id, job.client.name, attempt.pool, kept, wasted, undecided)
    )
