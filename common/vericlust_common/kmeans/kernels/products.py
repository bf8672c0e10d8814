"""The float32 matrix product behind screening, fused with finding each row's two best centers.

A row's score for a center is half the center's squared norm minus their dot product: the lower,
the nearer. These loops replace a BLAS, which would need the rows gathered first and the scores
read again after, and would bring threads of its own.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import simd
from .arrays import Doubles, Indices, Integer, Singles
from .compiling import inlined
from .simd import SINGLES

GROUP = 5
"""Centers multiplied at a time."""
PANEL = SINGLES * (4 if SINGLES == 16 else 2)
"""Rows multiplied at a time. With GROUP, as many as keep every running sum in a register."""
_STRIDE = 2 * SINGLES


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
    """Indexed by `screening`'s FLOOR, BEST, UPPER and GAP."""
    closest: Doubles
    """For breaking ties: the two least squared distances."""


@inlined
def multiply(panel: Panel, narrow: Singles, targets: Targets, candidates: Indices) -> Any:
    """Fill `panel.scores`. Returns, by lane, the squared norm and the (best, runner-up, center)."""
    ranking = unranked()
    # Row by row pays only while the centers stay in the first-level cache.
    if narrow.shape[1] >= 256 and len(candidates) <= (8 if narrow.shape[1] <= 1024 else 4):
        return _row_by_row(panel, narrow, targets, candidates, ranking)
    return _transposed(panel, narrow, targets, candidates, ranking)


@inlined
def unranked() -> Any:
    """The (best score, runner-up, best center) of each lane, before any center is scored."""
    infinite = simd.splat(np.float32(np.inf), PANEL)
    return infinite, infinite, simd.splat(np.uint32(0), PANEL)


@inlined
def rank(ranking: Any, panel: Panel, slot: int, center: Integer, scores: Any) -> Any:
    """Store one candidate's scores, and return the ranking with them in it."""
    best, runner_up, nearest = ranking
    simd.store(panel.scores, (slot, 0), scores)
    return (
        simd.minimum(scores, best),
        simd.minimum(simd.maximum(scores, best), runner_up),
        simd.replace_where_less(nearest, center, scores, best),
    )


@inlined
def turn_rows(panel: Panel, source: NDArray[Any]) -> None:
    """Copy the panel's rows of 32-bit values into `panel.columns`, a lane for each."""
    width = source.shape[1]
    for lane in range(0, PANEL, SINGLES):
        for column in range(0, width, SINGLES):
            if width > SINGLES:
                for ahead in range(lane + SINGLES, lane + 2 * SINGLES):
                    simd.prefetch(source, (panel.rows[np.uint64(ahead)], column))
            simd.transpose(panel.columns, (column, lane), source, panel.rows, lane)


@inlined
def _transposed(
    panel: Panel, narrow: Singles, targets: Targets, candidates: Indices, ranking: Any
) -> Any:
    """Turn the rows so that each has a lane, and then nothing needs summing across lanes."""
    width = narrow.shape[1]
    turn_rows(panel, narrow)
    norms = simd.splat(np.float32(0), PANEL)
    for column in range(width):
        values = simd.load(panel.columns, (column, 0), PANEL)
        norms = simd.multiply_add(values, values, norms)

    for slot in range(0, len(candidates), GROUP):
        # Each call is compiled for its size, so a short last group costs only what it holds.
        if len(candidates) - slot > 3:
            ranking = _group(panel, targets, candidates, (slot, GROUP), ranking)
        elif len(candidates) - slot == 3:
            ranking = _group(panel, targets, candidates, (slot, 3), ranking)
        else:
            ranking = _group(panel, targets, candidates, (slot, 2), ranking)
    return norms, ranking


@inlined
def candidate(targets: Targets, candidates: Indices, slot: int) -> Integer:
    """The center in this slot, or the dummy past the last."""
    return candidates[slot] if slot < len(candidates) else np.uint32(len(targets.exact))


@inlined
def _group(panel: Panel, targets: Targets, candidates: Indices, span: Any, ranking: Any) -> Any:
    """Rank the candidates in `span` = (first, size). The compiler drops the scores left unused."""
    (slot, size), centers = span, targets.narrow
    center0 = candidate(targets, candidates, slot)
    center1 = candidate(targets, candidates, slot + 1)
    center2 = candidate(targets, candidates, slot + 2)
    center3 = candidate(targets, candidates, slot + 3)
    center4 = candidate(targets, candidates, slot + 4)
    score0 = simd.splat(targets.half_norms[center0], PANEL)
    score1 = simd.splat(targets.half_norms[center1], PANEL)
    score2 = simd.splat(targets.half_norms[center2], PANEL)
    score3 = simd.splat(targets.half_norms[center3], PANEL)
    score4 = simd.splat(targets.half_norms[center4], PANEL)
    for column in range(centers.shape[1]):
        values = simd.load(panel.columns, (column, 0), PANEL)
        score0 = simd.multiply_add(values, centers[center0, column], score0)
        score1 = simd.multiply_add(values, centers[center1, column], score1)
        score2 = simd.multiply_add(values, centers[center2, column], score2)
        score3 = simd.multiply_add(values, centers[center3, column], score3)
        score4 = simd.multiply_add(values, centers[center4, column], score4)
    ranking = rank(ranking, panel, slot, center0, score0)
    ranking = rank(ranking, panel, slot + 1, center1, score1)
    if size > 2:
        ranking = rank(ranking, panel, slot + 2, center2, score2)
    if size > 3:
        ranking = rank(ranking, panel, slot + 3, center3, score3)
        ranking = rank(ranking, panel, slot + 4, center4, score4)
    return ranking


@inlined
def _row_by_row(
    panel: Panel, narrow: Singles, targets: Targets, candidates: Indices, ranking: Any
) -> Any:
    """For long rows and a few centers, where turning the rows would cost more than the product."""
    for lane in range(PANEL):
        for slot in range(0, len(candidates), 4):
            _four_scores(panel, narrow, targets, candidates, (lane, slot))
    for slot in range(len(candidates)):
        scores = simd.load(panel.scores, (slot, 0), PANEL)
        ranking = rank(ranking, panel, slot, candidates[slot], scores)
    return simd.load(panel.columns, (0, 0), PANEL), ranking


@inlined
def _four_scores(
    panel: Panel, narrow: Singles, targets: Targets, candidates: Indices, place: Any
) -> None:
    """One pass along the row of a (lane, slot). Its squared norm goes to `panel.columns`."""
    (lane, slot), centers = place, targets.narrow
    row, upcoming = panel.rows[lane], panel.rows[lane + 2]
    center0 = candidate(targets, candidates, slot)
    center1 = candidate(targets, candidates, slot + 1)
    center2 = candidate(targets, candidates, slot + 2)
    center3 = candidate(targets, candidates, slot + 3)
    whole = narrow.shape[1] // _STRIDE * _STRIDE
    values = simd.load_row(narrow, (row, whole), _STRIDE, 0)
    norm = values * values
    sum0 = values * simd.load_row(centers, (center0, whole), _STRIDE, 0)
    sum1 = values * simd.load_row(centers, (center1, whole), _STRIDE, 0)
    sum2 = values * simd.load_row(centers, (center2, whole), _STRIDE, 0)
    sum3 = values * simd.load_row(centers, (center3, whole), _STRIDE, 0)
    for column in range(0, whole, _STRIDE):
        simd.prefetch(narrow, (upcoming, column))
        simd.prefetch(narrow, (upcoming, column + SINGLES))
        values = simd.load(narrow, (row, column), _STRIDE)
        norm = simd.multiply_add(values, values, norm)
        sum0 = simd.multiply_add(values, simd.load(centers, (center0, column), _STRIDE), sum0)
        sum1 = simd.multiply_add(values, simd.load(centers, (center1, column), _STRIDE), sum1)
        sum2 = simd.multiply_add(values, simd.load(centers, (center2, column), _STRIDE), sum2)
        sum3 = simd.multiply_add(values, simd.load(centers, (center3, column), _STRIDE), sum3)
    panel.columns[0, lane] = simd.total(norm)
    panel.scores[slot, lane] = targets.half_norms[center0] + simd.total(sum0)
    panel.scores[slot + 1, lane] = targets.half_norms[center1] + simd.total(sum1)
    panel.scores[slot + 2, lane] = targets.half_norms[center2] + simd.total(sum2)
    panel.scores[slot + 3, lane] = targets.half_norms[center3] + simd.total(sum3)
