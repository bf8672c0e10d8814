"""Jobs, attempts and pools, as the ledger keeps them and clients see them."""

from enum import StrEnum
from typing import Annotated

import msgspec

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=366 * 86400)]


class JobState(StrEnum):
    """Where a job stands."""

    QUEUED = "queued"
    RUNNING = "running"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self not in (JobState.QUEUED, JobState.RUNNING)


class AttemptState(StrEnum):
    """Where an attempt stands, or how it ended."""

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
    """Whether a pool gets work. A client's login is either active or ejected."""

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


class Progress(msgspec.Struct, frozen=True):
    """How far a running job's checked work has come."""

    iteration: int
    moving: float
    """The share of rows that changed cluster in that iteration."""
    seconds_left: float | None = None
    """A rough estimate, if there is one."""


class JobStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A job as `vericlust status` shows it."""

    job: str
    kind: str
    client: str
    state: JobState
    reason: str
    rows: int
    submitted: float
    ended: float | None
    attempts: list[Attempt]
    progress: Progress | None = None


class DatasetStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A dataset as `vericlust dataset list` shows it."""

    name: str
    id: str
    """Never used again, as the name may be once the dataset is removed."""
    client: str
    rows: int
    columns: int
    dtype: str
    shards: int
    size: int
    """The bytes of its rows."""
    added: float


class PoolStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A pool as `vericlust pool list` shows it: its record, its workers and its load."""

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
