"""Clearing rows by their own center's neighbors alone.

By the triangle inequality, a center can be nearer to a row only if it lies within twice the row's
distance of the row's own center. So each cluster lists its nearest centers, nearest first, and a
row walks that list until the rest are too far away. A row that outruns the list is a suspect.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vericlust_common.kmeans.kernels import simd
from vericlust_common.kmeans.kernels.arrays import (
    Doubles,
    Indices,
    Integer,
    Rows,
    aligned,
    round_up,
)
from vericlust_common.kmeans.kernels.compiling import helper, kernel
from vericlust_common.kmeans.kernels.threads import map_rows

_BLOCK = 16
"""Neighbors tested at a time."""
_BLOCKS = 4
_MOST_BYTES = 200_000_000

Adjacency = tuple[NDArray[np.int32], NDArray[np.int32]]
"""(starts, members): center i is compared only with `members[starts[i]:starts[i + 1]]`."""


class Table(NamedTuple):
    """By cluster."""

    centers: Doubles
    bisectors: Doubles
    """By block, column and neighbor: the offset to it, and last half its squared distance."""
    clear_within: Doubles
    """By block: no later neighbor is nearer to a row within this squared distance."""


def pays_off(shape: tuple[int, ...], k: int) -> bool:
    """Whether lists are short, and shared by enough rows, to beat multiplying everything."""
    rows, columns = shape
    return columns <= 3 and rows >= 64 * k


def fits(centers: Doubles) -> bool:
    return (centers.size + len(centers)) * _BLOCKS * _BLOCK * 8 <= _MOST_BYTES


def tabulate(centers: Doubles, radii: Doubles, adjacent: Adjacency | None) -> Table:
    """List the neighbors among the adjacent centers, or among all. NaN centers are left out."""
    k, width = centers.shape
    table = Table(
        centers=centers,
        bisectors=aligned((k, _BLOCKS, width + 1, _BLOCK), np.float64),
        clear_within=np.empty((k, _BLOCKS)),
    )
    listed = np.empty(_BLOCKS * _BLOCK + 1, np.uint32), np.empty(_BLOCKS * _BLOCK + 1)
    if adjacent is None:
        columns = np.full((width, round_up(k, _BLOCK)), np.nan)
        columns[:, :k] = centers.T
        _list_nearest(table, radii, columns, listed)
    else:
        _list_adjacent(table, adjacent, listed)
    return table


def suspects(rows: Rows, labels: Indices, table: Table, threads: int) -> NDArray[np.intp]:
    """The rows that the table cannot clear."""
    flags = np.zeros(len(rows), np.bool_)
    map_rows(lambda span: _walk(rows[span], labels[span], table, flags[span]), rows.shape, threads)
    return np.flatnonzero(flags)


@helper
def _insert(
    listed: tuple[Indices, Doubles], size: Integer, other: Integer, square: float
) -> Integer:
    """Keep the list sorted, dropping its farthest once it is full. Returns its new size."""
    members, squares = listed
    if size == len(members) and square >= squares[-1]:
        return size
    slot = min(size, len(members) - 1)
    while slot and squares[slot - 1] > square:
        members[slot], squares[slot] = members[slot - 1], squares[slot - 1]
        slot -= 1
    members[slot], squares[slot] = other, square
    return min(size + 1, len(members))


@helper
def _write(
    table: Table, cluster: int, listed: tuple[Indices, Doubles], size: Integer, unlisted: float
) -> None:
    """Enter a list in the table. `unlisted` is the least squared distance of a center not in it."""
    (members, squares), (_, width) = listed, table.centers.shape
    for slot in range(min(size, _BLOCKS * _BLOCK)):
        block, lane = slot // _BLOCK, slot % _BLOCK
        for column in range(width):
            offset = table.centers[members[slot], column] - table.centers[cluster, column]
            table.bisectors[cluster, block, column, lane] = offset
        table.bisectors[cluster, block, width, lane] = squares[slot] / 2
    for block in range(_BLOCKS):
        following = (block + 1) * _BLOCK
        table.clear_within[cluster, block] = (
            squares[following] if following < size else unlisted
        ) / 4


@kernel
def _list_nearest(
    table: Table, radii: Doubles, columns: Doubles, listed: tuple[Indices, Doubles]
) -> None:
    for cluster in range(len(table.centers)):
        size, reach = np.int64(0), (2.01 * radii[cluster]) ** 2
        for first in range(0, columns.shape[1], _BLOCK):
            squares = simd.splat(0.0, _BLOCK)
            for column in range(len(columns)):
                step = simd.load(columns, (column, first), _BLOCK) - table.centers[cluster, column]
                squares = simd.multiply_add(step, step, squares)
            within = simd.less_bits(squares, listed[1][-1] if size == len(listed[1]) else reach)
            while within:
                lane = simd.lowest_bit(within)
                within &= within - 1
                if first + lane != cluster:
                    size = _insert(listed, size, first + lane, simd.lane(squares, lane))
        _write(table, cluster, listed, size, reach)


@kernel
def _list_adjacent(table: Table, adjacent: Adjacency, listed: tuple[Indices, Doubles]) -> None:
    (starts, members), centers = adjacent, table.centers
    for cluster in range(len(centers)):
        size = np.int64(0)
        for other in members[starts[cluster] : starts[cluster + 1]]:
            square = 0.0
            for column in range(centers.shape[1]):
                square += (centers[other, column] - centers[cluster, column]) ** 2
            size = _insert(listed, size, np.int64(other), square)
        _write(table, cluster, listed, size, np.inf)


@kernel
def _walk(rows: Rows, labels: Indices, table: Table, flags: NDArray[np.bool_]) -> None:
    """A row is nearer to a neighbor when its offset reaches past their bisector."""
    width = np.uint64(rows.shape[1])
    for row in range(np.uint64(len(rows))):
        cluster = labels[row]
        for block in range(_BLOCKS):
            projections, square = simd.splat(0.0, _BLOCK), 0.0
            for column in range(width):
                offset = rows[row, column] - table.centers[cluster, column]
                square += offset * offset
                offsets = simd.load(table.bisectors, (cluster, block, column, 0), _BLOCK)
                projections = simd.multiply_add(offsets, offset, projections)
            halves = simd.load(table.bisectors, (cluster, block, width, 0), _BLOCK)
            if simd.less_bits(halves, projections):
                flags[row] = True
                break
            if square <= table.clear_within[cluster, block]:
                break
        else:
            flags[row] = True
