"""Exact nearest centers at float32 speed.

Rows and centers are moved near the origin, scaled and rounded to float32. A panel of rows is
multiplied with the centers, one row per SIMD lane, which gives each squared distance within a
worst-case error. Where that error leaves the nearest center open, `squared_distance` decides.
"""

from typing import Any, NamedTuple

import numpy as np

from . import simd
from .arrays import Doubles, Indices, Integer, Rows, Singles, aligned_zeros, round_up
from .compiling import helper, inlined, kernel
from .products import GROUP, PANEL, multiply
from .simd import AHEAD, DOUBLES, SINGLES
from .threads import map_rows

UNDERFLOW = 1e-32
"""More than underflow can take from a scaled squared distance."""


class Targets(NamedTuple):
    """The centers, ready to be multiplied."""

    exact: Doubles
    origin: Doubles
    scale: float
    """Coordinates become `(value - origin) * scale`, and every bound is in these units."""
    narrow: Singles
    """The scaled centers negated, then a dummy that fills the last group."""
    half_norms: Singles
    """A little under half of each squared norm. The dummy's is infinite."""
    everyone: Indices


class Panel(NamedTuple):
    """One thread's scratch space. `screen` reads `rows` and fills the rest, a lane per row."""

    rows: Indices
    """Those past the panel's width are only prefetched."""
    nearest: Indices
    columns: Singles
    scores: Singles
    """By candidate: `floor + 2 * score` is a lower bound on the squared distance."""
    results: Singles
    """Indexed by FLOOR, UPPER and GAP."""


FLOOR = 0
UPPER = 1
"""An upper bound on the distance to the nearest center."""
GAP = 2
"""A lower bound on how much farther the next center is. Not positive for a near tie."""


def make_targets(centers: Doubles, origin: Doubles, diameter: float) -> Targets:
    """Targets that share memory with `centers`; after a center moves, call `aim` on it."""
    k, width = centers.shape
    targets = Targets(
        exact=centers,
        origin=origin.reshape(1, width),
        scale=1 / max(diameter, 1e-125),
        narrow=np.zeros((k + 1, width), np.float32),
        half_norms=np.empty(k + 1, np.float32),
        everyone=np.arange(k, dtype=np.uint32),
    )
    _aim_all(targets)
    return targets


def make_panel(targets: Targets) -> Panel:
    k, width = targets.exact.shape
    depth, height = round_up(width, SINGLES), round_up(k + GROUP, SINGLES)
    floats = aligned_zeros((depth + height + 3, PANEL), np.float32)
    rows, nearest = np.zeros(PANEL + SINGLES, np.uint32), np.zeros(PANEL, np.uint32)
    return Panel(rows, nearest, floats[:depth], floats[depth:-3], floats[-3:])


def make_narrow(rows: int, width: int) -> Singles:
    """Room for scaled rows, with spare ones because `transpose` reads past a row's end."""
    return aligned_zeros((rows + SINGLES, width), np.float32)


def typical_row(rows: Rows) -> Doubles:
    """A point in the bulk of the rows, whatever the outliers. It affects only speed."""
    sample = np.sort(rows[:: len(rows) // 32 + 1], axis=0)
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


@kernel
def narrow_rows(rows: Rows, targets: Targets, out: Singles) -> None:
    """Write the rows, scaled, to `out`."""
    for row in range(len(rows)):
        for column in range(0, rows.shape[1], DOUBLES):
            simd.prefetch(rows, (row, column + AHEAD))
            simd.store_row(out, (row, column), simd.as_single(scaled(rows, row, column, targets)))


@inlined
def screen(panel: Panel, narrow: Singles, targets: Targets, candidates: Indices) -> None:
    """Bound the distances from the panel's rows of `narrow` to the candidate centers."""
    norms, (best, runner_up, nearest) = multiply(panel, narrow, targets, candidates)
    simd.store(panel.nearest, 0, nearest)
    for lane in range(PANEL):
        panel.results[UPPER, lane] = targets.half_norms[panel.nearest[lane]]
    error = relative_error(narrow.shape[1])
    both_norms = norms + simd.load(panel.results, (UPPER, 0), PANEL) * (2 / (1 - error))
    floor = norms * (1 - error) - UNDERFLOW
    upper = simd.sqrt(floor + best * 2.0 + both_norms * (2 * error) + 2 * UNDERFLOW)
    lower = simd.sqrt(simd.maximum(floor + runner_up * 2.0, 0.0))
    simd.store(panel.results, (FLOOR, 0), floor)
    simd.store(panel.results, (UPPER, 0), upper)
    simd.store(panel.results, (GAP, 0), lower - upper)


@inlined
def break_ties(panel: Panel, lanes: int, rows: Rows, targets: Targets, candidates: Indices) -> None:
    """Settle the lanes whose gap is not positive. Candidates ascend, so the lowest wins a tie.

    A row too large for float32 has NaN bounds, which must rule nothing out.
    """
    gaps = simd.load(panel.results, (GAP, 0), PANEL)
    tied = ~simd.less_bits(gaps * -1.0, 0.0)
    while tied:
        lane = simd.lowest_bit(tied)
        if lane >= lanes:
            return
        tied &= tied - 1
        upper = np.float64(panel.results[UPPER, lane])
        limit = (upper * upper * (1 + 2.0**-20) - panel.results[FLOOR, lane]) / 2
        least = np.inf
        for slot in range(len(candidates)):
            if not panel.scores[slot, lane] > limit:
                distance = squared_distance(rows, panel.rows[lane], targets.exact, candidates[slot])
                if distance < least:
                    least = distance
                    panel.nearest[lane] = candidates[slot]


@kernel
def _label_rows(rows: Rows, targets: Targets, panel: Panel, narrow: Singles, out: Indices) -> None:
    for lane in range(PANEL):
        panel.rows[lane] = lane
    for first in range(0, len(rows), PANEL):
        batch = rows[first : first + PANEL]
        narrow_rows(batch, targets, narrow)
        screen(panel, narrow, targets, targets.everyone)
        break_ties(panel, len(batch), batch, targets, targets.everyone)
        for lane in range(len(batch)):
            out[np.uint64(first + lane)] = panel.nearest[lane]


def nearest_centers(rows: Rows, centers: Doubles, threads: int) -> Indices:
    """Each row's nearest center by `squared_distance`, the lowest of several that tie."""
    origin = typical_row(centers)
    targets = make_targets(centers, origin, float(np.abs(centers - origin).max()) or 1.0)
    labels = np.empty(len(rows), np.uint32)

    def label(span: slice) -> None:
        narrow = make_narrow(PANEL, rows.shape[1])
        _label_rows(rows[span], targets, make_panel(targets), narrow, labels[span])

    map_rows(label, rows.shape, threads)
    return labels
