"""What a kind of job must provide. Its functions do no I/O, and know neither ledger nor Redis.

A kind named K is three packages:

`vericlust_owner.K`
    `admit(request) -> Payload` validates a request and fixes its free choices, once per job.
    `plan(job, context) -> Send` opens an attempt.
    `advance(state, reply) -> Send | Check | Done` continues it. The reply to a `Send` is the
    results, in the order of the tasks. The reply to a `Check` is its accepting `Finding`.
`vericlust_worker.K`
    `compute(task, threads) -> Payload`, and `CHEATS`, its dishonest variants by name.
`vericlust_verifier.K`
    `check(claim, context) -> Finding`.

`admit` and `plan` raise InputError for a job that cannot be done. A MalformedError from
`advance` or `check` means that the pool's result has the wrong form, and rejects it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec

from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.payloads import Payload

Kind = Literal["kmeans", "meanshift"]
Figures = dict[str, int | float | str]
MAX_STATEMENT_CHARACTERS = 1000


@dataclass(frozen=True)
class Context:
    """What the owner and the verifier know about an attempt, and the pool does not."""

    secret: bytes
    """32 bytes, unique to the attempt, which both derive from the key that they share."""
    threads: int = 1

    @classmethod
    def of(cls, seal_key: bytes, job: str, attempt: int, threads: int) -> Self:
        return cls(signing.derive_key(seal_key, f"attempt {job} {attempt}"), threads)


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    """What of a job an accepting check saw. A receipt is valid only if it says the same."""

    parameters: dict[str, Any] | None = None
    inputs: list[str] = []
    """The checked arrays that the client sent. Any other input must have been checked too."""
    released: dict[str, str] = {}
    """For each array to release, the checked array that it is. Empty if others are released."""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "parameters", canonical.representable(self.parameters))


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """The outcome of one check. It goes into the receipt, so it must hold nothing private."""

    accepted: bool
    check: str
    statement: str
    """What the check established or, for a rejection, what it found wrong."""
    caveat: str = ""
    """What the check did not establish."""
    figures: Figures = {}
    scope: Scope | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def malformed(cls, error: Exception) -> Self:
        return cls(accepted=False, check="form", statement=f"The result is malformed: {error}.")

    def __post_init__(self) -> None:
        # A cheat can cause any value and put its own words into an error. Neither may spoil the
        # receipt, which is JSON and must fit in one message.
        msgspec.structs.force_setattr(self, "figures", canonical.representable(self.figures))
        msgspec.structs.force_setattr(self, "statement", self.statement[:MAX_STATEMENT_CHARACTERS])


@dataclass(frozen=True)
class Send:
    """Have the pool compute these tasks. They spread over its workers; a lost one reruns alone."""

    state: Any
    tasks: Sequence[Payload]
    result_bytes: int
    """The most that the blobs of one task's result may hold. A larger result is rejected."""


@dataclass(frozen=True)
class Check:
    """Have the verifier check this claim, which travels sealed. A rejection ends the attempt."""

    state: Any
    claim: Payload


@dataclass(frozen=True)
class Done:
    """Release this result: the blobs `labels` (int32) and `centers`, with a summary as params."""

    result: Payload


Step = Send | Check | Done
