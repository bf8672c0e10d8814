"""Exact nearest centers at float32 speed.

Rows and centers are moved near the origin, scaled and rounded to float32. A panel of rows is
multiplied with the centers, one row per SIMD lane, which gives each squared distance within a
worst-case error. Where that error leaves the nearest center open, `squared_distance` decides.
"""

from typing import Any

import numpy as np

from . import simd
from .arrays import Doubles, Indices, Integer, Rows, Singles, aligned, round_up
from .compiling import helper, inlined, kernel
from .products import GROUP, PANEL, Panel, Targets, multiply
from .simd import AHEAD, DOUBLES, SINGLES

UNDERFLOW = 1e-32
"""More than underflow can take from a scaled squared distance."""


FLOOR = 0
"""The row's share of a lower bound: `floor + 2 * score` is one on a squared distance."""
UPPER = 1
"""An upper bound on the distance to the nearest center."""
GAP = 2
"""A lower bound on how much farther the next center is. Not positive for a near tie."""
BEST = 3
"""The lowest score."""
_SQUARE_STRIDE = 4 * DOUBLES


def make_targets(centers: Doubles, origin: Doubles, diameter: float) -> Targets:
    """Targets that share memory with `centers`; after a center moves, call `aim` on it."""
    k, width = centers.shape
    targets = Targets(
        exact=centers,
        origin=origin.reshape(1, width),
        scale=1 / max(diameter, 1e-125),
        narrow=aligned((k + 1, width), np.float32),
        half_norms=np.empty(k + 1, np.float32),
        everyone=np.arange(k, dtype=np.uint32),
    )
    _aim_all(targets)
    return targets


def make_panel(targets: Targets) -> Panel:
    k, width = targets.exact.shape
    depth, height = round_up(width, SINGLES), round_up(k + GROUP, SINGLES)
    floats = aligned((depth + height + 4, PANEL), np.float32, np.empty)
    rows, nearest = np.zeros(PANEL + SINGLES, np.uint32), np.zeros(PANEL, np.uint32)
    closest = np.empty((2, PANEL))
    return Panel(rows, nearest, floats[:depth], floats[depth:-4], floats[-4:], closest)


def make_narrow(rows: int, width: int) -> Singles:
    """Room for scaled rows, with spare ones because `transpose` reads past a row's end."""
    return aligned((rows + SINGLES, width), np.float32, np.empty)


def typical_row(rows: Rows) -> Doubles:
    """A point in the bulk of the rows, whatever the outliers. It affects only speed."""
    # In many columns, the errors of a small sample's medians add up to a long way.
    sample = np.sort(rows[:: len(rows) // (15 if rows.shape[1] < 64 else 127) + 1], axis=0)
    return np.array(sample[len(sample) // 2], np.float64)


@inlined
def relative_error(width: int) -> float:
    """Bounds the error of a float32 squared distance, as a share of the two squared norms.

    The norms and the product round `width` times each; the rest covers the conversion to
    float32 and the few operations that turn a score into a bound.
    """
    return (width + 16) * 1.02 * 2.0**-23


@inlined
def squared_distance(rows: Rows, row: Integer, centers: Doubles, center: Integer) -> float:
    """The distance that defines every result: float64, summed left to right."""
    total = 0.0
    for column in range(rows.shape[1]):
        difference = np.float64(rows[row, column]) - centers[center, column]
        total += difference * difference
    return total


@inlined
def scaled(rows: Rows, row: Integer, column: int, targets: Targets) -> Any:
    values = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 0))
    return (values - simd.load_row(targets.origin, (0, column), DOUBLES, 0)) * targets.scale


@helper
def aim(targets: Targets, center: int) -> None:
    """Bring one center's float32 form up to date."""
    width = targets.exact.shape[1]
    norm = simd.splat(0.0, DOUBLES)
    for column in range(0, width, DOUBLES):
        values = scaled(targets.exact, center, column, targets)
        simd.store_row(targets.narrow, (center, column), simd.as_single(values * -1.0))
        norm = simd.multiply_add(values, values, norm)
    targets.half_norms[center] = simd.total(norm) * (1 - relative_error(width)) / 2


@kernel
def _aim_all(targets: Targets) -> None:
    for center in range(len(targets.exact)):
        aim(targets, center)
    targets.half_norms[len(targets.exact)] = np.inf


@inlined
def prefetch_row(rows: Rows, row: Integer) -> None:
    for column in range(0, rows.shape[1], SINGLES):
        simd.prefetch(rows, (row, column))


@inlined
def narrow_row(rows: Rows, row: Integer, targets: Targets, out: Singles, place: Integer) -> None:
    for column in range(0, rows.shape[1], DOUBLES):
        simd.prefetch(rows, (row, column + AHEAD))
        simd.store_row(out, (place, column), simd.as_single(scaled(rows, row, column, targets)))


@kernel
def narrow_rows(rows: Rows, targets: Targets, out: Singles) -> None:
    """Write the rows, scaled, to `out`."""
    for row in range(len(rows)):
        narrow_row(rows, row, targets, out, row)


@inlined
def screen(panel: Panel, narrow: Singles, targets: Targets, candidates: Indices) -> None:
    """Bound the distances from the panel's rows of `narrow` to the candidate centers."""
    norms, ranking = multiply(panel, narrow, targets, candidates)
    simd.store(panel.nearest, 0, ranking[2])
    bound(panel, targets, norms, ranking, simd.splat(np.float32(0), PANEL))


@inlined
def bound(panel: Panel, targets: Targets, norms: Any, ranking: Any, slack: Any) -> None:
    """Fill in `panel.results`. The best score may be too low by `slack`, besides rounding."""
    best, runner_up, _ = ranking
    for lane in range(PANEL):
        panel.results[UPPER, lane] = targets.half_norms[panel.nearest[lane]]
    error = relative_error(targets.exact.shape[1])
    both_norms = norms + simd.load(panel.results, (UPPER, 0), PANEL) * (2 / (1 - error))
    floor = norms * (1 - error) - UNDERFLOW
    upper = simd.sqrt(floor + (best + slack) * 2.0 + both_norms * (2 * error) + 2 * UNDERFLOW)
    lower = simd.sqrt(simd.maximum(floor + runner_up * 2.0, 0.0))
    simd.store(panel.results, (FLOOR, 0), floor)
    simd.store(panel.results, (BEST, 0), best)
    simd.store(panel.results, (UPPER, 0), upper)
    simd.store(panel.results, (GAP, 0), lower - upper)


@inlined
def tied_lanes(panel: Panel, lanes: int) -> Any:
    """A bit for each of the first `lanes` rows whose gap is not positive.

    A row too large for float32 has NaN bounds, which must rule nothing out.
    """
    clear = simd.less_bits(simd.load(panel.results, (GAP, 0), PANEL) * -1.0, 0.0)
    return ~clear & (-1 if lanes == 64 else (1 << lanes) - 1)


@inlined
def break_ties(panel: Panel, lanes: int, rows: Rows, targets: Targets, candidates: Indices) -> None:
    """Settle in float64 the first `lanes` rows that the screen left open."""
    tied = tied_lanes(panel, lanes)
    if tied:
        remeasure(panel, tied, rows, targets, candidates, np.int64(-1))


@helper
def remeasure(
    panel: Panel, tied: int, rows: Rows, targets: Targets, candidates: Indices, budget: Integer
) -> bool:
    """Measure the centers that may be within each tied row's upper bound, and tighten its bounds.

    Returns False, with the panel spoiled, at the `budget`th measurement. -1 is no limit.
    """
    if not tied:
        return True
    upper = simd.load(panel.results, (UPPER, 0), PANEL)
    limits = (upper * upper * (1 + 2.0**-20) - simd.load(panel.results, (FLOOR, 0), PANEL)) * 0.5
    least, second = panel.closest[0], panel.closest[1]
    for lane in range(PANEL):
        least[lane] = second[lane] = np.inf
    for slot in range(len(candidates)):
        within = tied & ~simd.less_bits(limits, simd.load(panel.scores, (slot, 0), PANEL))
        while within:
            lane, within = simd.lowest_bit(within), within & (within - 1)
            budget -= 1
            if not budget:
                return False
            square = quick_square(rows, panel.rows[lane], targets.exact, candidates[slot])
            panel.nearest[lane] = candidates[slot] if square < least[lane] else panel.nearest[lane]
            second[lane] = min(second[lane], max(square, least[lane]))
            least[lane] = min(least[lane], square)

    while tied:
        lane, tied = simd.lowest_bit(tied), tied & (tied - 1)
        if second[lane] > least[lane] * (1 + 2.0**-32) + 1e-300:
            near = np.sqrt(least[lane] + 1e-300) * targets.scale * (1 + 2.0**-22)
            far = min(np.sqrt(second[lane]) * targets.scale, panel.results[UPPER, lane])
            panel.results[UPPER, lane], panel.results[GAP, lane] = near, far * (1 - 2.0**-22) - near
            continue
        # So close that the order of summing decides. Candidates ascend, so the lowest wins a tie.
        best = np.inf
        for slot in range(len(candidates)):
            if not panel.scores[slot, lane] > simd.lane(limits, lane):
                square = squared_distance(rows, panel.rows[lane], targets.exact, candidates[slot])
                if square < best:
                    best, panel.nearest[lane] = square, candidates[slot]
    return True


@inlined
def quick_square(rows: Rows, row: Integer, centers: Doubles, center: Integer) -> Any:
    """`squared_distance`, summed in another order: within a 2**-32th of it, and much faster."""
    if rows.shape[1] <= 4:
        return squared_distance(rows, row, centers, center)
    whole, total = rows.shape[1] // _SQUARE_STRIDE * _SQUARE_STRIDE, 0.0
    if whole:  # Several sums at once, so that none waits for the one before.
        wide = simd.splat(0.0, _SQUARE_STRIDE)
        for column in range(0, whole, _SQUARE_STRIDE):
            values = simd.as_double(simd.load(rows, (row, column), _SQUARE_STRIDE))
            steps = values - simd.load(centers, (center, column), _SQUARE_STRIDE)
            wide = simd.multiply_add(steps, steps, wide)
        total = simd.total(wide)
    squares = simd.splat(0.0, DOUBLES)
    for column in range(whole, rows.shape[1], DOUBLES):
        rest = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 0))
        step = rest - simd.load_row(centers, (center, column), DOUBLES, 0)
        squares = simd.multiply_add(step, step, squares)
    return total + simd.total(squares)


@inlined
def is_nearer(rows: Rows, row: Integer, centers: Doubles, route: Any, squares: Any) -> bool:
    """Whether a move shortens the row's distance, or keeps it and lowers its label.

    `route` is (source, target), and `squares` has the `quick_square` of each.
    """
    (source, target), (old, new) = route, squares
    if not abs(old - new) > old * 2.0**-31 + 1e-300:
        old = squared_distance(rows, row, centers, source)
        new = squared_distance(rows, row, centers, target)
    return bool(new < old or (new == old and target < source))


def targets_around(centers: Doubles) -> Targets:
    """Targets in a frame that suits the centers, for rows that have not been measured."""
    origin = typical_row(centers)
    reach = max((centers.max(axis=0) - origin).max(), (origin - centers.min(axis=0)).max())
    return make_targets(centers, origin, float(reach) or 1.0)
