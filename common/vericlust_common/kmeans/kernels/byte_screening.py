"""Exact nearest centers at the speed of 8-bit products.

Each scaled row and center is rounded to bytes, with a step of its own. By the Cauchy-Schwarz
inequality, the product of a rounded row and a rounded center is off by at most

    |row's error| |center| + |rounded row| |center's error|.

The centers that this leaves open are measured in float64, as in `screening`. If they are many, as
with an outlier column or tight clusters, the rows are screened in float32 instead.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import byte_products, simd
from .arrays import Indices, Integer, Rows, Singles, aligned, round_up
from .byte_products import CENTER_LEVELS, ROW_LEVELS, ROW_ZERO, pack
from .compiling import helper, inlined, kernel
from .products import GROUP, PANEL, Panel, Targets, candidate, rank, turn_rows, unranked
from .screening import (
    BEST,
    FLOOR,
    UNDERFLOW,
    bound,
    make_narrow,
    narrow_row,
    remeasure,
    screen,
    tied_lanes,
)
from .simd import SINGLES

_STEP, _SQUARE, _LENGTH, _ERROR, _SUM = range(5)
_STRIDE = 2 * SINGLES
_FAILURES, _PAUSE = range(2)
_MOST_FAILURES = 8


class Codes(NamedTuple):
    """Rows or centers, rounded to bytes."""

    words: NDArray[np.int32]
    facts: Singles
    """By row: the step, the squared length, bounds on the lengths of the row (rounded or not) and
    of its rounding error, and the sum of its steps."""


class ByteScreen(NamedTuple):
    """One thread's scratch space, and the centers' codes, which threads share."""

    centers: Codes
    facts: Singles
    """Those of the panel's rows, a lane for each."""
    ceilings: Singles
    """By lane: a distance beyond which the caller does not care which candidate is nearest."""
    narrow: Singles
    lanes: Indices
    record: NDArray[np.int64]
    """How many panels in a row left too much open, and how many are to go straight to float32."""


def pays_off(shape: tuple[int, ...], k: int) -> bool:
    """Whether the faster products outweigh rounding each row, and measuring what is left open."""
    rows, columns = shape
    least_k = {4: 64, 2: 256}.get(byte_products.SPEED, np.inf)
    return columns >= 64 and k >= least_k and k * columns >= 256 * least_k and rows >= 4 * PANEL


def make_codes(count: int, width: int) -> Codes:
    """Room for codes, with spare ones because `transpose` reads past a row's end."""
    words = aligned((count + SINGLES, round_up(width, _STRIDE) // 4), np.int32)
    return Codes(words, np.zeros((count + 1, 5), np.float32))


def make_screen(centers: Codes, width: int) -> ByteScreen:
    return ByteScreen(
        centers,
        facts=aligned((5, PANEL), np.float32),
        ceilings=np.full(PANEL, np.inf, np.float32),
        narrow=make_narrow(PANEL, width),
        lanes=np.arange(PANEL + SINGLES, dtype=np.uint32) % PANEL,
        record=np.zeros(2, np.int64),
    )


@helper
def _encode(narrow: Singles, row: Integer, codes: Codes, place: Integer, byte: Any) -> None:
    """Round one row. `byte` is (the largest magnitude, the byte that stands for 0)."""
    levels, zero = byte
    lowest, squares = simd.splat(np.float32(-1e-30), _STRIDE), simd.splat(np.float32(0), _STRIDE)
    errors = total = squares
    for column in range(0, narrow.shape[1], _STRIDE):
        values = simd.load_row(narrow, (row, column), _STRIDE, 0)
        lowest = simd.minimum(simd.minimum(values, values * -1.0), lowest)
        squares = simd.multiply_add(values, values, squares)
    step = simd.least(lowest) / np.float32(-levels)
    for column in range(0, narrow.shape[1], _STRIDE):
        values = simd.load_row(narrow, (row, column), _STRIDE, 0)
        # The limits matter only if the row has overflowed, and turn NaN into a number.
        steps = simd.maximum(simd.minimum(simd.rint(values * (1 / step)), levels), -levels)
        simd.store(codes.words, (place, column // 4), pack(steps + zero))
        error = simd.multiply_add(steps, -step, values)
        errors, total = simd.multiply_add(error, error, errors), total + steps
    facts, square = codes.facts[place], simd.total(squares)
    facts[_STEP], facts[_SQUARE], facts[_SUM] = step, square, simd.total(total)
    facts[_ERROR] = np.sqrt(simd.total(errors) + UNDERFLOW) * 1.01
    facts[_LENGTH] = np.sqrt(square + UNDERFLOW) * 1.01 + facts[_ERROR]


@kernel
def encode_centers(targets: Targets, centers: Indices, codes: Codes) -> None:
    for center in centers:
        _encode(targets.narrow, np.int64(center), codes, np.int64(center), (CENTER_LEVELS, 0))


@kernel
def encode_rows(
    rows: Rows, targets: Targets, narrow: Singles, codes: Codes, first: Integer
) -> None:
    """Round the rows into `codes`, from `first` on."""
    for row in range(len(rows)):
        narrow_row(rows, row, targets, narrow, np.int64(0))
        _encode(narrow, np.int64(0), codes, first + row, (ROW_LEVELS, ROW_ZERO))


@helper
def search(
    scratch: ByteScreen, panel: Panel, lanes: int, table: Any, targets: Targets, candidates: Indices
) -> None:
    """Find the nearest candidates of the panel's first rows. `table` is (rows, their codes)."""
    (rows, codes), record = table, scratch.record
    if record[_PAUSE]:
        record[_PAUSE] -= 1
    else:
        _screen(scratch, panel, codes, targets, candidates)
        # Measuring more than this takes longer than screening in float32 would.
        budget = 2 * PANEL + len(candidates) * PANEL * byte_products.SPEED // 256
        if remeasure(panel, _open_lanes(scratch, panel, lanes), rows, targets, candidates, budget):
            record[_FAILURES] = 0
            return
        record[_FAILURES] = min(record[_FAILURES] + 1, _MOST_FAILURES)
        record[_PAUSE] = (1 << record[_FAILURES]) - 2
    for lane in range(PANEL):
        narrow_row(rows, np.int64(panel.rows[lane]), targets, scratch.narrow, lane)
    copies = Panel(scratch.lanes, *panel[1:])
    screen(copies, scratch.narrow, targets, candidates)
    remeasure(panel, _open_lanes(scratch, panel, lanes), rows, targets, candidates, np.int64(-1))


@inlined
def least_square(panel: Panel, lane: Integer) -> Any:
    """A lower bound on a screened row's squared distance to every candidate."""
    return panel.results[FLOOR, lane] + np.float32(2) * panel.results[BEST, lane]


@inlined
def _open_lanes(scratch: ByteScreen, panel: Panel, lanes: int) -> Any:
    open_lanes = tied_lanes(panel, lanes)
    for lane in range(lanes):
        beyond = least_square(panel, lane) > scratch.ceilings[lane] ** 2
        open_lanes &= ~(np.int64(beyond) << lane)
    return open_lanes


@inlined
def _screen(
    scratch: ByteScreen, panel: Panel, codes: Codes, targets: Targets, candidates: Indices
) -> None:
    """As `screening.screen`, with each score lowered by the most that rounding can have added."""
    facts, ranking = scratch.facts, unranked()
    turn_rows(panel, codes.words)
    for lane in range(PANEL):
        for fact in range(_SUM):
            facts[fact, lane] = codes.facts[panel.rows[lane], fact]
    for slot in range(0, len(candidates), GROUP):
        ranking = _group(scratch, panel, targets, candidates, slot, ranking)
    simd.store(panel.nearest, 0, ranking[2])
    for lane in range(PANEL):
        center = scratch.centers.facts[panel.nearest[lane]]
        slack = facts[_ERROR, lane] * center[_LENGTH] + facts[_LENGTH, lane] * center[_ERROR]
        facts[_SUM, lane] = slack
    squares, slacks = simd.load(facts, (_SQUARE, 0), PANEL), simd.load(facts, (_SUM, 0), PANEL)
    bound(panel, targets, squares, ranking, slacks * 2.0)


@inlined
def _group(
    scratch: ByteScreen,
    panel: Panel,
    targets: Targets,
    candidates: Indices,
    slot: int,
    ranking: Any,
) -> Any:
    """Rank the five candidates from `slot` on."""
    words = scratch.centers.words
    center0 = candidate(targets, candidates, slot)
    center1 = candidate(targets, candidates, slot + 1)
    center2 = candidate(targets, candidates, slot + 2)
    center3 = candidate(targets, candidates, slot + 3)
    center4 = candidate(targets, candidates, slot + 4)
    dot0, dot1 = _unbiased(scratch, center0), _unbiased(scratch, center1)
    dot2, dot3 = _unbiased(scratch, center2), _unbiased(scratch, center3)
    dot4 = _unbiased(scratch, center4)
    for word in range(words.shape[1]):
        rows = simd.load(panel.columns, (word, 0), PANEL)
        dot0 = byte_products.multiply_add(rows, words[center0, word], dot0)
        dot1 = byte_products.multiply_add(rows, words[center1, word], dot1)
        dot2 = byte_products.multiply_add(rows, words[center2, word], dot2)
        dot3 = byte_products.multiply_add(rows, words[center3, word], dot3)
        dot4 = byte_products.multiply_add(rows, words[center4, word], dot4)
    ranking = rank(ranking, panel, slot, center0, _scores(scratch, targets, center0, dot0))
    ranking = rank(ranking, panel, slot + 1, center1, _scores(scratch, targets, center1, dot1))
    ranking = rank(ranking, panel, slot + 2, center2, _scores(scratch, targets, center2, dot2))
    ranking = rank(ranking, panel, slot + 3, center3, _scores(scratch, targets, center3, dot3))
    return rank(ranking, panel, slot + 4, center4, _scores(scratch, targets, center4, dot4))


@inlined
def _unbiased(scratch: ByteScreen, center: Integer) -> Any:
    """Sums that start at minus what ROW_ZERO will add to them."""
    return simd.splat(np.int32(-ROW_ZERO * scratch.centers.facts[center, _SUM]), PANEL)


@inlined
def _scores(scratch: ByteScreen, targets: Targets, center: Integer, dots: Any) -> Any:
    rows, facts = scratch.facts, scratch.centers.facts
    scores = simd.splat(targets.half_norms[center], PANEL)
    scores = simd.multiply_add(simd.load(rows, (_ERROR, 0), PANEL), -facts[center, _LENGTH], scores)
    scores = simd.multiply_add(simd.load(rows, (_LENGTH, 0), PANEL), -facts[center, _ERROR], scores)
    products = simd.from_integers(dots) * simd.load(rows, (_STEP, 0), PANEL)
    return simd.multiply_add(products, facts[center, _STEP], scores)
