"""Find clusters that have empty space between them, however many and however close they are.

The search for a bandwidth sees only what a circuit can do. This tells rows that have no clusters
from rows whose clusters are past its limits, so that a refusal can say which.
"""

from typing import NamedTuple

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.protocol.payloads import Array

_LEAST_POINTS, _MOST_POINTS = 200, 4096
_NEIGHBORS = (4, 6, 9, 14, 22)
_LEAST_GROUP = 3
_BORDER = 0.25
"""A point is at a border if it is less than this share of the way from there to its center."""
_AT_BORDERS = 0.03
"""The share of points that may be. In noise it is about `_BORDER`."""
_WIDEST = 2.0
"""A cluster's radius over its distance to the next. It can pass 1 in many dimensions."""


class ClearClusters(NamedTuple):
    """About how many clusters there are, and how far a typical one is from the next."""

    clusters: int
    spacing: float


def find_clear_clusters(sample: Array) -> ClearClusters | None:
    """Link points that are among each other's nearest, and see if the groups have empty borders.

    Too few neighbors split clusters and too many join them, and both put points at the borders.
    """
    # In rounded data, equal rows would make a cluster of every value.
    points = np.random.default_rng(0).permutation(np.unique(sample, axis=0))[:_MOST_POINTS]
    if len(points) < _LEAST_POINTS:
        return None
    nearest = _nearest(points, max(_NEIGHBORS) + 1)
    groupings = [_group_centers(points, nearest[:, : count + 1]) for count in _NEIGHBORS]
    shares = [_share_at_borders(centers, points) for centers in groupings]
    if min(shares) > _AT_BORDERS:
        return None
    centers = groupings[np.argmin(shares)]
    gaps = np.partition(squared_distances(centers, centers), 1, axis=1)[:, 1]
    return ClearClusters(len(centers), float(np.sqrt(np.median(gaps))))


def _share_at_borders(centers: Array, points: Array) -> float:
    if len(centers) < 2:
        return 1.0
    squared = squared_distances(points, centers)
    pairs = np.argpartition(squared, 1, axis=1)[:, :2]
    own, other = np.take_along_axis(squared, pairs, axis=1).T
    apart = squared_distances(centers, centers)[pairs[:, 0], pairs[:, 1]]
    # Rings around one middle are far from the border between their centers, but are not round.
    return float(np.mean((other - own <= _BORDER * apart) | (own > _WIDEST**2 * apart)))


def _nearest(points: Array, count: int) -> Array:
    """Each point's nearest points in order, itself among them."""
    nearest = np.empty((len(points), count), np.intp)
    for chunk in row_chunks(len(points), len(points)):
        squared = squared_distances(points[chunk], points)
        few = np.argpartition(squared, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(squared, few, axis=1).argsort(axis=1)
        nearest[chunk] = np.take_along_axis(few, order, axis=1)
    return nearest


def _group_centers(points: Array, nearest: Array) -> Array:
    """The means of the groups that mutual neighbors make, but for the smallest."""
    from scipy.sparse import csgraph, csr_array  # Slow to import, and most jobs never come here.

    count, each = nearest.shape
    starts = np.arange(count + 1) * each
    links = csr_array((np.ones(nearest.size), nearest.ravel(), starts), shape=(count, count))
    _, groups = csgraph.connected_components(links * links.T, directed=False)
    sizes = np.bincount(groups)
    sums = np.zeros((len(sizes), points.shape[1]))
    np.add.at(sums, groups, points)
    centers: Array = (sums / sizes[:, None])[sizes >= _LEAST_GROUP]
    return centers
