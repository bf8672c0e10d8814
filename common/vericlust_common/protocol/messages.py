"""The messages between the owner and its workers and verifiers, and what all messages share."""

from typing import Annotated

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.payloads import Sha256, WirePayload

Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}\Z")]
Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]

MAX_FAILURE_CHARACTERS = 500


def checked_name(name: str) -> str:
    """Return a name if it is safe inside Redis keys and access rules. Raises InputError."""
    try:
        return str(msgspec.convert(name, Name))
    except msgspec.ValidationError:
        raise InputError(
            f"{name!r} cannot be a name: use up to 80 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit"
        ) from None


class Message(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    """A signed message. On the wire its `type` is its tag, or else its name in lower case."""


class Party(msgspec.Struct, frozen=True, kw_only=True):
    """What the owner knows of a credential."""

    role: keyspace.Role
    name: Name
    public_key: Key
    password_sha256: Sha256
    seal_key: Key | msgspec.UnsetType = msgspec.UNSET
    all_events: bool = False
    """Whether a submitter may read the events of others' jobs, and those of pools."""

    def __repr__(self) -> str:
        return f"<Party {self.login}>"

    @property
    def login(self) -> str:
        return keyspace.login(self.role, self.name)

    @property
    def runs_tasks(self) -> bool:
        return self.role in ("pool", "verifier")

    @property
    def is_client(self) -> bool:
        return self.role in keyspace.CLIENT_ROLES


# From the owner to a pool or the verifier, as the argument of a Celery task.


class TaskMessage(Message, frozen=True, kw_only=True):
    """Work for a worker, or a claim for a verifier."""

    lease: Id
    """Names this one sending of the task. A result counts only while its lease is open."""
    job: Id
    attempt: int
    pool: str
    kind: str
    payload: WirePayload
    heartbeat_seconds: float = 2.0
    cached: dict[Name, list[str]] = {}
    """The names of the blobs to cache, under the scope that they are deleted with."""
    has_store: bool = False
    """Whether the owner may have a URL for those."""


class BlobLocation(Message, frozen=True, kw_only=True):
    """The owner's answer to a request for a URL. It comes in place of the chunks."""

    request: Id
    url: str
    """Empty if the blob is to be fetched through Redis."""


# From a pool or the verifier to the owner.


class Presence(Message, frozen=True, kw_only=True):
    """A worker or verifier announces itself, once a second."""

    worker: Name
    slots: Annotated[int, msgspec.Meta(ge=0, le=1024)]
    """Zero while the worker drains."""
    kinds: Annotated[frozenset[Name], msgspec.Meta(max_length=64)]
    version: Annotated[str, msgspec.Meta(pattern=r"^[0-9A-Za-z.+!-]{0,64}\Z")] = ""
    process: Annotated[str, msgspec.Meta(max_length=32)] = ""
    """Random, and new each time that the worker starts."""


class WorkerLeaving(Message, frozen=True, kw_only=True, tag="farewell"):
    """The worker is stopping, and hands back the tasks that it has not finished."""

    worker: Name


class LeaseMessage(Message, frozen=True, kw_only=True):
    """A message about one task, from the worker that took it."""

    lease: Id
    worker: Name


class Heartbeat(LeaseMessage, frozen=True, kw_only=True):
    """The task is still running. Counts must rise, so a replayed heartbeat renews nothing."""

    count: int


class BlobRequest(LeaseMessage, frozen=True, kw_only=True):
    """Ask for one of the task's large blobs, from a chunk on."""

    id: Id
    """Names the list that the chunks are to be pushed to."""
    sha256: Sha256
    first_chunk: Annotated[int, msgspec.Meta(ge=0, le=2**32)]
    wants_url: bool = False
    object_lost: bool = False
    """The object store's copy was missing or damaged."""


class TaskResult(LeaseMessage, frozen=True, kw_only=True):
    """The task's result, or one part of it. The chunks of its large blobs came before it."""

    payload: WirePayload
    seconds: Seconds
    """The time that it took since the part before."""
    part: int = 0
    final: bool = True


class TaskFailure(LeaseMessage, frozen=True, kw_only=True):
    """The task raised an error, or killed its process."""

    error: Annotated[str, msgspec.Meta(max_length=MAX_FAILURE_CHARACTERS)]


RuntimeMessage = Presence | WorkerLeaving | Heartbeat | BlobRequest | TaskResult | TaskFailure
