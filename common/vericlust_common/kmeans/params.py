"""The params of the payloads that a k-means attempt passes between owner, pool and verifier."""

import math
from typing import Annotated

import msgspec

from vericlust_common.kmeans.spec import Algorithm, KMeansSpec

MAX_ITERATIONS = 10**9


class TaskParams(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One run for a worker, with the blobs `rows`, `start` and perhaps `weights`.

    It does not name the check. Every task carries a ticket, so that one with traps looks
    like any other.
    """

    algorithm: Algorithm
    max_iter: int | None
    history: bool
    ticket: bytes


class ResultParams(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A worker's word on its run, with the blobs `labels`, `centers` and perhaps `history`."""

    iterations: Annotated[int, msgspec.Meta(ge=1, le=MAX_ITERATIONS)]
    converged: bool
    ticket: Annotated[bytes, msgspec.Meta(max_length=256)]


class ClaimParams(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the verifier is asked. Its blobs are the job's, and each result's under `run_blob`."""

    spec: KMeansSpec
    results: list[ResultParams]


def run_blob(name: str, run: int) -> str:
    """The name in a claim of a blob that belongs to one of the job's starts."""
    return f"{name}_{run}" if run else name


def sample_size(spec: KMeansSpec) -> int:
    """How many random items to check so that, if at most beta are right, alpha is reached."""
    assert spec.alpha is not None
    assert spec.beta is not None
    return max(1, math.ceil(math.log1p(-spec.alpha) / math.log(spec.beta)))
