"""What k-means refuses, and why. Rows are read a block at a time, so they may be memory-mapped."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError
from vericlust_common.shards import Shards

from . import grid
from .kernels.arrays import as_rows

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 65_536
MAX_CLUSTERS = 1_000_000
LARGEST_VALUE = 1e120
"""Sums of squares, weighted, stay finite up to here."""
SMALLEST_RANGE = 1e-120
"""Some column must vary by this much, unless none varies at all."""
SMALLEST_LENGTH = 1e-30
"""Under the cosine metric, some value in each row must be this large."""
WEIGHT_RANGE = 1e-30, 1e30
WEIGHT_RATIO = 1e15
"""How many times the smallest positive weight the largest may be."""

_NEGLIGIBLE = 2.0**-40
"""The share of the typical distance between rows that summing may round away."""

Matrix = NDArray[Any]
Table = Matrix | Shards
Names = Sequence[str] | None


def blocks(rows: Table) -> Iterator[tuple[int, Matrix]]:
    """Each block of rows, small enough for the cache, with the index of its first."""
    for first, end in pairwise(rows.edges if isinstance(rows, Shards) else (0, len(rows))):
        for chunk in row_chunks(end - first, rows.shape[1]):
            block = np.asarray(rows[first + chunk.start : min(first + chunk.stop, end)])
            if block.dtype == np.float16:  # NumPy computes with these ten times as slowly.
                from .points import as_points

                block = as_points(block)
            yield first + chunk.start, block


def check_rows(
    rows: Table, weights: Matrix | None = None, *, columns: Names = None
) -> NDArray[np.float64]:
    """Raise InputError unless the rows can be clustered. `columns` names them in messages.

    Returns each column's largest magnitude, which fixes the grid of its exact sums.
    """
    tops = check_values(rows, columns)
    _check_grid(rows, tops, columns)
    if weights is not None:
        check_weights(weights, len(rows))
    return tops


def check_values(rows: Table, columns: Names = None) -> NDArray[np.float64]:
    """Raise InputError unless distances can be taken. Returns each column's largest magnitude."""
    _check_shape(rows)
    low, high = _column_ranges(rows)
    tops = np.maximum(-low, high)
    if not tops.max() <= LARGEST_VALUE:
        raise _unusable_cell(rows, "the data", columns)
    if 0 < (widest := (high - low).max()) < SMALLEST_RANGE:
        raise InputError(
            f"No column varies by more than {widest:.3g}, so squared distances would underflow. "
            "Multiply the data by a constant."
        )
    return tops


def check_directions(rows: Table, name: str = "the data") -> None:
    """Raise InputError for a row that cannot be given unit length, as the cosine metric needs."""
    for first, block in blocks(rows):
        if len(short := np.flatnonzero(~(np.abs(block) >= SMALLEST_LENGTH).any(axis=1))):
            what = "too short" if block[short[0]].any() else "all zeros"
            raise InputError(
                f"Row {first + short[0]} of {name} (counting from 0) is {what}, so it has no "
                "direction for the cosine metric. Drop the row."
            )


def check_k(k: int) -> None:
    if not 1 <= k <= MAX_CLUSTERS:
        raise InputError(f"k must be between 1 and {MAX_CLUSTERS:,}, not {k:,}.")


def check_start(start: Matrix, k: int, rows: Table) -> None:
    """Raise InputError unless `start` holds k usable centers for these rows."""
    check_k(k)
    if start.shape != (k, rows.shape[1]):
        raise InputError(
            f"The start must have {k:,} rows (one per cluster) and {rows.shape[1]:,} columns "
            f"(as the data has), but its shape is {start.shape}."
        )
    _check_numeric(start, "The start")
    if _unusable(start).any():
        raise _unusable_cell(start, "the start", None)


def _check_numeric(values: Table, name: str) -> None:
    if values.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}.")


def _check_shape(rows: Table) -> None:
    if len(rows.shape) != 2:
        raise InputError(f"The data must have rows and columns, but its shape is {rows.shape}.")
    _check_numeric(rows, "The data")
    for count, name, limit in zip(
        rows.shape, ("rows", "columns"), (MAX_ROWS, MAX_COLUMNS), strict=True
    ):
        if not count:
            raise InputError(f"The data has no {name}.")
        if count > limit:
            raise InputError(f"The data has {count:,} {name}; the limit is {limit:,}.")


def _column_ranges(rows: Table) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's least and greatest value. The least is NaN if a value is not finite."""
    from .kernels.sums import widen_box  # Importing numba takes a while, and few callers get here.

    box = np.repeat([[np.inf], [-np.inf]], rows.shape[1], axis=1)
    for _, block in blocks(rows):
        widen_box(as_rows(block), box)
    return box[0], box[1]


def _unusable(values: Matrix) -> NDArray[np.bool_]:
    return ~(np.abs(values, dtype=np.float64) <= LARGEST_VALUE)


def _find(rows: Table, test: Callable[[Matrix], NDArray[np.bool_]]) -> tuple[int, int] | None:
    """The first cell that passes `test`."""
    for first, block in blocks(rows):
        if len(cells := np.argwhere(test(block.astype(np.float64)))):
            return first + int(cells[0, 0]), int(cells[0, 1])
    return None


def _value(rows: Table, cell: tuple[int, int]) -> float:
    row, column = cell
    return float(rows[row : row + 1][0, column])


def _name(cell: tuple[int, int], columns: Names) -> str:
    row, column = cell
    return f"Row {row}, column {columns[column]!r}" if columns else f"Row {row}, column {column}"


def _unusable_cell(values: Table, owner: str, columns: Names) -> InputError:
    cell = _find(values, _unusable)
    assert cell is not None
    value = _value(values, cell)
    if np.isnan(value):
        problem = "NaN, a missing value. Drop the row or fill the cell"
    elif np.isinf(value):
        problem = f"{'-' if value < 0 else ''}infinity. Drop the row or correct the cell"
    else:
        problem = f"{value:.3g}; beyond {LARGEST_VALUE:.0e}, sums of squares can overflow"
    return InputError(f"{_name(cell, columns)} of {owner} (counting from 0) is {problem}.")


def _typical_distance(rows: Table, tops: NDArray[np.float64]) -> float:
    """How far apart sampled rows usually are, leaving out each column's extreme value."""
    sample = np.array(rows[:: len(rows) // 128 + 1], np.float64)
    ordinary = np.abs(sample) < tops
    apart = np.where(ordinary[1:] & ordinary[:-1], np.abs(np.diff(sample, axis=0)), 0).max(axis=1)
    apart = np.sort(apart[apart > 0])
    return float(apart[(len(apart) - 1) // 2]) if len(apart) else 0.0


def _check_grid(rows: Table, tops: NDArray[np.float64], columns: Names) -> None:
    """Refuse a value so large that summing its column would round the ordinary ones away."""
    steps = grid.steps(tops, len(rows))[-1]
    coarse = steps > _NEGLIGIBLE * _typical_distance(rows, tops)
    if not coarse.any():
        return
    rounded = _find(rows, lambda block: coarse & (np.rint(block / steps) * steps != block))
    if rounded is None:
        return
    column = rounded[1]
    extreme = _find(rows, lambda block: np.abs(block[:, column : column + 1]) == tops[column])
    assert extreme is not None
    cell = extreme[0], column
    raise InputError(
        f"{_name(cell, columns)} of the data (counting from 0) is {_value(rows, cell):.3g}, so far "
        f"beyond values such as {_value(rows, rounded):.3g} that they would be lost to rounding. "
        "If it stands for a missing value, drop or fill such cells."
    )


def check_weights(weights: Matrix, count: int) -> None:
    if weights.shape != (count,):
        raise InputError(
            f"There must be one weight for each of the {count:,} rows, "
            f"but the weights have shape {weights.shape}."
        )
    _check_numeric(weights, "The weights")
    column, (smallest, largest) = weights[:, None], WEIGHT_RANGE
    if cell := _find(column, lambda block: ~((block >= 0) & (block <= largest))):
        raise InputError(
            f"The weight of row {cell[0]} (counting from 0) is {float(column[cell]):.3g}; "
            f"weights must lie between 0 and {largest:.0e}."
        )
    if not (heaviest := float(weights.max())):
        raise InputError("Every weight is zero; at least one must be positive.")
    lightest = max(smallest, heaviest / WEIGHT_RATIO)
    if cell := _find(column, lambda block: (block > 0) & (block < lightest)):
        raise InputError(
            f"The weight of row {cell[0]} (counting from 0) is {float(column[cell]):.3g}, too "
            f"small to count where the largest is {heaviest:.3g}. "
            f"Set weights under {lightest:.3g} to 0, or rescale them."
        )
