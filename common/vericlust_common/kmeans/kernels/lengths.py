"""Widens rows, measures them and gives them unit length, with the same bits on any processor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import simd
from .arrays import Doubles, Indices, Integer, Rows, Singles
from .compiling import inlined, kernel
from .screening import squared_distance
from .simd import DOUBLES, SINGLES

_LANES = 16
"""The order of a sum decides its last bit, so this is the same whatever the registers."""


@kernel
def widen(bits: NDArray[Any], out: Singles) -> None:
    """Convert float16 values. They come as uint16, because numba has no such type."""
    for row in range(len(bits)):
        for column in range(0, bits.shape[1], SINGLES):
            halves = simd.load_row(bits, (row, column), SINGLES, 0)
            simd.store_row(out, (row, column), simd.from_half_bits(halves))


@inlined
def squared_length(rows: Rows, row: Integer) -> Any:
    squares = simd.splat(0.0, _LANES)
    for column in range(0, rows.shape[1], _LANES):
        values = simd.as_double(simd.load_row(rows, (row, column), _LANES, 0))
        squares = squares + values * values
    return simd.total(squares)


@kernel
def squared_distances(rows: Rows, labels: Indices, centers: Doubles, out: Doubles) -> None:
    """From each row to the center of its label."""
    for row in range(len(rows)):
        if rows.shape[1] < _LANES:
            out[row] = squared_distance(rows, row, centers, labels[row])
            continue
        squares = simd.splat(0.0, _LANES)
        for column in range(0, rows.shape[1], _LANES):
            values = simd.as_double(simd.load_row(rows, (row, column), _LANES, 0))
            steps = values - simd.load_row(centers, (labels[row], column), _LANES, 0)
            squares = squares + steps * steps
        out[row] = simd.total(squares)


@inlined
def scale_row(rows: Rows, row: Integer, factor: float, out: Rows, place: Integer) -> None:
    for column in range(0, rows.shape[1], DOUBLES):
        values = simd.as_double(simd.load_row(rows, (row, column), DOUBLES, 0))
        simd.store_row(out, (place, column), simd.as_values_of(out, values * factor))


@kernel
def normalize(rows: Rows, out: Rows) -> None:
    """Divide each row by its length. One of length 0 becomes NaN or infinite."""
    for row in range(len(rows)):
        scale_row(rows, row, 1 / np.sqrt(squared_length(rows, row)), out, row)
