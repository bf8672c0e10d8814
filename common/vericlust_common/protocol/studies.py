"""The requests about studies, and the owner's responses. Sending any request twice is safe."""

from typing import Annotated, Literal

import msgspec

from vericlust_common.protocol.messages import Message
from vericlust_common.protocol.payloads import Sha256, WirePayload
from vericlust_common.protocol.records import ANYWHERE, Placement

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]
StudyState = Literal["open", "started", "spent", "closed"]


class StudyStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A study as `vericlust study status` shows it."""

    name: str
    id: str
    """The hash of its terms."""
    analyst: str
    created: float
    state: StudyState
    """Sites can contribute and withdraw only while it is open. A restore closes it."""
    epsilon: float
    spent: float
    """The part of the budget that has been charged, from 0 to 1."""
    epsilon_spent: float
    """By the answers so far. It grows about as the square root of `spent`."""
    questions: int
    contributions: int
    blocks: dict[str, list[int]]
    """The capacity of each block, by site. A site is shown only its own."""
    awaited: list[str]
    """The sites that the terms name, and that have not contributed."""


class CreateStudy(Message, frozen=True, kw_only=True):
    """Start a study. Its keys were staged under the request's id."""

    terms: Annotated[bytes, msgspec.Meta(max_length=2**16)]
    """As terms.json holds them."""
    keys: WirePayload


class PrepareContribution(Message, frozen=True, kw_only=True):
    """Ask whether the caller could contribute so many blocks, and for the key to encrypt them."""

    study: Sha256
    blocks: _Count


class Contribute(Message, frozen=True, kw_only=True):
    """Add the caller's encrypted rows, which were staged under the request's id."""

    study: Sha256
    rows: WirePayload
    """Its params are the capacity of a block, and its blobs are `block-0`, `block-1` and so on."""


class Withdraw(Message, frozen=True, kw_only=True):
    """Delete the caller's contribution, unless the study has started."""

    study: Sha256


class Ask(Message, frozen=True, kw_only=True):
    """Get the job that answers a study's question of this number, counted from 0.

    If that number has been asked before, its job comes back, and `question` is ignored. A job that
    ended without an answer is replaced, and its charge with it.
    """

    study: Sha256
    number: _Count
    question: Annotated[bytes, msgspec.Meta(max_length=2**16)]
    """A `Question`, in msgpack."""
    placement: Placement = ANYWHERE


class FindStudy(Message, frozen=True, kw_only=True):
    """Ask for one study's status."""

    study: Sha256


class ListStudies(Message, frozen=True, kw_only=True):
    """Ask for one page of the studies that concern the caller, in the order of their ids."""

    after: str = ""


class RemoveStudy(Message, frozen=True, kw_only=True):
    """Delete a study with its keys and contributions, and cancel its open question."""

    study: Sha256


class Studies(Message, frozen=True, kw_only=True):
    """One page of studies."""

    studies: list[StudyStatus]


class StudyKey(Message, frozen=True, kw_only=True):
    """A study's public key, as the blob `public`, which must be asked for with `FetchPiece`."""

    key: WirePayload


StudyRequest = (
    CreateStudy
    | PrepareContribution
    | Contribute
    | Withdraw
    | Ask
    | FindStudy
    | ListStudies
    | RemoveStudy
)
StudyReply = Studies | StudyKey
