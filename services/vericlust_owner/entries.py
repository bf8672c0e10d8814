"""What the ledger holds about jobs and parties."""

from dataclasses import dataclass

import msgspec

from vericlust_common.kinds import Kind
from vericlust_common.messages import Party, Shipment
from vericlust_common.parcels import Manifest
from vericlust_common.records import JobOptions, JobState, PoolState


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    """A job as it was admitted. It never changes."""

    job: str
    client: str
    kind: Kind
    time: float
    options: JobOptions
    request: Manifest


class Inputs(msgspec.Struct, frozen=True):
    """What a job needs while it is open. It is deleted then, because the rows may be private."""

    admitted: Shipment
    """The request with its free choices fixed, so that every attempt does the same work."""
    attachment: Shipment | None = None


class Ending(msgspec.Struct, frozen=True, kw_only=True):
    reason: str = ""
    bad_input: bool = False
    result: Shipment | None = None
    attachment: Shipment | None = None
    receipt: bytes | None = None


@dataclass(frozen=True)
class JobEntry:
    submission: Submission
    state: JobState
    ended: float | None
    ending: Ending


@dataclass(frozen=True)
class PartyEntry:
    party: Party
    state: PoolState
    reason: str
    accepted: int
    rejected: int
    lost: int
