"""The tasks that are out, and when each counts as lost."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.messages import LeaseMessage
from vericlust_common.protocol.records import AttemptState
from vericlust_owner.scheduling.fleet import Pool
from vericlust_owner.scheduling.jobs import Run, Task, TaskLoss

REDIS_FAILED = TaskLoss(AttemptState.INTERRUPTED, "Redis failed while the task was out")
_SILENCE_AFTER_RESTART = 3 / 8
"""Of a lease, which is a heartbeat and a half. Not 0, since two live workers may share a name."""


@dataclass(slots=True, eq=False, kw_only=True)
class Lease:
    """One sending of a task. Its times are on the clock of the `LeaseTable`."""

    id: str
    task: Task
    pool: Pool
    seconds_allowed: float
    """The longest that it may go without a result or a checkpoint."""
    addressee: str = ""
    """The worker on whose own queue it was put, if any."""
    worker: str = ""
    """The worker that has taken it."""
    heartbeats: int = -1
    progressed: float = 0.0
    """When it was sent, or last returned a part."""
    checkpointed: float = 0.0
    """When it was sent, or its run last had a checkpoint. Unchecked parts buy no time."""
    heard: float = 0.0
    """When it was last seen in its queue, or its worker last gave a sign of life."""
    measured: float = 0.0
    """When its time was last measured, on the scheduler's clock, which is finer than ticks."""
    seconds: float = 0.0
    """For how long it has held a slot since its last result, up to its last sign of life."""
    excused: bool = False
    """Redis failed while it was out, so a loss is not held against the pool."""
    worker_restarted: bool = False
    """Another process has taken its worker's name since its last sign of life."""
    overdue: bool = False
    """It has taken so long that another worker should get the task."""

    def loss(self, reason: str, state: AttemptState = AttemptState.LOST) -> TaskLoss:
        return REDIS_FAILED if self.excused else TaskLoss(state, reason)


class LeaseTable:
    """The open leases. Its clock moves only by `advance`, so it stands still in an outage."""

    def __init__(self, lease_seconds: float) -> None:
        self.now = 0.0
        self._lease_seconds = lease_seconds
        self._by_id: dict[str, Lease] = {}
        self._by_run: dict[Run, list[Lease]] = {}

    def __iter__(self) -> Iterator[Lease]:
        """A snapshot, which skips the leases that are closed on the way."""
        return (lease for lease in list(self._by_id.values()) if lease.id in self._by_id)

    def of(self, run: Run) -> list[Lease]:
        return list(self._by_run.get(run, ()))

    def has_any(self, run: Run) -> bool:
        return run in self._by_run

    def runs_without_progress(self, seconds: float) -> set[Run]:
        """Those with a task that has returned nothing for longer than this."""
        leases, now = self._by_id.values(), self.now
        return {lease.task.run for lease in leases if now - lease.progressed > seconds}

    def unclaimed(self, seconds: float) -> list[str]:
        """The leases that have waited so long for a worker."""
        leases, sent_by = self._by_id.values(), self.now - seconds
        return [lease.id for lease in leases if not lease.worker and lease.progressed <= sent_by]

    def open(self, lease: Lease) -> None:
        lease.progressed = lease.checkpointed = lease.heard = self.now
        self._by_id[lease.id] = lease
        self._by_run.setdefault(lease.task.run, []).append(lease)
        lease.task.leases += 1
        lease.task.run.job.client.slots[lease.pool.name] += not lease.task.is_check
        lease.pool.busy += 1
        lease.pool.count_lease(lease.addressee, 1)

    def close(self, lease: Lease) -> None:
        del self._by_id[lease.id]
        siblings = self._by_run[lease.task.run]
        siblings.remove(lease)
        if not siblings:
            del self._by_run[lease.task.run]
        lease.task.leases -= 1
        lease.task.run.job.client.slots[lease.pool.name] -= not lease.task.is_check
        lease.pool.busy -= 1
        lease.pool.count_lease(lease.worker or lease.addressee, -1)

    def find(self, login: str, message: LeaseMessage) -> Lease:
        """The lease that a message is about. Raises MalformedError if it is not the sender's."""
        lease = self._by_id.get(message.lease)
        if lease is None or lease.pool.login != login:
            raise MalformedError("its lease is not open")
        if lease.worker not in ("", message.worker):
            raise MalformedError("its lease is another worker's")
        return lease

    def renew(self, lease: Lease, worker: str) -> None:
        """Note a sign of life from the worker that runs the task."""
        if not lease.worker:
            lease.pool.count_lease(lease.addressee, -1)
            lease.pool.count_lease(worker, 1)
            lease.worker = worker
        lease.heard = lease.pool.last_busy = self.now
        lease.worker_restarted = False

    def note_restart(self, pool: Pool, worker: str) -> None:
        """Let a worker's leases run out sooner. Waiting would waste most of a short life."""
        for lease in self._by_id.values():
            lease.worker_restarted |= lease.pool is pool and lease.worker == worker

    def advance(
        self, seconds: float, still_queued: Collection[str]
    ) -> Iterator[tuple[Lease, TaskLoss]]:
        """Move the clock, and yield each lease that has run out. The caller closes it."""
        self.now += seconds
        for lease in self:
            queued = not lease.worker and lease.id in still_queued
            if queued:
                lease.heard = self.now
            if loss := self._expiry(lease, queued):
                yield lease, loss

    def _expiry(self, lease: Lease, queued: bool) -> TaskLoss | None:
        if self.now - lease.checkpointed > lease.seconds_allowed:
            reason = f"no answer within {lease.seconds_allowed:g} s (the setting task_seconds)"
            return TaskLoss(AttemptState.LOST, reason, retry=False)
        if queued:
            return self._unclaimed_expiry(lease)
        silence = self.now - lease.heard
        if lease.worker_restarted and silence > _SILENCE_AFTER_RESTART * self._lease_seconds:
            return lease.loss("its worker was restarted")
        if silence <= self._lease_seconds:
            return None
        if not lease.worker:
            return lease.loss("the task never reached a worker", AttemptState.RETURNED)
        return lease.loss(f"its worker was silent for {self._lease_seconds:g} s")

    def _unclaimed_expiry(self, lease: Lease) -> TaskLoss | None:
        """Waiting behind other work is fine, and a check waits for a verifier however long."""
        pool, reason = lease.pool, "no worker took the task"
        if lease.addressee:
            worker = pool.workers.get(lease.addressee)
            deserted = worker is None or not worker.slots
        else:
            deserted = not lease.task.is_check and not pool.slots_by_kind
        if deserted:
            return TaskLoss(AttemptState.RETURNED, reason)
        idle_seconds = self.now - max(lease.progressed, pool.last_busy)
        if not lease.task.is_check and idle_seconds > 2 * self._lease_seconds:
            return TaskLoss(AttemptState.RETURNED, reason, retry=False)
        return None
