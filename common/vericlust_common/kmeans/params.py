"""The parameters of the payloads that pass between owner, pool and verifier in a k-means job."""

import math
from typing import Annotated, Literal

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kmeans.paths import PassCounter
from vericlust_common.kmeans.spec import Algorithm, KMeansSpec, Metric

MAX_ITERATIONS = 10**9


class _Params(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class TaskParams(_Params, frozen=True, kw_only=True):
    """Work for a worker, with the blobs `rows` (or its shards), `start` and perhaps `weights`.

    It does not name the check. Every task carries a ticket, so that one with traps looks
    like any other.
    """

    algorithm: Algorithm
    max_iter: int | None
    ticket: bytes
    metric: Metric = "euclidean"
    tolerance: float = 0.0
    resumes: PassCounter | None = None
    """Where the run stands. `start` is then its centers, and the blob `labels` its labels."""
    round: int | None = None
    """If set, the task is only this one assignment pass, on a part of the rows."""


class ResultParams(_Params, frozen=True, kw_only=True):
    """A worker's word on its run, with the blobs `labels`, `centers` and those of its path.

    A part of a result has only the path so far, and a round's result only `labels`.
    """

    iterations: Annotated[int, msgspec.Meta(ge=1, le=MAX_ITERATIONS)]
    converged: bool
    ticket: Annotated[bytes, msgspec.Meta(max_length=256)]


class ResultClaim(_Params, frozen=True, kw_only=True, tag=True):
    """Asks about finished runs. Its blobs are the job's, and each result's under `run_blob`."""

    spec: KMeansSpec
    results: list[ResultParams]


class PathClaim(_Params, frozen=True, kw_only=True, tag=True):
    """Asks about the next passes of a run on one worker.

    Blobs: the job's rows, `weights` and `tops`; `centers_before`, and `labels_before` unless
    the run starts here; the path; and at the run's end, `start`, `labels` and `centers`.
    The check's output is the PassCounter after them and, before the end, the blob `centers`.
    """

    spec: KMeansSpec
    counter: PassCounter
    digest: str
    """A running hash of the claims that this run has passed so far."""
    result: ResultParams | None = None
    """Set if the pool says that the run ends here."""


class Segment(_Params, frozen=True, kw_only=True):
    """Rows that one pool labelled in a round, counted from the claim's first."""

    begin: int
    end: int
    attempt: int
    share: float
    """Their share of all the rows that this pool labelled in the round."""


class RoundClaim(_Params, frozen=True, kw_only=True, tag=True):
    """Asks about one pass over some of a job's shards.

    Blobs: those shards; `weights`, `tops`, `centers` and `sizes` of the whole job; `moves`, and
    `labels_before` after the first pass, of these rows; and in the last pass `start` and all
    `labels`. If asked for, the output has the blobs `clusters` and `sums`.
    """

    spec: KMeansSpec
    counter: PassCounter
    digest: str
    rows: int
    first_row: int
    segments: list[Segment]
    part: tuple[int, int]
    """Which of how many claims on this pass it is."""
    sums: Literal["none", "moves", "all"]
    """What to return the sums of. All rows, if the owner has resumed without sums."""
    ending: PassCounter | None = None
    """Set in the last pass: how the run ends with it."""


Claim = ResultClaim | PathClaim | RoundClaim


def run_blob(name: str, run: int) -> str:
    """The name in a claim of a blob that belongs to one of the job's starts."""
    return f"{name}_{run}" if run else name


def start_seeds(seed: int, count: int) -> list[int]:
    """The seeds of a job's starts. The first is the job's own, so more starts never do worse."""
    if seed < 0:
        raise InputError(f"the seed must not be negative, and is {seed}")
    if count == 1:
        return [seed]
    return [seed, *np.random.SeedSequence(seed).generate_state(count - 1).tolist()]


def sample_size(alpha: float | None, beta: float | None) -> int:
    """How many random items to check so that, if at most beta are right, alpha is reached."""
    assert alpha is not None
    assert beta is not None
    return max(1, math.ceil(math.log1p(-alpha) / math.log(beta)))
