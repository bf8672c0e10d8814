"""The step that sends whole runs to workers. It is the same under every check."""

from collections.abc import Sequence

import numpy as np

from vericlust_common.kmeans.params import TaskParams
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.problem import read_tolerance
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.plans import Send
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_common.shards import Shards

RESULT_BLOBS = {"labels", "centers", "moves", "pass_ends"}
_MOVES_PER_ROW, _LEAST_MOVES = 32, 2**18
"""What one result may hold. A worker that reports as it goes stays far below it."""
_LONG_CELLS = 1e10
"""With this many rows x clusters x columns, a run lasts long enough to be worth a disk cache."""
# What a slow machine on a slow link manages in a second.
_SLOW_CELLS, _SLOW_BYTES = 1e9, 1e6


def task_params(job: Payload, spec: KMeansSpec, ticket: bytes) -> TaskParams:
    return TaskParams(
        algorithm=spec.algorithm,
        max_iter=spec.max_iter,
        ticket=ticket,
        metric=spec.metric,
        tolerance=read_tolerance(job),
    )


def first_centers(start: Blob, spec: KMeansSpec) -> Blob:
    """What a run begins at. Workers take a task's centers as they are."""
    if spec.metric == "euclidean":
        return start
    return Blob(as_points(np.asarray(start.read(), np.float64), spec.metric))


def run_send(tasks: Sequence[Payload], rows: Shards, spec: KMeansSpec) -> Send:
    count, columns = rows.shape
    centers = tasks[0].blobs["start"].ref.shape[-2]
    moves = _MOVES_PER_ROW * count + _LEAST_MOVES
    # Only Lloyd's algorithm reports as it goes.
    silence = rows.size * spec.k / _SLOW_CELLS + rows.nbytes / _SLOW_BYTES
    long = is_long(rows, spec)
    return Send(
        tasks,
        result_bytes=4 * count + 8 * centers * columns + 8 * moves,
        streams=True,
        cache_keys=[next(iter(rows.blobs.values())).ref.sha256] * len(tasks) if long else (),
        cached_blobs=[*rows.blobs, "weights"] if long else (),
        silence_seconds=silence if spec.algorithm == "kmeans" else None,
    )


def is_long(rows: Shards, spec: KMeansSpec) -> bool:
    """Whether the rows are likely to be needed again: by a resumed run, a start or a later job."""
    return rows.size * spec.k * spec.n_init >= _LONG_CELLS or len(rows.blobs) > 1
