"""Every message between the owner and a pool, the verifier or a client."""

from typing import Annotated, Literal

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.kinds import Kind
from vericlust_common.protocol.payloads import Manifest, Sha256
from vericlust_common.protocol.records import (
    Event,
    JobOptions,
    JobState,
    JobStatus,
    PoolState,
    PoolStatus,
)

Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}\Z")]
Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Role = Literal["pool", "verifier", "operator", "submitter"]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]

MAX_FAILURE_CHARACTERS = 500
MAX_WAIT_SECONDS = 2
EVENTS_A_PAGE = 100


def checked_name(name: str) -> str:
    """Names become parts of Redis keys and access rules. Raises InputError."""
    try:
        return str(msgspec.convert(name, Name))
    except msgspec.ValidationError:
        raise InputError(
            f"{name!r} cannot be a name: use up to 80 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit"
        ) from None


class Message(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    pass


class WirePayload(Manifest, frozen=True):
    """A payload under way. Small blobs ride along, keyed by hash; the rest are in Redis."""

    inline: dict[Sha256, bytes] = msgspec.field(default_factory=dict)


class Party(msgspec.Struct, frozen=True, kw_only=True):
    """What the owner knows of a credential."""

    role: Role
    name: Name
    public_key: Key
    password_sha256: Sha256
    seal_key: Key | msgspec.UnsetType = msgspec.UNSET


# From the owner to a pool or the verifier, as the argument of a Celery task.


class Order(Message, frozen=True, kw_only=True):
    ticket: Id
    """Names this one delivery. An answer counts only while its ticket is open."""
    job: Id
    attempt: int
    pool: str
    kind: Kind
    task: WirePayload
    beat_seconds: float = 2.0


# From a pool or the verifier to the owner.


class Presence(Message, frozen=True, kw_only=True):
    worker: Name
    slots: Annotated[int, msgspec.Meta(ge=0, le=1024)]
    """Zero while the worker drains."""
    kinds: Annotated[list[Kind], msgspec.Meta(max_length=16)]


class WorkerLeaving(Message, frozen=True, kw_only=True, tag="farewell"):
    """The worker is leaving, and hands back whatever it has not answered."""

    worker: Name


class Heartbeat(Message, frozen=True, kw_only=True):
    ticket: Id
    worker: Name
    count: int


class Answer(Message, frozen=True, kw_only=True):
    ticket: Id
    worker: Name
    job: Id
    attempt: int
    task_sha256: Sha256
    result: WirePayload
    seconds: _Seconds


class Failure(Message, frozen=True, kw_only=True):
    ticket: Id
    worker: Name
    error: Annotated[str, msgspec.Meta(max_length=MAX_FAILURE_CHARACTERS)]


RuntimeMessage = Presence | WorkerLeaving | Heartbeat | Answer | Failure


# From a client to the owner. Sending any of these twice is safe.


class Submit(Message, frozen=True, kw_only=True):
    """The request's id becomes the job's."""

    request: WirePayload
    options: JobOptions = JobOptions()
    attachment: WirePayload | None = None

    @property
    def size(self) -> int:
        return self.request.size + (self.attachment.size if self.attachment else 0)


class WatchJob(Message, frozen=True, kw_only=True, tag="follow"):
    """Ask for a job's status and events or, with no job, for all events."""

    job: str = ""
    after: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    wait: Annotated[float, msgspec.Meta(ge=0, le=MAX_WAIT_SECONDS)] = 0
    """How long the owner may hold the response while there is no news."""


class Fetch(Message, frozen=True, kw_only=True):
    job: str


class Cancel(Message, frozen=True, kw_only=True):
    job: str


class ListJobs(Message, frozen=True, kw_only=True):
    """Ask for one page of jobs, newest first."""

    state: JobState | None = None
    before: str = ""


class ListPools(Message, frozen=True, kw_only=True):
    pass


class Enroll(Message, frozen=True, kw_only=True):
    party: Party


class SetState(Message, frozen=True, kw_only=True):
    """Quarantine, readmit or eject a pool, or eject a client."""

    login: str
    state: PoolState


class Prune(Message, frozen=True, kw_only=True):
    older_than: _Seconds


RequestBody = Submit | WatchJob | Fetch | Cancel | ListJobs | ListPools | Enroll | SetState | Prune


class Request(Message, frozen=True, kw_only=True):
    id: Id
    sent: _Seconds
    body: RequestBody


# From the owner to a client.


class JobUpdate(Message, frozen=True, kw_only=True, tag="news"):
    status: JobStatus | None = None
    events: list[Event] = []


class FetchedResult(Message, frozen=True, kw_only=True, tag="delivery"):
    receipt: bytes
    result: WirePayload | None
    attachment: WirePayload | None


class Jobs(Message, frozen=True, kw_only=True):
    jobs: list[JobStatus]


class Pools(Message, frozen=True, kw_only=True):
    pools: list[PoolStatus]
    verifiers: list[str]


class Changed(Message, frozen=True, kw_only=True):
    count: int


class Pending(Message, frozen=True, kw_only=True):
    """The request came twice, and the owner is still working on it."""


class Refusal(Message, frozen=True, kw_only=True):
    cause: Literal["input", "unfinished", "resend"]
    message: str


Reply = JobUpdate | FetchedResult | Jobs | Pools | Changed | Pending | Refusal


class Response(Message, frozen=True, kw_only=True):
    id: Id
    body: Reply


class OwnerState(msgspec.Struct, frozen=True):
    """The value of the key that shows that the owner is running. Sizes are in bytes."""

    capacity: int
    room: int
