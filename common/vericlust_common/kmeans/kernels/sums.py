"""Cluster sums that never round, so that means do not depend on order or thread count.

Each value is split into three limbs on the fixed grids of `vericlust_common.kmeans.grid`, and
limbs add up exactly. A row that changes cluster is subtracted without leaving a trace.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vericlust_common.kmeans import grid
from vericlust_common.kmeans.spec import Metric

from . import simd
from .arrays import Doubles, Indices, Integer, Rows, aligned, round_up
from .compiling import helper, inlined, kernel
from .lengths import scale_row, squared_length
from .products import Targets
from .screening import aim
from .simd import DOUBLES


class Sums(NamedTuple):
    """Each thread has a share of its own. The columns after the data's sum the weights."""

    shifts: Doubles
    """By limb and column: adding and subtracting a shift rounds a value to the limb's grid."""
    limbs: Doubles
    """By share, cluster, limb and column."""
    touched: NDArray[np.bool_]
    """By share and cluster: whether a row came or went since the means were taken."""
    moves: Doubles
    """How far each center last moved, scaled and rounded up. 0 only if it has not changed."""
    unit_means: bool
    """Whether a center is its cluster's mean divided by that mean's length."""
    mean: Doubles
    """Scratch space for one."""


def make_sums(tops: Doubles, weights: Doubles, shape: tuple[int, int, int], metric: Metric) -> Sums:
    """Sums for `shape` = (shares, clusters, rows), of columns with magnitudes up to `tops`."""
    shares, k, rows = shape
    padded = np.ones(round_up(len(tops) + 1, DOUBLES))
    if metric != "cosine":  # There, no value exceeds 1.
        padded[: len(tops)] = tops
    if len(weights):
        padded *= weights.max()
    return Sums(
        shifts=grid.steps(padded, rows) * (1.5 * 2.0**52),
        limbs=aligned((shares, k, grid.LIMBS, len(padded)), np.float64),
        touched=np.zeros((shares, k), np.bool_),
        moves=np.zeros(k),
        unit_means=metric == "cosine",
        mean=np.empty((1, len(tops))),
    )


@kernel
def widen_box(rows: Rows, box: Doubles) -> None:
    """Stretch `box` = (lowest, highest) over the rows. NaN or infinity leaves a lowest of NaN."""
    tile = 512 // rows.shape[1] + 4
    for first in range(0, len(rows), tile):
        for column in range(0, rows.shape[1], DOUBLES):
            low = simd.load_row(box, (0, column), DOUBLES, 0)
            high = simd.load_row(box, (1, column), DOUBLES, 0)
            zeros = simd.splat(0.0, DOUBLES)
            for row in range(first, min(first + tile, len(rows))):
                simd.prefetch(rows, (row + tile, column))
                values = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 0))
                low, high = simd.minimum(values, low), simd.maximum(values, high)
                zeros = simd.multiply_add(values, 0.0, zeros)
            simd.store_row(box, (0, column), low + zeros)
            simd.store_row(box, (1, column), high)


@kernel
def transfer(sums: Sums, share: Integer, rows: Rows, weights: Doubles, routes: Indices) -> None:
    """Apply each (row, source, target) of `routes`. A source past the last cluster is none."""
    shifts, limbs = sums.shifts, sums.limbs[share]
    lead = 1 + 128 // shifts.shape[1]
    for slot in range(len(routes)):
        row, source, target = routes[slot, 0], routes[slot, 1], routes[slot, 2]
        upcoming = routes[min(slot + lead, len(routes) - 1), 0]
        weight = weights[row] if len(weights) else 1.0
        route = source, target
        sums.touched[share, target] = True
        if source < len(limbs):
            sums.touched[share, source] = True
        for column in range(0, shifts.shape[1], DOUBLES):
            simd.prefetch(rows, (upcoming, column))
            values = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 1))
            product = values * weight
            high = _round(product, shifts, 0, column)
            rest = product - high + simd.fused(values, weight, product * -1.0)
            middle = _round(rest, shifts, 1, column)
            low = _round(rest - middle, shifts, 2, column)
            _add(limbs, route, (0, column), high)
            _add(limbs, route, (1, column), middle)
            if simd.less_bits(low, 0.0) | simd.less_bits(low * -1.0, 0.0):  # Seldom for float32.
                _add(limbs, route, (2, column), low)


@inlined
def _round(values: Any, shifts: Doubles, limb: int, column: int) -> Any:
    shift = simd.load(shifts, (limb, column), DOUBLES)
    return (values + shift) - shift


@inlined
def _add(limbs: Doubles, route: Any, place: Any, part: Any) -> None:
    (source, target), (limb, column) = route, place
    at = target, limb, column
    simd.store(limbs, at, simd.load(limbs, at, DOUBLES) + part)
    if source < len(limbs):
        at = source, limb, column
        simd.store(limbs, at, simd.load(limbs, at, DOUBLES) - part)


@inlined
def _two_sum(one: Any, other: Any) -> Any:
    """The rounded sum and exactly what the rounding lost (Knuth)."""
    total = one + other
    virtual = total - one
    return total, (one - (total - virtual)) + (other - virtual)


@helper
def _total(limbs: Doubles, cluster: int, column: int) -> Any:
    """A cluster's sums from `column` on, as a rounded value and a small remainder."""
    high = middle = low = simd.splat(0.0, DOUBLES)
    for share in range(len(limbs)):
        high = high + simd.load(limbs, (share, cluster, 0, column), DOUBLES)
        middle = middle + simd.load(limbs, (share, cluster, 1, column), DOUBLES)
        low = low + simd.load(limbs, (share, cluster, 2, column), DOUBLES)
    head, lost = _two_sum(high, middle)
    return _two_sum(head, lost + low)


@kernel
def take_means(sums: Sums, targets: Targets) -> None:
    """Move each center to its cluster's mean, rounded once. One without weight stays.

    So does one that should have unit length, if its rows cancel out.
    """
    (k, width), only = targets.exact.shape, np.int64(0)
    for cluster in range(k):
        touched = False
        for share in range(len(sums.touched)):
            touched |= sums.touched[share, cluster]
            sums.touched[share, cluster] = False
        sums.moves[cluster] = 0.0
        if not touched:
            continue
        heads, remainders = _total(sums.limbs, cluster, width // DOUBLES * DOUBLES)
        weight, weight_remainder = simd.lane(heads, DOUBLES - 1), simd.lane(remainders, DOUBLES - 1)
        if not weight > 0:
            continue
        for column in range(0, width, DOUBLES):
            head, remainder = _total(sums.limbs, cluster, column)
            rough = head / weight
            excess = simd.fused(rough, -weight, head) + remainder - rough * weight_remainder
            simd.store_row(sums.mean, (0, column), rough + excess / weight)
        if sums.unit_means:
            square = squared_length(sums.mean, only)
            if not square > 1e-300:
                continue
            scale_row(sums.mean, only, 1 / np.sqrt(square), sums.mean, only)
        moved = simd.splat(0.0, DOUBLES)
        for column in range(0, width, DOUBLES):
            after = simd.load_row(sums.mean, (0, column), DOUBLES, 0)
            before = simd.load_row(targets.exact, (cluster, column), DOUBLES, 0)
            simd.store_row(targets.exact, (cluster, column), after)
            step = (after - before) * targets.scale
            moved = simd.multiply_add(step, step, moved)
        sums.moves[cluster] = np.sqrt(simd.total(moved)) * (1 + 2.0**-30) + 1e-150
        aim(targets, cluster)
