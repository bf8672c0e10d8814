"""The history of jobs and pools, as the ledger keeps it and clients see it."""

from enum import StrEnum
from typing import Annotated

import msgspec

from vericlust_common.kinds import Kind

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=366 * 86400)]


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self not in (JobState.QUEUED, JobState.RUNNING)


JOB_ENDINGS = {f"job.{state}" for state in JobState if state.final}
"""The actions of the events that end a job."""


class AttemptState(StrEnum):
    RUNNING = "running"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    LOST = "lost"
    """A crash or a timeout. It uses up an attempt, and is no proof of cheating."""
    RETURNED = "returned"
    """The pool handed it back, or never took it. That uses up no attempt."""
    INTERRUPTED = "interrupted"
    """Stopped by the owner or by a fault of Redis, which says nothing about the pool."""


class PoolState(StrEnum):
    ACTIVE = "active"
    QUARANTINED = "quarantined"
    EJECTED = "ejected"


class JobOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How hard the owner tries."""

    deadline: _Seconds | None = None
    """Seconds from submission until the job fails."""
    max_attempts: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    """Lost attempts until the job fails. A rejected attempt costs a pool instead."""
    idempotency_key: Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | None = None


class Attempt(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One pool's try at a job. Times are Unix seconds on the owner's clock."""

    number: int
    pool: str
    state: AttemptState
    reason: str = ""
    started: float
    ended: float | None = None
    compute_seconds: float = 0.0
    """As the pool reports it."""
    check_seconds: float = 0.0


class JobStatus(msgspec.Struct, frozen=True, kw_only=True):
    job: str
    kind: Kind
    client: str
    state: JobState
    reason: str
    rows: int
    submitted: float
    ended: float | None
    attempts: list[Attempt]


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of history. `action` is a stable name such as "attempt.rejected"."""

    number: int = 0
    time: float = 0.0
    action: str
    job: str = ""
    attempt: int = 0
    pool: str = ""
    worker: str = ""
    detail: str = ""


class PoolStatus(msgspec.Struct, frozen=True, kw_only=True):
    pool: str
    state: PoolState
    reason: str
    accepted: int
    rejected: int
    lost: int
    resting: bool = False
    workers: list[str] = []
    slots: int = 0
    busy: int = 0
