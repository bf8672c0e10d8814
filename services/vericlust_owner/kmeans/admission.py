"""Validates a request and chooses its starts, so that every attempt has the same job."""

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kmeans.seeding import choose_start
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.kmeans.validation import check_rows, check_start
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_owner.kmeans.parameters import require_few_medoid_rows, settled

MAX_HISTORY_BYTES = 2**30


def admit(request: Payload) -> Payload:
    """The job, whose `start` stacks the starts if there are several. Raises InputError."""
    spec = settled(request.params_as(KMeansSpec))
    if unknown := request.blobs.keys() - {"rows", "start", "weights"}:
        raise InputError(f"a k-means job takes rows, start and weights, not {min(unknown)!r}")
    rows = request.array("rows")
    weights = request.array("weights") if "weights" in request.blobs else None
    check_rows(rows, weights)
    _check_size(spec, rows)
    if "start" not in request.blobs:
        return Payload.of(spec, **request.blobs, start=_choose_starts(spec, rows, weights))
    if spec.n_init > 1:
        raise InputError("with a given start every run would be the same, so n_init must be 1")
    check_start(request.array("start"), spec.k, rows)
    return Payload.of(spec, **request.blobs)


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


def _choose_starts(spec: KMeansSpec, rows: Array, weights: Array | None) -> Array:
    # The first start is the one that n_init=1 gets, so more starts never give a worse result.
    first = choose_start(rows, spec.k, spec.seed, weights)
    if spec.n_init == 1:
        return first
    seeds = np.random.SeedSequence(spec.seed).generate_state(spec.n_init - 1).tolist()
    return np.stack([first, *(choose_start(rows, spec.k, seed, weights) for seed in seeds)])
