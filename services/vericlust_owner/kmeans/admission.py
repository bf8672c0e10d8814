"""Validates a request and chooses its starts, so that every attempt has the same job."""

from collections.abc import Callable

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Admitted
from vericlust_common.kmeans.seeding import choose_start, require_distinct_rows
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.kmeans.validation import check_rows, check_start
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_owner.kmeans.parameters import require_few_medoid_rows, with_defaults

MAX_HISTORY_BYTES = 2**30
_QUICK_CELLS = 2_000_000
"""Choosing starts for up to this many rows x columns x clusters takes a few milliseconds."""


def admit(request: Payload) -> Admitted:
    """Raises InputError."""
    spec = with_defaults(request.params_as(KMeansSpec))
    if unknown := request.blobs.keys() - {"rows", "start", "weights"}:
        raise InputError(f"a k-means job takes rows, start and weights, not {min(unknown)!r}")
    rows, weights = _rows_and_weights(request)
    check_rows(rows, weights)
    _check_size(spec, rows)
    if "start" not in request.blobs:
        require_distinct_rows(rows, spec.k, weights)
    elif spec.n_init > 1:
        raise InputError("with a given start every run would be the same, so n_init must be 1")
    else:
        check_start(request.array("start"), spec.k, rows)
    quick = spec.check != "traps" and rows.size * spec.k * spec.n_init <= _QUICK_CELLS
    return Admitted(Payload.of(spec, **request.blobs), len(rows), quick and not request.large_blobs)


def prepare(job: Payload, raise_if_cancelled: Callable[[], None]) -> Payload:
    """The job with its `start`, which stacks the starts if there are several."""
    if "start" in job.blobs:
        return job
    spec, (rows, weights) = job.params_as(KMeansSpec), _rows_and_weights(job)
    # The first start is the one that n_init=1 gets, so more starts never give a worse result.
    seeds = [spec.seed]
    if spec.n_init > 1:
        seeds += np.random.SeedSequence(spec.seed).generate_state(spec.n_init - 1).tolist()
    starts = [choose_start(rows, spec.k, seed, weights, raise_if_cancelled) for seed in seeds]
    return Payload.of(spec, **job.blobs, start=np.stack(starts) if starts[1:] else starts[0])


def _rows_and_weights(job: Payload) -> tuple[Array, Array | None]:
    return job.array("rows"), job.array("weights") if "weights" in job.blobs else None


def _check_size(spec: KMeansSpec, rows: Array) -> None:
    if spec.algorithm == "kmedoids":
        require_few_medoid_rows(len(rows))
    if spec.check == "steps" and spec.max_iter:
        size = spec.n_init * spec.max_iter * spec.k * rows.shape[1] * 8
        if size > MAX_HISTORY_BYTES:
            raise InputError(
                f"the steps check needs the centers of every iteration, here up to {size:,} "
                f"bytes, and the limit is {MAX_HISTORY_BYTES:,}; lower max_iter"
            )
