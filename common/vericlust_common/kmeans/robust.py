"""The centers of k-medians and k-medoids, and the distances that they minimize."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from vericlust_common.parcels import Array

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
    totals = _total_distances(np.ascontiguousarray(members.T), weights)
    tied: Array = members[totals <= totals.min() * (1 + sum(members.shape) * _ROUNDING)]
    return tied


@njit(cache=True, nogil=True)
def _total_distances(columns: Array, weights: Array) -> Array:
    count = columns.shape[1]
    totals, squares = np.zeros(count), np.empty(count)
    for member in range(count):
        squares[:] = 0.0
        for column in columns:
            value = column[member]
            for other in range(count):
                squares[other] += (column[other] - value) ** 2
        for other in range(count):
            totals[other] += weights[member] * np.sqrt(squares[other])
    return totals


@njit(cache=True, nogil=True)
def nearest_by_l1(rows: Array, centers: Array) -> Array:
    """Each row's nearest center in city-block distance. Ties go to the lowest index."""
    columns = np.ascontiguousarray(centers.T)
    labels, distances = np.empty(len(rows), np.int32), np.empty(len(centers))
    for row in range(len(rows)):
        distances[:] = 0.0
        for column in range(rows.shape[1]):
            value = np.float64(rows[row, column])
            for center in range(len(centers)):
                distances[center] += abs(columns[column, center] - value)
        labels[row] = distances.argmin()
    return labels


@njit(cache=True, nogil=True)
def own_distances(rows: Array, labels: Array, centers: Array, l1: bool) -> Array:
    """Each row's distance to its own center: city-block if `l1`, else Euclidean."""
    distances = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for column in range(rows.shape[1]):
            gap = np.float64(rows[row, column]) - centers[labels[row], column]
            total += abs(gap) if l1 else gap * gap
        distances[row] = total if l1 else np.sqrt(total)
    return distances
