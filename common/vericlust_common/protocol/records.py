"""Jobs, attempts and pools, as the ledger keeps them and clients see them."""

from enum import StrEnum
from typing import Annotated, Literal

import msgspec

from vericlust_common.protocol.messages import Name

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=366 * 86400)]
_Limit = Annotated[int, msgspec.Meta(ge=1, le=2**60)]
_Pools = Annotated[tuple[Name, ...], msgspec.Meta(max_length=1000)]
MAX_NAME_CHARACTERS = 200
USAGE_PERIOD_SECONDS = 900
"""Usage is kept by the quarter of an hour, at which every time zone's days begin."""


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


class Priority(StrEnum):
    """Which of one client's jobs go first."""

    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class Placement(msgspec.Struct, frozen=True, cache_hash=True):
    """The pools that may see some data: those in `pools`, if it is set, and not avoided."""

    pools: _Pools | None = None
    avoid_pools: _Pools = ()

    def __str__(self) -> str:
        only = [] if self.pools is None else [f"only {', '.join(self.pools) or 'no pool'}"]
        never = [f"not {', '.join(self.avoid_pools)}"] if self.avoid_pools else []
        return "; ".join(only + never) or "any pool"

    def __and__(self, other: "Placement") -> "Placement":
        """What both allow, with the names in order."""
        if self == other == ANYWHERE:
            return ANYWHERE
        named = self.pools if other.pools is None else other.pools
        if named is None:
            return Placement(None, tuple(sorted({*self.avoid_pools, *other.avoid_pools})))
        return Placement(tuple(sorted(filter(self.allows, filter(other.allows, set(named))))))

    def allows(self, pool: str) -> bool:
        return (self.pools is None or pool in self.pools) and pool not in self.avoid_pools


ANYWHERE = Placement()


class ClientTerms(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where a client's jobs may run, and how much it may use. None is no limit."""

    pools: _Pools | None = None
    avoid_pools: _Pools = ()
    max_running: _Limit | None = None
    max_queued: _Limit | None = None
    max_stored: _Limit | None = None
    """In bytes: its datasets, its open jobs' inputs, and its results until they are pruned."""

    @property
    def placement(self) -> Placement:
        return Placement(self.pools, self.avoid_pools)


class PoolTerms(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a pool charges."""

    price: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None
    """For one slot and one hour, in any currency."""


# An owner refuses an option that it does not know, so only those that are set are sent.
class JobOptions(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Where and how soon a job runs, and how hard the owner tries."""

    deadline: _Seconds | None = None
    """Seconds from submission until the job fails."""
    max_attempts: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    """Lost attempts until the job fails. A rejected attempt costs a pool instead."""
    idempotency_key: Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | None = None
    pools: _Pools | None = None
    """If set, only these pools get any of the job."""
    avoid_pools: _Pools = ()
    priority: Priority = Priority.NORMAL
    name: Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARACTERS)] = ""
    """A label for people. Workers never see it."""

    @property
    def placement(self) -> Placement:
        return Placement(self.pools, self.avoid_pools)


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


class Waiting(msgspec.Struct, frozen=True):
    """Why an open job is not being worked on."""

    cause: Literal[
        "preparing", "no_pool", "busy", "client_limit", "owner_limit", "no_verifier", "paused"
    ]
    detail: str
    place: int | None = None
    """A queued job's place, from 1, if clients take strict turns and no other job arrives."""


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
    name: str = ""
    priority: Priority = Priority.NORMAL
    placement: Placement = ANYWHERE
    """What the job, its dataset and its login allowed when it was submitted."""
    waiting: Waiting | None = None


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
    placement: Placement = ANYWHERE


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
    slots_wanted: int = 0
    """Its busy slots, and the waiting work that it may take."""
    versions: dict[str, str] = {}
    """By worker. Release 0.1.0 states none, so its version is empty."""
    too_old: list[str] = []
    """The workers that get no work because of their version."""
    price: float | None = None


class ClientStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A client as `vericlust client list` shows it: its terms, and what it uses now."""

    client: str
    role: str = "submitter"
    terms: ClientTerms
    running: int
    queued: int
    stored: int


class Usage(msgspec.Struct, frozen=True, kw_only=True):
    """The time for which one client's tasks held one pool's slots, on the owner's clock."""

    pool: str
    client: str
    accepted_seconds: float
    """Work that passed its check, and went into a result or a checkpoint."""
    wasted_seconds: float
    accepted_cost: float | None
    wasted_cost: float | None
    """Both are None if some of the work has no price."""
