"""The compiled part of the path check: one pass over one shard."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vericlust_common.kmeans.kernels import simd
from vericlust_common.kmeans.kernels.arrays import Doubles, Indices, Integer, Rows
from vericlust_common.kmeans.kernels.compiling import helper, kernel
from vericlust_common.kmeans.kernels.screening import is_nearer, prefetch_row, quick_square

_LEAD = 8
"""How many rows ahead to prefetch."""


class Shard(NamedTuple):
    """The labels of some rows, and which of these rows to test in every pass."""

    labels: Indices
    """k until a row is first assigned."""
    costly: Indices
    """Two lists of the rows whose moves had the largest weighted squared distance: in this pass,
    and in any so far. A wrong label on such a row can do the most harm."""
    costs: Doubles
    in_tiny: Indices
    """Rows of tiny clusters. The last entry is how many, or the list's length if it is stale."""


class Scratch(NamedTuple):
    """What the shards of one claim share."""

    sizes: NDArray[np.int64]
    """The rows in each cluster, and last those in none."""
    tiny: int
    """A cluster of up to this many rows is tiny."""
    routes: Indices


@kernel
def apply_moves(
    shard: Shard,
    moves: Indices,
    movers: tuple[Rows, Doubles, bool],
    centers: Doubles,
    scratch: Scratch,
) -> int:
    """Move rows in the labels, and list their routes. Returns a row that came no nearer, or -1.

    `movers` has points, their weights if the job has any, and whether these are in the order of
    the moves. Otherwise they are the whole shard's.
    """
    points, weights, gathered = movers
    labels, sizes, routes = shard.labels, scratch.sizes, scratch.routes
    least, least_slot = _least(shard.costs[0])
    for slot in range(len(moves)):
        row, target = moves[slot, 0], moves[slot, 1]
        source, place = labels[row], np.uint32(slot) if gathered else row
        if not gathered:
            prefetch_row(points, moves[min(slot + _LEAD, len(moves) - 1), 0])
        square = quick_square(points, place, centers, target)
        if source < len(centers):
            squares = quick_square(points, place, centers, source), square
            if not is_nearer(points, place, centers, (source, target), squares):
                return int(row)
        labels[row] = target
        sizes[source] -= 1
        sizes[target] += 1
        if sizes[source] <= scratch.tiny or sizes[target] <= scratch.tiny + 1:
            shard.in_tiny[-1] = len(shard.in_tiny)
        cost = square * weights[place] if len(weights) else square
        if cost > least:
            shard.costly[0, least_slot], shard.costs[0, least_slot] = row, cost
            least, least_slot = _least(shard.costs[0])
        routes[slot, 0], routes[slot, 1], routes[slot, 2] = place, source, target
    return -1


@kernel
def gather(source: tuple[Rows, Indices], picks: Indices, out: tuple[Rows, Indices]) -> None:
    """Copy the picked points and their labels. NumPy would wait for each in turn."""
    (points, labels), (picked_points, picked_labels) = source, out
    for slot in range(len(picks)):
        upcoming = picks[min(slot + 4 * _LEAD, len(picks) - 1)]
        simd.prefetch(points, (upcoming, 0))
        simd.prefetch(labels, upcoming)
        row = picks[slot]
        picked_labels[slot] = labels[row]
        for column in range(points.shape[1]):
            picked_points[slot, column] = points[row, column]


@kernel
def find_repeat(moves: Indices, seen: NDArray[np.bool_]) -> int:
    """A row that moves twice, or else -1. `seen` must be all False, and then is so again."""
    for slot in range(len(moves)):
        if seen[moves[slot, 0]]:
            return int(moves[slot, 0])
        seen[moves[slot, 0]] = True
    for slot in range(len(moves)):
        seen[moves[slot, 0]] = False
    return -1


@kernel
def end_pass(shard: Shard, scratch: Scratch, secret_row: Integer) -> None:
    """Bring the lists of the rows that matter most up to date, after a pass's moves."""
    _keep_costliest(shard)
    if shard.in_tiny[-1] == len(shard.in_tiny):
        _list_rows_of_tiny_clusters(shard, scratch, secret_row)


@helper
def _least(costs: Doubles) -> tuple[float, int]:
    least, place = costs[0], 0
    for slot in range(len(costs)):
        if costs[slot] < least:
            least, place = costs[slot], slot
    return least, place


@helper
def _keep_costliest(shard: Shard) -> None:
    least, place = _least(shard.costs[1])
    for slot in range(shard.costs.shape[1]):
        if shard.costs[0, slot] > least:
            shard.costly[1, place], shard.costs[1, place] = (
                shard.costly[0, slot],
                shard.costs[0, slot],
            )
            least, place = _least(shard.costs[1])
        shard.costs[0, slot] = -1.0


@helper
def _list_rows_of_tiny_clusters(shard: Shard, scratch: Scratch, first: Integer) -> None:
    """If they do not all fit in the list, take those from a secret row on."""
    sizes, count, any_tiny = scratch.sizes, 0, False
    for cluster in range(len(sizes) - 1):
        any_tiny |= 0 < sizes[cluster] <= scratch.tiny
    for step in range(len(shard.labels) if any_tiny else 0):
        row = first + step - (len(shard.labels) if first + step >= len(shard.labels) else 0)
        if sizes[shard.labels[row]] <= scratch.tiny:
            shard.in_tiny[count] = row
            count += 1
            if count == len(shard.in_tiny) - 1:
                break
    shard.in_tiny[-1] = count
