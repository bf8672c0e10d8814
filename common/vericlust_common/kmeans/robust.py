"""The centers of k-medians and k-medoids, and the distances that they minimize."""

from collections.abc import Iterator

import numpy as np

from vericlust_common.kmeans.kernels.compiling import kernel
from vericlust_common.protocol.payloads import Array

_ROUNDING = 2.0**-51


def members_by_cluster(labels: Array) -> Iterator[tuple[int, Array]]:
    """Each occupied cluster with its row numbers, in rising order."""
    order = np.argsort(labels, kind="stable")
    clusters, begins = np.unique(labels[order], return_index=True)
    return zip(clusters.tolist(), np.split(order, begins[1:]), strict=True)


def weighty_clusters(
    rows: Array, labels: Array, weights: Array | None
) -> Iterator[tuple[int, Array, Array]]:
    """Each cluster that has any weight, with its rows in float64 and their weights."""
    for cluster, members in members_by_cluster(labels):
        shares = np.ones(len(members)) if weights is None else weights[members]
        if shares.any():
            yield cluster, rows[members[shares > 0]].astype(np.float64), shares[shares > 0]


def median_range(members: Array, weights: Array) -> tuple[Array, Array]:
    """The lowest and the highest median of each column. Every point between them is one too."""
    if weights.min() == weights.max():
        middle = [(len(members) - 1) // 2, len(members) // 2]
        low, high = np.partition(members, middle, axis=0)[middle]
        return low, high
    order = np.argsort(members, axis=0, kind="stable")
    ordered = np.take_along_axis(members, order, axis=0)
    reached = np.cumsum(weights[order], axis=0)
    half, rounding = reached[-1] / 2, reached[-1] * len(members) * _ROUNDING
    columns = np.arange(members.shape[1])
    return (
        ordered[(reached >= half - rounding).argmax(axis=0), columns],
        ordered[(reached > half + rounding).argmax(axis=0), columns],
    )


def tied_medoids(members: Array, weights: Array) -> Array:
    """The members with the least total distance to the others, rounding allowed for."""
    totals, squares = np.zeros((2, len(members)))
    _add_distances(np.array(members.T, order="C"), weights, squares, totals)
    tied: Array = members[totals <= totals.min() * (1 + sum(members.shape) * _ROUNDING)]
    return tied


def nearest_by_l1(rows: Array, centers: Array) -> Array:
    """Each row's nearest center in city-block distance. Ties go to the lowest index."""
    labels = np.empty(len(rows), np.int32)
    _label_by_l1(rows, np.array(centers.T, np.float64, order="C"), np.empty(len(centers)), labels)
    return labels


def own_distances(rows: Array, labels: Array, centers: Array, l1: bool) -> Array:
    """Each row's distance to its own center: city-block if `l1`, else Euclidean."""
    distances = np.empty(len(rows))
    _measure(rows, np.array(labels, np.uint32), np.array(centers, np.float64), l1, distances)
    return distances


@kernel
def _add_distances(columns: Array, weights: Array, squares: Array, totals: Array) -> None:
    count = len(totals)
    for member in range(count):
        for other in range(count):
            squares[other] = 0.0
        for column in range(len(columns)):
            value = columns[column, member]
            for other in range(count):
                squares[other] += (columns[column, other] - value) ** 2
        weight = weights[member]
        for other in range(count):
            totals[other] += weight * np.sqrt(squares[other])


@kernel
def _label_by_l1(rows: Array, columns: Array, distances: Array, labels: Array) -> None:
    k = len(distances)
    for row in range(len(rows)):
        for center in range(k):
            distances[center] = 0.0
        for column in range(len(columns)):
            value = np.float64(rows[row, column])
            for center in range(k):
                distances[center] += abs(columns[column, center] - value)
        nearest, least = 0, distances[0]
        for center in range(1, k):
            if distances[center] < least:
                nearest, least = center, distances[center]
        labels[row] = nearest


@kernel
def _measure(rows: Array, labels: Array, centers: Array, l1: bool, distances: Array) -> None:
    for row in range(len(rows)):
        total = 0.0
        for column in range(rows.shape[1]):
            gap = np.float64(rows[row, column]) - centers[labels[row], column]
            total += abs(gap) if l1 else gap * gap
        distances[row] = total if l1 else np.sqrt(total)
