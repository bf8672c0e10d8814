"""Labels a shard round after round, skipping the rows that cannot have changed cluster.

A row's gap is how much farther its second-nearest center is than its nearest. While the centers
have moved by less than that, its label stands. The gaps are the worker's own, and only a cache:
without them a round takes longer and gives the same labels.
"""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from vericlust_common.kmeans.kernels import screening
from vericlust_common.kmeans.kernels.nearest import label_rows
from vericlust_common.kmeans.kernels.products import Targets
from vericlust_common.kmeans.points import Points, as_points
from vericlust_common.kmeans.spec import Metric
from vericlust_common.protocol.payloads import Array, BlobRef

_MOST_ROWS = 20_000_000
"""At 12 bytes a row."""
_MOST_CENTER_SETS = 3
_ROUND_UP, _ROUND_DOWN = 1 + 2.0**-30, 1 - 2.0**-20
_UNDERFLOW = 1e-150
_MOST_GATHERED_SHARE = 0.8
"""With more rows than this in doubt, copying them out costs more than skipping the rest saves."""

_Key = tuple[BlobRef, Metric]


class _Round(NamedTuple):
    """One set of centers, and the labels and gaps that they gave each shard."""

    targets: Targets
    shards: dict[_Key, tuple[Array, Array]]
    drifts: dict[int, Array]
    """By the number of an earlier round: the most that a gap of each cluster has shrunk since."""


_rounds: OrderedDict[int, _Round] = OrderedDict()


def assign_with_bounds(shards: Points, centers: Array, threads: int) -> Array:
    """Each row's nearest center, exactly as `lloyd.assign` gives it."""
    current = _round_of(centers)
    parts = []
    for blob, rows in zip(shards.blobs.values(), shards.arrays, strict=True):
        bounds = _earlier_bounds(key := (blob.ref, shards.metric), current)
        labels, gaps = _relabel(rows, shards.metric, bounds, current, threads)
        if sum(len(each) for each, _ in current.shards.values()) < _MOST_ROWS:
            current.shards[key] = labels, gaps
        parts.append(labels)
    return np.concatenate(parts).view(np.int32)


def _round_of(centers: Array) -> _Round:
    for known in reversed(_rounds.values()):
        if np.array_equal(known.targets.exact[-1], centers[-1]) and np.array_equal(
            known.targets.exact, centers
        ):
            return known
    new = _Round(screening.targets_around(np.array(centers, np.float64, order="C")), {}, {})
    _rounds[next(reversed(_rounds), 0) + 1] = new
    if len(_rounds) > _MOST_CENTER_SETS:
        _rounds.popitem(last=False)
    return new


def _earlier_bounds(shard: _Key, current: _Round) -> tuple[Array, Array] | None:
    """The shard's last labels, and their gaps less what the centers' moves may have taken."""
    centers = current.targets.exact
    for number, earlier in _rounds.items():
        if earlier.targets.exact.shape == centers.shape and shard in earlier.shards:
            if number not in current.drifts:
                moves = np.linalg.norm(centers - earlier.targets.exact, axis=1) + _UNDERFLOW
                current.drifts[number] = (moves + moves.max()) * _ROUND_UP
            labels, gaps = earlier.shards.pop(shard)
            return labels, gaps * _ROUND_DOWN - current.drifts[number][labels]
    return None


def _relabel(
    rows: Array, metric: Metric, bounds: tuple[Array, Array] | None, current: _Round, threads: int
) -> tuple[Array, Array]:
    def measure(some: Array) -> tuple[Array, Array]:
        labels, gaps = label_rows(as_points(some, metric), current.targets, threads)
        return labels, gaps.astype(np.float64) / current.targets.scale

    if bounds is None:
        return measure(rows)
    labels, gaps = bounds
    doubtful = np.flatnonzero(~(gaps > 0))
    if len(doubtful) > _MOST_GATHERED_SHARE * len(rows):
        return measure(rows)
    if len(doubtful):
        labels[doubtful], gaps[doubtful] = measure(rows[doubtful])
    return labels, gaps
