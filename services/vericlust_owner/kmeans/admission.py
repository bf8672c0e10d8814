"""Validates a request and chooses its starts, so that every attempt has the same job."""

from collections.abc import Callable

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Admitted
from vericlust_common.kmeans.seeding import choose_start, require_distinct_rows
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.kmeans.validation import check_rows, check_start, check_weights
from vericlust_common.protocol.payloads import INLINE_BLOB_BYTES, Array, Payload
from vericlust_common.shards import Shards, named_shards
from vericlust_owner.kmeans.parameters import require_few_medoid_rows, with_defaults

_QUICK_CELLS = 2_000_000
"""Choosing starts for up to this many rows x columns x clusters takes a few milliseconds."""


def admit(request: Payload) -> Admitted:
    """Raises InputError."""
    spec = _spec_of(request)
    return _admitted(request, spec, check_rows(Shards.of(request)))


def admit_dataset(request: Payload, tops: Array) -> Admitted:
    """Like `admit`, for rows that `check_rows` has passed before, and returned `tops` for."""
    return _admitted(request, _spec_of(request), tops)


def prepare(job: Payload, raise_if_cancelled: Callable[[], None]) -> Payload:
    """The job with its `start`, which stacks the starts if there are several."""
    if "start" in job.blobs:
        return job
    spec, rows, weights = job.params_as(KMeansSpec), Shards.of(job), _weights(job)
    # The first start is the one that n_init=1 gets, so more starts never give a worse result.
    seeds = [spec.seed]
    if spec.n_init > 1:
        seeds += np.random.SeedSequence(spec.seed).generate_state(spec.n_init - 1).tolist()
    starts = [choose_start(rows, spec.k, seed, weights, raise_if_cancelled) for seed in seeds]
    return Payload.of(spec, **job.blobs, start=np.stack(starts) if starts[1:] else starts[0])


def _spec_of(request: Payload) -> KMeansSpec:
    if unknown := request.blobs.keys() - {"start", "weights", *named_shards(request.blobs)}:
        raise InputError(f"a k-means job takes rows, start and weights, not {min(unknown)!r}")
    return with_defaults(request.params_as(KMeansSpec))


def _admitted(request: Payload, spec: KMeansSpec, tops: Array) -> Admitted:
    rows, weights = Shards.of(request), _weights(request)
    if weights is not None:
        check_weights(weights, len(rows))
    if spec.algorithm == "kmedoids":
        require_few_medoid_rows(len(rows))
    if "start" not in request.blobs:
        require_distinct_rows(rows, spec.k, weights)
    elif spec.n_init > 1:
        raise InputError("with a given start every run would be the same, so n_init must be 1")
    else:
        check_start(request.array("start"), spec.k, rows)
    quick = spec.check != "traps" and rows.size * spec.k * spec.n_init <= _QUICK_CELLS
    job = Payload.of(spec, **request.blobs, tops=tops)
    return Admitted(job, len(rows), quick and rows.nbytes <= INLINE_BLOB_BYTES)


def _weights(request: Payload) -> Array | None:
    return request.array("weights") if "weights" in request.blobs else None
