"""Greedy k-means++ (Arthur and Vassilvitskii) on a sample, one row per SIMD lane."""

from typing import NamedTuple

import numpy as np

from . import simd
from .arrays import Doubles, Indices, Integer, Rows, Singles
from .compiling import helper, kernel

BLOCK = 64
"""Rows measured at a time. The same on every processor, so that a seed gives the same start."""


class Sample(NamedTuple):
    """By block of rows; the lanes past the last row have no weight."""

    columns: Singles
    weights: Singles
    costs: Singles
    """By trial first: each row's weighted squared distance to the nearest center."""
    totals: Doubles
    """By trial first: the running sum of `costs`."""


def lay_out(rows: Rows, masses: Doubles) -> Sample:
    """The rows near the origin and scaled, with no center chosen yet."""
    (count, width), blocks = rows.shape, -(-len(rows) // BLOCK)
    box = np.array([rows.min(axis=0), rows.max(axis=0)], np.float64)
    origin = np.sort(rows[:: count // 15 + 1], axis=0).astype(np.float64)
    columns = np.zeros((blocks, width, BLOCK), np.float32)
    _turn(rows, origin[len(origin) // 2], 1 / max(np.ptp(box, axis=0).max(), 1e-300), columns)
    costs = np.zeros((3, blocks, BLOCK), np.float32)
    costs[0].reshape(-1)[:count] = masses / masses.max()
    return Sample(columns, costs[0].copy(), costs, costs.sum(axis=2, dtype=float).cumsum(axis=1))


@kernel
def _turn(rows: Rows, origin: Doubles, scale: float, columns: Singles) -> None:
    for first in range(0, len(rows), BLOCK):
        for column in range(rows.shape[1]):
            for lane in range(min(BLOCK, len(rows) - first)):
                offset = rows[first + lane, column] - origin[column]
                columns[first // BLOCK, column, lane] = offset * scale


@helper
def _draw(sample: Sample, trial: Integer, chance: float) -> int:
    """The row at which the costs add up to `chance` of their total. It has a positive cost."""
    totals = sample.totals[trial]
    mark, block = chance * totals[-1], 0
    while totals[block] <= mark and totals[block] < totals[-1]:
        block += 1
    reached, drawn = totals[block - 1] if block else 0.0, 0
    for lane in range(BLOCK):
        if sample.costs[trial, block, lane] > 0 and reached <= mark:
            reached += sample.costs[trial, block, lane]
            drawn = lane
    return block * BLOCK + drawn


@helper
def _try(sample: Sample, before: Integer, trial: Integer, row: int, ceiling: float) -> None:
    """Fill in `trial`: the costs of `before`, raised by `ceiling`, if `row` became a center."""
    center, total = sample.columns[row // BLOCK, :, row % BLOCK], 0.0
    for block in range(len(sample.columns)):
        squares = simd.splat(np.float32(0), BLOCK)
        for column in range(len(center)):
            step = simd.load(sample.columns, (block, column, 0), BLOCK) - center[column]
            squares = squares + step * step
        costs = simd.minimum(
            squares * simd.load(sample.weights, (block, 0), BLOCK),
            simd.load(sample.costs, (before, block, 0), BLOCK) + ceiling,
        )
        simd.store(sample.costs, (trial, block, 0), costs)
        total += simd.total(costs)
        sample.totals[trial, block] = total


@kernel
def choose(
    sample: Sample, chances: Doubles, chosen: Indices, begin: int, current: Integer
) -> tuple[int, Integer]:
    """Fill `chosen` from `begin` on, until it is full or no row is left apart from those in it.

    Each center is the best of a row of `chances`. `current` is the trial that holds the costs so
    far: at first 0, which holds the weights. Returns the next call's `begin` and `current`.
    """
    for count in range(begin, len(chosen)):
        if not sample.totals[current, -1] > 0:
            return count, current
        best = current
        for attempt in range(chances.shape[1] if count else 1):
            trial = np.int64(0)
            while trial == current or trial == best:  # noqa: SIM109 (tuples compile slowly)
                trial += 1
            row = _draw(sample, current, chances[count, attempt])
            _try(sample, current, trial, row, 0.0 if count else np.inf)
            if best == current or sample.totals[trial, -1] < sample.totals[best, -1]:
                best, chosen[count] = trial, row
        current = best
    return len(chosen), current
