"""The two halves of the test, each with a tolerance that is local to the clusters compared.

A way of searching only names suspects. One rule then judges them, so the ways cannot disagree.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vericlust_common.kmeans.kernels.arrays import (
    Doubles,
    Indices,
    Rows,
    as_centers,
    as_labels,
    as_rows,
)
from vericlust_common.kmeans.kernels.compiling import inlined, kernel
from vericlust_common.kmeans.kernels.nearest import nearest_centers
from vericlust_common.kmeans.kernels.screening import squared_distance
from vericlust_common.kmeans.spec import Method
from vericlust_common.kmeans.statistics import EPSILON, ClusterMeans
from vericlust_common.kmeans.validation import LARGEST_VALUE

from . import triangle, voronoi

Way = Literal["triangle", "voronoi", "brute"]

_UNDERFLOW = 1e-150
"""Distances this short have squares that float64 cannot compare."""


class Misplaced(NamedTuple):
    """The rows that the test found in the wrong cluster, and where they belong."""

    rows: NDArray[np.intp]
    """The rows that have a nearer center than their own, ascending."""
    nearest: NDArray[np.intp]
    """The nearest center of each."""
    method: Way
    """The way that was used, which is another than the one named if that was unsafe here."""


def find_misplaced(
    rows: Rows,
    labels: NDArray[Any],
    means: ClusterMeans,
    *,
    centers: Rows | None = None,
    method: Method = "auto",
    slack: float = 0.0,
    threads: int = 1,
) -> Misplaced:
    """Find the rows that are nearer to another center, by more than rounding and `slack`.

    The rows may be any subset of those that gave `means`. A cluster without a mean takes part
    with the center that it kept in `centers`, if these are given, and otherwise not at all.
    """
    rows = as_rows(rows)
    labels = as_labels(labels, rows, len(means.centers))
    positions = as_centers(means.centers, rows)
    if centers is not None:
        kept = ~means.occupied & _usable(centers)
        positions[kept] = np.asarray(centers)[kept]
    present = np.flatnonzero(_usable(positions))
    way, suspects = _search(rows, labels, (positions, means.radii), method, threads)
    if suspects is None:
        nearest = nearest_centers(rows, positions[present], threads)
        if len(present) < len(positions):
            nearest = present.astype(np.uint32)[nearest]
        suspects = np.flatnonzero(nearest != labels)
        rivals = nearest[suspects].astype(np.intp)
    elif len(suspects):
        rivals = present[nearest_centers(as_rows(rows[suspects]), positions[present], threads)]
    else:
        rivals = suspects
    guilty = np.zeros(len(suspects), np.bool_)
    if len(suspects):
        allowed = means.tolerances + (slack / 2 + _UNDERFLOW)
        _judge(rows, labels, (positions, allowed), (suspects, rivals), guilty)
    return Misplaced(suspects[guilty], rivals[guilty], way)


def stray_centers(means: ClusterMeans, centers: Rows, slack: float = 0.0) -> NDArray[np.intp]:
    """The centers that are not their cluster's mean. Without a mean, any usable one will do."""
    usable = _usable(centers)
    offsets = np.where(usable[:, None], centers, 0.0) - means.centers
    too_far = np.linalg.norm(offsets, axis=1) > means.tolerances + slack
    return np.flatnonzero(too_far | ~usable)


def _usable(centers: Rows) -> NDArray[np.bool_]:
    magnitudes = np.abs(centers, dtype=np.float64)
    return np.asarray((magnitudes <= LARGEST_VALUE).all(axis=1))


def _search(
    rows: Rows, labels: Indices, clusters: tuple[Doubles, Doubles], method: Method, threads: int
) -> tuple[Way, NDArray[np.intp] | None]:
    """The way to use and its suspects, or None where every row has to meet every center."""
    centers, radii = clusters
    if method == "auto":
        method = "triangle" if triangle.pays_off(rows.shape, len(centers)) else "brute"
    if method == "brute" or not triangle.fits(centers):
        return "brute", None
    adjacent = voronoi.adjacency(centers) if method == "voronoi" else None
    table = triangle.tabulate(centers, radii, adjacent)
    way: Way = "triangle" if adjacent is None else "voronoi"
    return way, triangle.suspects(rows, labels, table, threads)


@inlined
def _beaten(rows: Rows, row: int, clusters: Any, own: Any, rival: Any) -> bool:
    centers, allowed = clusters
    own_cluster, own_distance = own
    # Both this distance and the worker's round once per column.
    rounding = (rows.shape[1] + 4) * EPSILON * own_distance
    distance = np.sqrt(squared_distance(rows, row, centers, rival))
    return own_distance > distance + allowed[own_cluster] + allowed[rival] + rounding  # type: ignore[no-any-return]


@kernel
def _judge(
    rows: Rows, labels: Indices, clusters: Any, cases: Any, guilty: NDArray[np.bool_]
) -> None:
    """Try the nearest rival first; a farther one with a finer tolerance may still convict."""
    centers, (suspects, rivals) = clusters[0], cases
    for case in range(len(suspects)):
        row = suspects[case]
        if rivals[case] == labels[row]:
            continue
        own = labels[row], np.sqrt(squared_distance(rows, row, centers, labels[row]))
        guilty[case] = _beaten(rows, row, clusters, own, rivals[case])
        for rival in range(len(centers)):
            if guilty[case]:
                break
            guilty[case] = _beaten(rows, row, clusters, own, rival)
