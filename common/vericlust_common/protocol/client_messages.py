"""The requests that a client sends to the owner, and the owner's responses."""

from typing import Annotated, Any, Literal

import msgspec

from vericlust_common.errors import InputError, Parts
from vericlust_common.protocol.access import MAX_TOKEN_CHARACTERS, AccessReply, AccessRequest
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.messages import Id, Message, Name, Party, Seconds
from vericlust_common.protocol.monitoring import MonitoringReply, MonitoringRequest
from vericlust_common.protocol.payloads import CHUNK_BYTES, BlobRef, Sha256, WirePayload
from vericlust_common.protocol.records import (
    ANYWHERE,
    ClientStatus,
    DatasetStatus,
    JobOptions,
    JobState,
    JobStatus,
    Placement,
    PoolState,
    PoolStatus,
    Usage,
)
from vericlust_common.protocol.studies import StudyReply, StudyRequest
from vericlust_common.protocol.versions import OLDEST_WORKER
from vericlust_common.protocol.webhooks import WebhookReply, WebhookRequest

MAX_PIECE_CHUNKS = 16
MAX_WAIT_SECONDS = 2
EVENTS_A_PAGE = 100
JOBS_A_PAGE = 50

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**50)]
_PieceChunks = Annotated[int, msgspec.Meta(ge=1, le=MAX_PIECE_CHUNKS)]


# From a client to the owner. Sending any of these twice is safe.


class Submit(Message, frozen=True, kw_only=True):
    """Submit a job. The request's id becomes the job's."""

    request: WirePayload
    options: JobOptions = JobOptions()
    attachment: WirePayload | None = None
    staged: bool = False
    """Whether the large blobs were staged under the request's id, and so are not in Redis."""
    dataset: str = ""
    """The name of the caller's dataset that has the rows, and the attachment if there is none."""
    dataset_id: str = ""
    """If set, the job is refused unless the name still stands for this dataset."""

    @property
    def size(self) -> int:
        return self.request.size + (self.attachment.size if self.attachment else 0)

    @property
    def large_refs(self) -> list[BlobRef]:
        """The blobs that the client has put in Redis, or staged."""
        return self.request.large_refs + (self.attachment.large_refs if self.attachment else [])


class Stage(Message, frozen=True, kw_only=True):
    """Move a piece of a blob from Redis to the owner's disk, for a later request.

    Without a blob it only asks for room, and keeps what was staged from expiring.
    """

    upload: Id
    """The id that the later request will have."""
    remaining: _Count
    """The bytes of the upload that are not yet staged."""
    blob: BlobRef | None = None
    first_chunk: _Count = 0
    chunks: _PieceChunks = 1


class AddDataset(Message, frozen=True, kw_only=True):
    """Keep rows for later jobs. The large blobs were staged under the request's id."""

    name: Name
    rows: WirePayload
    attachment: WirePayload | None = None
    placement: Placement = ANYWHERE

    @property
    def large_refs(self) -> list[BlobRef]:
        return self.rows.large_refs + (self.attachment.large_refs if self.attachment else [])


class ListDatasets(Message, frozen=True, kw_only=True):
    """Ask for one page of datasets, in the order of their ids."""

    after: str = ""


class FetchDataset(Message, frozen=True, kw_only=True):
    """Ask for one of the caller's datasets, and the description of its attachment."""

    name: Name


class RemoveDataset(Message, frozen=True, kw_only=True):
    """Delete a dataset, unless open jobs use it."""

    name: Name
    client: Name | None = None
    """Whose it is, if not the caller's. That is for an operator."""


class WatchJob(Message, frozen=True, kw_only=True, tag="follow"):
    """Ask for a job's status and events or, with no job, for all events that one may see."""

    job: str = ""
    after: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    wait: Annotated[float, msgspec.Meta(ge=0, le=MAX_WAIT_SECONDS)] = 0
    """How long the owner may hold the response while nothing has happened."""


class Fetch(Message, frozen=True, kw_only=True):
    """Ask for a job's receipt and result."""

    job: str
    pieces: bool = False
    """Whether the owner may leave the large blobs to `FetchPiece`."""


class FetchPiece(Message, frozen=True, kw_only=True):
    """Have a piece of a blob put in Redis: of a job's result or attachment, or of a dataset's.

    Of a study, it can be only the public key.
    """

    job: str = ""
    dataset: str = ""
    study: str = ""
    sha256: Sha256
    first_chunk: _Count
    chunks: _PieceChunks


class Cancel(Message, frozen=True, kw_only=True):
    """Stop a job, unless it has ended."""

    job: str


class ListJobs(Message, frozen=True, kw_only=True):
    """Ask for one page of jobs, newest first."""

    state: JobState | None = None
    before: str = ""


class FindJob(Message, frozen=True, kw_only=True):
    """Ask for the caller's job with this idempotency key, if there is one."""

    idempotency_key: Annotated[str, msgspec.Meta(max_length=200)]


class CheckPools(Message, frozen=True, kw_only=True):
    """Ask whether the caller could use this placement, before it uploads anything."""

    placement: Placement


class ListUsage(Message, frozen=True, kw_only=True):
    """Ask for one page of the work between two Unix times, in the order of pool and client."""

    since: Seconds
    until: Seconds
    after: tuple[str, str] = ("", "")


class ListClients(Message, frozen=True, kw_only=True):
    """Ask for one page of clients, in the order of their names. A submitter gets only itself."""

    after: str = ""


class ListPools(Message, frozen=True, kw_only=True):
    """Ask for the pools and the verifiers."""


class Enroll(Message, frozen=True, kw_only=True):
    """Add a pool, a submitter, a viewer or the gateway."""

    party: Party
    terms: dict[str, Any] = msgspec.field(default_factory=dict)
    """Fields of `PoolTerms` or `ClientTerms`."""


class SetTerms(Message, frozen=True, kw_only=True):
    """Change some fields of a pool's `PoolTerms` or a client's `ClientTerms`."""

    login: str
    terms: dict[str, Any]


class SetState(Message, frozen=True, kw_only=True):
    """Quarantine, readmit or eject a pool, or eject a client."""

    login: str
    state: PoolState


class Prune(Message, frozen=True, kw_only=True):
    """Delete the jobs that ended at least so many seconds ago."""

    older_than: Seconds


_AboutJobs = Submit | WatchJob | Fetch | Cancel | ListJobs | FindJob | CheckPools
_AboutData = Stage | FetchPiece | AddDataset | ListDatasets | FetchDataset | RemoveDataset
_AboutParties = ListPools | ListClients | ListUsage | Enroll | SetState | SetTerms
_ForGateway = AccessRequest | MonitoringRequest | WebhookRequest
RequestBody = _AboutJobs | _AboutData | _AboutParties | Prune | StudyRequest | _ForGateway


class Request(Message, frozen=True, kw_only=True, omit_defaults=True):
    """A client's message. `sent` is in Unix seconds."""

    id: Id
    sent: Seconds
    body: RequestBody
    token: Annotated[str, msgspec.Meta(max_length=MAX_TOKEN_CHARACTERS)] = ""
    """From the gateway: the bearer token of the client that it acts for."""


# From the owner to a client.


class JobUpdate(Message, frozen=True, kw_only=True, tag="news"):
    """A job's status, and the events that were asked for."""

    status: JobStatus | None = None
    events: list[Event] = msgspec.field(default_factory=list)
    latest: int = 0
    """If no job was named, the number of the last event that the caller may see."""


class FetchedResult(Message, frozen=True, kw_only=True, tag="delivery"):
    """A job's receipt as JSON, its result unless it was rejected, and its attachment."""

    receipt: bytes
    result: WirePayload | None
    attachment: WirePayload | None
    pieces: bool = False
    """Whether the large blobs must be asked for with `FetchPiece`."""


class Staged(Message, frozen=True, kw_only=True):
    """How many chunks of the blob the owner has. The next piece starts there."""

    chunks: _Count


class NotStaged(Message, frozen=True, kw_only=True):
    """The blobs that must be staged before the request is sent again."""

    hashes: list[Sha256]


class Datasets(Message, frozen=True, kw_only=True):
    """One page of datasets."""

    datasets: list[DatasetStatus]


class FetchedDataset(Message, frozen=True, kw_only=True):
    """A dataset and its attachment, whose large blobs must be asked for with `FetchPiece`."""

    status: DatasetStatus
    attachment: WirePayload | None


class Jobs(Message, frozen=True, kw_only=True):
    """One page of jobs."""

    jobs: list[JobStatus]


class Pools(Message, frozen=True, kw_only=True):
    """The pools, and the names of the verifiers that are present."""

    pools: list[PoolStatus]
    verifiers: list[str]
    verifier_versions: dict[str, str] = msgspec.field(default_factory=dict)
    verifiers_too_old: list[str] = msgspec.field(default_factory=list)


class Clients(Message, frozen=True, kw_only=True):
    """One page of clients."""

    clients: list[ClientStatus]


class UsagePage(Message, frozen=True, kw_only=True):
    """One page of usage."""

    usage: list[Usage]


class Changed(Message, frozen=True, kw_only=True):
    """How many things an operator's request changed."""

    count: int


class Pending(Message, frozen=True, kw_only=True):
    """The request came twice, and the owner is still working on it."""


class Refusal(Message, frozen=True, kw_only=True, omit_defaults=True):
    """Why a request was not carried out, and whether to change it, wait or send it again."""

    cause: Literal["input", "unfinished", "resend"]
    message: str
    parts: Parts = ()
    """The message again in pieces, if it names parameters of the job."""
    code: str = ""
    """One of `refusals.BY_CODE`, if the cause is among those."""


_DataReply = Staged | NotStaged | Datasets | FetchedDataset | StudyReply
_Listing = Jobs | Pools | Clients | UsagePage | AccessReply | MonitoringReply | WebhookReply
Reply = JobUpdate | FetchedResult | Changed | Pending | Refusal | _Listing | _DataReply


class Response(Message, frozen=True, kw_only=True):
    """The owner's message to a client, under the id of the request."""

    id: Id
    body: Reply


class OwnerState(msgspec.Struct, frozen=True):
    """The value of the key that shows that the owner is running. Sizes are in bytes."""

    capacity: int
    room: int
    oldest_worker: str = OLDEST_WORKER
    """Workers and verifiers of an earlier version get no work."""

    @property
    def piece_chunks(self) -> int:
        """How many chunks go through Redis at a time, so that a few pieces leave it half empty."""
        return min(MAX_PIECE_CHUNKS, max(1, self.capacity // (6 * CHUNK_BYTES)))

    def require_capacity(self, size: int) -> None:
        """Raises InputError for an upload that Redis could never hold."""
        if size > self.capacity:
            raise InputError(
                f"this job needs {size / 1e6:,.0f} MB in Redis, which can hold "
                f"{self.capacity / 1e6:,.0f} MB for one job; raise maxmemory in redis.conf"
            )
