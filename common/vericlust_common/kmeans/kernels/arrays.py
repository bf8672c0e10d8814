"""Arrays in the few forms that the kernels are compiled for."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vericlust_common.errors import InputError

Rows = NDArray[Any]
"""A float32 or float64 matrix."""
Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.uint32]
"""Unsigned, because numba tests every signed index for being negative."""
Integer = Any
"""Any integer type. Kernels pass `np.int64(0)` for 0, or the callee is compiled for the literal."""

_CACHE_LINE = 64


def _read_only(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    # numba compiles a kernel again for each layout, and for writable and read-only arrays.
    view = np.ascontiguousarray(values, dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.flags.writeable = False
    return view


def as_rows(rows: Rows) -> Rows:
    """The rows as float32 or float64 in C order, copied only if they are not that already."""
    rows = np.asarray(rows)
    if rows.ndim != 2:
        raise InputError(f"The data must have rows and columns, but its shape is {rows.shape}.")
    return _read_only(rows, np.float32 if rows.dtype.char in "ef" else np.float64)


def as_centers(centers: Rows, rows: Rows) -> Doubles:
    """A float64 copy of the centers."""
    centers = np.array(centers, np.float64, order="C")
    if centers.shape[1:] != rows.shape[1:] or not centers.size:
        raise InputError(
            f"Centers of shape {centers.shape} do not fit rows of {rows.shape[1]} columns."
        )
    return centers


def as_weights(weights: Rows | None, rows: Rows) -> Doubles:
    """One weight per row, or none at all when every row counts once."""
    if weights is None:
        return _NO_WEIGHTS
    if np.shape(weights) != (len(rows),):
        raise InputError(f"Weights of shape {np.shape(weights)} do not fit {len(rows):,} rows.")
    return _read_only(weights, np.float64)


def as_labels(labels: NDArray[Any], rows: Rows, k: int) -> Indices:
    """Labels that are safe to index k clusters with."""
    labels = np.asarray(labels)
    if labels.shape != (len(rows),) or labels.dtype.kind not in "iu":
        raise InputError(f"There must be one whole-number label for each of {len(rows):,} rows.")
    if labels.size and not 0 <= labels.min() <= labels.max() < k:
        raise InputError(f"Labels must lie between 0 and {k - 1}.")
    return _read_only(labels, np.int32).view(np.uint32)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(
    shape: tuple[int, ...], dtype: type[np.number[Any]], allocate: Callable[..., Any] = np.zeros
) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector straddles two."""
    block = allocate(math.prod(shape) + _CACHE_LINE, dtype)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % _CACHE_LINE)


_NO_WEIGHTS = _read_only(np.empty(0), np.float64)
