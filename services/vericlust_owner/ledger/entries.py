"""What the ledger holds about jobs and parties."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec

from vericlust_common.errors import Parts
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.payloads import Manifest, WirePayload, decode
from vericlust_common.protocol.records import (
    ANYWHERE,
    DatasetStatus,
    JobOptions,
    JobState,
    Placement,
    PoolState,
)
from vericlust_common.shards import named_shards
from vericlust_owner.ledger.database import PAGE_BYTES

T = TypeVar("T")


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    """A job as it was admitted. It never changes."""

    job: str
    client: str
    kind: str
    time: float
    options: JobOptions
    request: Manifest
    rows: int | None = None
    """None in format 1, where every request has an array named `rows`."""
    dataset: str = ""
    """The name of the dataset whose shards the owner put into the request."""
    inherited: Placement = ANYWHERE
    """What its dataset and its login allowed when it was submitted."""

    @property
    def row_count(self) -> int:
        return self.request.blobs["rows"].shape[0] if self.rows is None else self.rows


class Inputs(msgspec.Struct, frozen=True):
    """What a job needs while it is open. It is deleted then, because the rows may be private."""

    admitted: WirePayload
    attachment: WirePayload | None = None
    prepared: bool = True
    """Whether the job's free choices have been fixed in `admitted`."""
    quick: bool = False
    """Whether its plan can run on the owner's loop."""
    dataset: str = ""
    """The id of the dataset whose shards are among the blobs of `admitted`."""
    owner_seconds: float = 0.0
    """The owner's own work on the job, up to its last checkpoint."""
    study: str = ""
    """The folder of the keys of the study whose files are the blobs of `admitted`."""

    @property
    def size(self) -> int:
        """The bytes of its arrays, without those that its dataset or its study holds."""
        if self.study:
            return 0
        size = _size(self.admitted, self.attachment)
        if self.dataset:
            size -= sum(ref.size for ref in named_shards(self.admitted.blobs).values())
        return size


class DatasetContents(msgspec.Struct, frozen=True, kw_only=True):
    """What a job takes from a dataset."""

    rows: WirePayload
    attachment: WirePayload | None
    tops: list[float]
    """Each column's largest magnitude."""

    @property
    def size(self) -> int:
        return _size(self.rows, self.attachment)


@dataclass(frozen=True)
class DatasetEntry:
    """A dataset. It never changes."""

    status: DatasetStatus
    contents: DatasetContents


class Ending(msgspec.Struct, frozen=True, kw_only=True):
    """Why a job ended, and what it left for its client."""

    reason: str = ""
    bad_input: bool = False
    parts: Parts = ()
    """The reason again in pieces, if it names parameters of the job."""
    result: WirePayload | None = None
    attachment: WirePayload | None = None
    receipt: bytes | None = None

    @property
    def size(self) -> int:
        return _size(self.result, self.attachment)


@dataclass(frozen=True)
class JobEntry:
    """A job as it stands now."""

    submission: Submission
    state: JobState
    ended: float | None
    ending: Ending


@dataclass(frozen=True)
class PartyEntry:
    """A login, its state, and how its attempts ended."""

    party: Party
    state: PoolState
    reason: str
    accepted: int
    rejected: int
    lost: int


def _size(*payloads: WirePayload | None) -> int:
    return sum(each.size for each in payloads if each)


def encode_private(value: Inputs | Ending | WirePayload | DatasetContents) -> bytes:
    """Encode what may hold a user's rows, so that deleting it leaves no copy in the file.

    SQLite keeps the start of a row in a page of its tree, and leaves stale copies there when it
    rebalances, even with `secure_delete`. A page of zeros in front moves the contents to
    overflow pages, which are wiped when freed.
    """
    return bytes(PAGE_BYTES) + msgspec.msgpack.encode(value)


def decode_private(stored: bytes, expected: type[T]) -> T:
    """Rows from format 1 have no zeros in front. Raises MalformedError."""
    return decode(stored[PAGE_BYTES:] if stored[:1] == b"\0" else stored, expected)
