"""The compiled part of the path check: one pass over one shard."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vericlust_common.kmeans.kernels import simd
from vericlust_common.kmeans.kernels.arrays import Doubles, Indices, Integer, Rows, Singles
from vericlust_common.kmeans.kernels.compiling import helper, inlined, kernel
from vericlust_common.kmeans.kernels.products import PANEL, Panel, Targets
from vericlust_common.kmeans.kernels.screening import (
    break_ties,
    quick_square,
    scaled,
    screen,
    squared_distance,
)
from vericlust_common.kmeans.kernels.simd import DOUBLES, SINGLES
from vericlust_common.kmeans.kernels.sums import Sums, transfer

_LEAD = 8
"""How many rows ahead to prefetch."""


class Shard(NamedTuple):
    """Some rows with their labels, and which of them to test in every pass."""

    rows: Rows
    weights: Doubles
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
    narrow: Singles
    panel: Panel


@kernel
def apply_moves(
    shard: Shard, moves: Indices, targets: Targets, sums: Sums, scratch: Scratch
) -> int:
    """Move the rows in the labels and the sums. Returns a row that came no nearer, or -1."""
    rows, labels, sizes, routes = shard.rows, shard.labels, scratch.sizes, scratch.routes
    k, filled, least, least_slot = len(targets.exact), 0, -1.0, 0
    for slot in range(shard.costs.shape[1]):
        shard.costs[0, slot] = -1.0
    for slot in range(len(moves)):
        _prefetch_row(rows, moves[min(slot + _LEAD, len(moves) - 1), 0])
        row, target = moves[slot, 0], moves[slot, 1]
        source = labels[row]
        square = quick_square(rows, row, targets.exact, target)
        if source < k and not _is_nearer(rows, row, targets.exact, (source, target), square):
            return int(row)
        labels[row] = target
        sizes[source] -= 1
        sizes[target] += 1
        if sizes[source] <= scratch.tiny or sizes[target] <= scratch.tiny + 1:
            shard.in_tiny[-1] = len(shard.in_tiny)
        cost = square * shard.weights[row] if len(shard.weights) else square
        if cost > least:
            shard.costly[0, least_slot], shard.costs[0, least_slot] = row, cost
            least, least_slot = _least(shard.costs[0])
        routes[filled, 0], routes[filled, 1], routes[filled, 2] = row, source, target
        filled += 1
        if filled == len(routes) or slot == len(moves) - 1:
            transfer(sums, np.int64(0), rows, shard.weights, routes[:filled])
            filled = 0
    _keep_costliest(shard)
    return -1


@kernel
def find_wrong_label(shard: Shard, picks: Indices, targets: Targets, scratch: Scratch) -> int:
    """Test the picked rows and those that matter most. Returns one with a wrong label, or -1."""
    if shard.in_tiny[-1] == len(shard.in_tiny):
        _list_rows_of_tiny_clusters(shard, scratch, picks[0] if len(picks) else np.uint32(0))
    wrong = _test(shard, picks, targets, scratch)
    for group in range(2):
        if wrong < 0:
            wrong = _test(shard, shard.costly[group], targets, scratch)
    return (
        wrong if wrong >= 0 else _test(shard, shard.in_tiny[: shard.in_tiny[-1]], targets, scratch)
    )


@inlined
def _is_nearer(rows: Rows, row: Integer, centers: Doubles, route: Any, square: float) -> bool:
    """Whether a move shortens the row's distance, or keeps it and lowers its label."""
    source, target = route
    if square < quick_square(rows, row, centers, source) * (1 - 2.0**-32) - 1e-300:
        return True
    new, old = (
        squared_distance(rows, row, centers, target),
        squared_distance(rows, row, centers, source),
    )
    return bool(new < old or (new == old and target < source))


@inlined
def _prefetch_row(rows: Rows, row: Integer) -> None:
    for column in range(0, rows.shape[1], SINGLES):
        simd.prefetch(rows, (row, column))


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


@helper
def _test(shard: Shard, picks: Indices, targets: Targets, scratch: Scratch) -> int:
    """The first of these rows whose label is not its nearest center, or -1."""
    rows, panel, narrow = shard.rows, scratch.panel, scratch.narrow
    for done in range(0, len(picks), PANEL):
        lanes = min(PANEL, len(picks) - done)
        for lane in range(PANEL):
            row = picks[min(done + lane, len(picks) - 1)]
            upcoming = picks[min(done + lane + PANEL, len(picks) - 1)]
            _prefetch_row(rows, upcoming)
            simd.prefetch(shard.labels, upcoming)
            for column in range(0, rows.shape[1], DOUBLES):
                simd.store_row(
                    narrow, (lane, column), simd.as_single(scaled(rows, row, column, targets))
                )
            panel.rows[lane] = lane
        screen(panel, narrow, targets, targets.everyone)
        for lane in range(lanes):
            panel.rows[lane] = picks[done + lane]
        break_ties(panel, lanes, rows, targets, targets.everyone)
        for lane in range(lanes):
            if panel.nearest[lane] != shard.labels[picks[done + lane]]:
                return int(picks[done + lane])
    return -1
