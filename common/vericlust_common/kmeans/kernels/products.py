"""The float32 matrix product behind screening, fused with finding each row's two best centers.

A row's score for a center is half the center's squared norm minus their dot product: the lower,
the nearer. These loops replace a BLAS, which would need the rows gathered first and the scores
read again after, and would bring threads of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from . import simd
from .arrays import Doubles, Indices, Integer, Singles
from .compiling import inlined
from .simd import SINGLES

GROUP = 5
"""Centers multiplied at a time."""
PANEL = SINGLES * (4 if SINGLES == 16 else 2)
"""Rows multiplied at a time. With GROUP, as many as keep every running sum in a register."""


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
    """By candidate center."""
    results: Singles
    """Indexed by `screening`'s FLOOR, UPPER and GAP."""
    closest: Doubles
    """For breaking ties: the two least squared distances."""


@inlined
def multiply(panel: Panel, narrow: Singles, targets: Targets, candidates: Indices) -> Any:
    """Fill `panel.scores`. Returns, by lane, the squared norm and the (best, runner-up, center)."""
    infinite = simd.splat(np.float32(np.inf), PANEL)
    ranking = infinite, infinite, simd.splat(np.uint32(0), PANEL)
    if len(candidates) <= min(narrow.shape[1] // 64, GROUP):
        return _row_by_row(panel, narrow, targets, candidates, ranking)
    return _transposed(panel, narrow, targets, candidates, ranking)


@inlined
def _rank(ranking: Any, panel: Panel, slot: int, center: Integer, scores: Any) -> Any:
    best, runner_up, nearest = ranking
    simd.store(panel.scores, (slot, 0), scores)
    return (
        simd.minimum(scores, best),
        simd.minimum(simd.maximum(scores, best), runner_up),
        simd.replace_where_less(nearest, center, scores, best),
    )


@inlined
def _transposed(
    panel: Panel, narrow: Singles, targets: Targets, candidates: Indices, ranking: Any
) -> Any:
    """Turn the rows so that each has a lane, and then nothing needs summing across lanes."""
    width, dummy, count = narrow.shape[1], np.uint32(len(targets.exact)), len(candidates)
    for lane in range(0, PANEL, SINGLES):
        for column in range(0, width, SINGLES):
            if width > SINGLES:
                for ahead in range(lane + SINGLES, lane + 2 * SINGLES):
                    simd.prefetch(narrow, (panel.rows[np.uint64(ahead)], column))
            simd.transpose(panel.columns, (column, lane), narrow, panel.rows, lane)
    norms = simd.splat(np.float32(0), PANEL)
    for column in range(width):
        values = simd.load(panel.columns, (column, 0), PANEL)
        norms = simd.multiply_add(values, values, norms)

    centers, half_norms = targets.narrow, targets.half_norms
    for slot in range(0, count, GROUP):
        center0 = candidates[slot]
        center1 = candidates[slot + 1] if slot + 1 < count else dummy
        center2 = candidates[slot + 2] if slot + 2 < count else dummy
        center3 = candidates[slot + 3] if slot + 3 < count else dummy
        center4 = candidates[slot + 4] if slot + 4 < count else dummy
        score0 = simd.splat(half_norms[center0], PANEL)
        score1 = simd.splat(half_norms[center1], PANEL)
        score2 = simd.splat(half_norms[center2], PANEL)
        score3 = simd.splat(half_norms[center3], PANEL)
        score4 = simd.splat(half_norms[center4], PANEL)
        for column in range(width):
            values = simd.load(panel.columns, (column, 0), PANEL)
            score0 = simd.multiply_add(values, centers[center0, column], score0)
            score1 = simd.multiply_add(values, centers[center1, column], score1)
            score2 = simd.multiply_add(values, centers[center2, column], score2)
            score3 = simd.multiply_add(values, centers[center3, column], score3)
            score4 = simd.multiply_add(values, centers[center4, column], score4)
        ranking = _rank(ranking, panel, slot, center0, score0)
        ranking = _rank(ranking, panel, slot + 1, center1, score1)
        ranking = _rank(ranking, panel, slot + 2, center2, score2)
        ranking = _rank(ranking, panel, slot + 3, center3, score3)
        ranking = _rank(ranking, panel, slot + 4, center4, score4)
    return norms, ranking


@inlined
def _row_by_row(
    panel: Panel, narrow: Singles, targets: Targets, candidates: Indices, ranking: Any
) -> Any:
    """For long rows and a few centers, where turning the rows would cost more than the product."""
    for lane in range(PANEL):
        row = panel.rows[lane]
        for column in range(0, narrow.shape[1], SINGLES):
            simd.prefetch(narrow, (panel.rows[lane + 2], column))
        panel.columns[0, lane] = _dot(narrow, row, narrow, row)
        for slot in range(len(candidates)):
            product = _dot(narrow, row, targets.narrow, candidates[slot])
            panel.scores[slot, lane] = targets.half_norms[candidates[slot]] + product
    for slot in range(len(candidates)):
        scores = simd.load(panel.scores, (slot, 0), PANEL)
        ranking = _rank(ranking, panel, slot, candidates[slot], scores)
    return simd.load(panel.columns, (0, 0), PANEL), ranking


@inlined
def _dot(rows: Singles, row: Integer, others: Singles, other: Integer) -> Any:
    whole = rows.shape[1] // PANEL * PANEL
    total = simd.load_row(rows, (row, whole), PANEL, 0)
    total = total * simd.load_row(others, (other, whole), PANEL, 0)
    for column in range(0, whole, PANEL):
        values = simd.load(rows, (row, column), PANEL)
        total = simd.multiply_add(values, simd.load(others, (other, column), PANEL), total)
    return simd.total(total)
