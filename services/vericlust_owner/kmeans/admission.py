"""Validates a request and chooses its starts, so that every attempt has the same job."""

from collections.abc import Callable

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Admitted
from vericlust_common.kmeans.kernels.screening import typical_row
from vericlust_common.kmeans.params import start_seeds
from vericlust_common.kmeans.points import Points
from vericlust_common.kmeans.seeding import choose_start, require_distinct_rows
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.kmeans.validation import (
    blocks,
    check_directions,
    check_rows,
    check_start,
    check_weights,
)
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
    spec, weights = job.params_as(KMeansSpec), _weights(job)
    rows = Points(job.blobs, spec.metric)
    # Two levels give means, which would be no medoids.
    init = "k-means++" if spec.init == "auto" and spec.algorithm != "kmeans" else spec.init
    starts = [
        choose_start(rows, spec.k, seed, weights, raise_if_cancelled, init=init, metric=spec.metric)
        for seed in start_seeds(spec.seed, spec.n_init)
    ]
    return Payload.of(spec, **job.blobs, start=np.stack(starts) if starts[1:] else starts[0])


def _spec_of(request: Payload) -> KMeansSpec:
    if unknown := request.blobs.keys() - {"start", "weights", *named_shards(request.blobs)}:
        raise InputError(f"a k-means job takes rows, start and weights, not {min(unknown)!r}")
    return with_defaults(request.params_as(KMeansSpec))


def _admitted(request: Payload, spec: KMeansSpec, tops: Array) -> Admitted:
    rows, weights = Points(request.blobs, spec.metric), _weights(request)
    if spec.metric == "cosine":
        check_directions(Shards.of(request))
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
        if spec.metric == "cosine":
            check_directions(request.array("start"), "the start")
    quick = spec.check != "traps" and rows.size * spec.k * spec.n_init <= _QUICK_CELLS
    tolerance = np.array([spec.tol * _mean_variance(rows)]) if spec.tol else None
    job = Payload.of(spec, **request.blobs, tops=tops, tolerance=tolerance)
    return Admitted(job, len(rows), quick and rows.nbytes <= INLINE_BLOB_BYTES)


def _mean_variance(rows: Points) -> float:
    """That of the columns, without weights, to which scikit-learn's `tol` refers too."""
    origin = typical_row(rows[:: len(rows) // 127 + 1])
    sums, squares = np.zeros_like(origin), 0.0
    for _, block in blocks(rows):
        offsets = block - origin
        sums, squares = sums + offsets.sum(axis=0), squares + np.einsum("ij,ij->", offsets, offsets)
    return max(float(squares - sums @ sums / len(rows)), 0.0) / rows.size


def _weights(request: Payload) -> Array | None:
    return request.array("weights") if "weights" in request.blobs else None
