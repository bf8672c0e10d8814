"""Plain one-pass sums over labelled rows, which share nothing with Lloyd's exact sums."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import simd
from .arrays import Doubles, Indices, Integer, Rows
from .compiling import inlined, kernel
from .simd import AHEAD, DOUBLES

ORIGIN, SUM = range(2)
LOW, HIGH = range(2)


class Tally(NamedTuple):
    """By cluster. Rows without weight are counted there, but measured in a spare last one."""

    counts: NDArray[np.int64]
    weights: Doubles
    columns: Doubles
    """The ORIGIN, which is a row of the cluster, and the SUM of offsets to it."""
    ranges: Doubles
    """Their LOW and HIGH. Columns DOUBLES apart share theirs, which saves stores."""


@kernel
def add_up(rows: Rows, labels: Indices, weights: Doubles, tally: Tally) -> None:
    # Rows often come in runs of one cluster, where each sum would wait for the one before.
    # Taking them in turn from four parts of the data keeps four sums under way.
    part = (len(rows) + 3) // 4
    for first in range(part):
        for row in range(first, len(rows), part):
            _add_row(rows, np.uint64(row), labels, weights, tally)


@inlined
def _add_row(rows: Rows, row: Integer, labels: Indices, weights: Doubles, tally: Tally) -> None:
    columns = tally.columns
    cluster: Integer = labels[row]
    weight = weights[row] if len(weights) else 1.0
    tally.counts[cluster] += 1
    if not weight > 0:
        cluster = np.uint32(len(columns) - 1)
    elif tally.weights[cluster] == 0:
        for column in range(rows.shape[1]):
            columns[cluster, ORIGIN, column] = rows[row, column]
    tally.weights[cluster] += weight
    low = simd.load(tally.ranges, (cluster, LOW, 0), DOUBLES)
    high = simd.load(tally.ranges, (cluster, HIGH, 0), DOUBLES)
    for column in range(0, rows.shape[1], DOUBLES):
        simd.prefetch(rows, (row, column + AHEAD))
        values = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 0))
        offsets = values - simd.load(columns, (cluster, ORIGIN, column), DOUBLES)
        at = cluster, SUM, column
        simd.store(columns, at, offsets * weight + simd.load(columns, at, DOUBLES))
        low, high = simd.minimum(offsets, low), simd.maximum(offsets, high)
    simd.store(tally.ranges, (cluster, LOW, 0), low)
    simd.store(tally.ranges, (cluster, HIGH, 0), high)


@kernel
def sum_of_squares(rows: Rows, labels: Indices, weights: Doubles, centers: Doubles) -> float:
    total = 0.0
    for first in range(0, len(rows), 1024):  # Summing in two levels loses fewer digits.
        squares = simd.splat(0.0, DOUBLES)
        for row in range(np.uint64(first), np.uint64(min(first + 1024, len(rows)))):
            weight = weights[row] if len(weights) else 1.0
            if weight > 0:  # A cluster without weight may have no center.
                for column in range(0, rows.shape[1], DOUBLES):
                    values = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 0))
                    step = values - simd.load_row(centers, (labels[row], column), DOUBLES, 0)
                    squares = simd.multiply_add(step * weight, step, squares)
        total += simd.total(squares)
    return total
