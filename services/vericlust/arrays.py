"""Turns what Python callers pass into the rows of a job."""

import math
from typing import Any

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

MAX_DENSE_BYTES = 2 * 2**30
"""The most that a sparse matrix may take once its zeros are written out."""


def as_rows(data: Any, name: str = "the data") -> Array:
    """An array, a list or a pandas or polars frame as a 2-D array of float16, float32 or float64.

    A 1-D input is one column, and a SciPy sparse matrix is made dense. An array that already fits
    is not copied, and its values are not looked at: the owner refuses NaN and infinity.
    Raises InputError.
    """
    if hasattr(data, "toarray"):
        data = _dense(data, name)
    if np.ma.is_masked(data):
        raise InputError(f"{name} has masked values; drop or fill them first")
    require_numeric_columns(data, name)
    try:
        array = np.asarray(data)
        if array.dtype == object and hasattr(data, "isna"):  # pandas' NA is no number.
            array = np.where(data.isna(), np.nan, array)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        size = min(array.dtype.itemsize, 8) if array.dtype.kind == "f" else 8
        array = array.astype(f"f{size}", copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a table of real numbers: {error}") from error
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have rows and columns, but its shape is {array.shape}")
    return array[:, np.newaxis] if array.ndim == 1 else array


def _dense(matrix: Any, name: str) -> Any:
    dtype = np.dtype(np.float32 if matrix.dtype == np.float32 else np.float64)
    if (size := math.prod(matrix.shape) * dtype.itemsize) > MAX_DENSE_BYTES:
        shape = " by ".join(f"{each:,}" for each in matrix.shape)
        raise InputError(
            f"{name} is a sparse matrix of {shape}, which takes {size / 2**30:,.1f} GiB as dense "
            f"rows, and the limit is {MAX_DENSE_BYTES >> 30} GiB; reduce its columns first, as "
            "scikit-learn's TruncatedSVD(256) does, or make it dense yourself with .toarray()"
        )
    return (matrix.astype(dtype) if matrix.dtype.kind in "biu" else matrix).toarray(order="C")


def in_columns_of(data: Any, centers: Any, name: str) -> Any:
    """Put a frame of centers' columns in the data's order, by name. Raises InputError."""
    _require_eager(centers, name)
    wanted, own = (list(getattr(frame, "columns", ())) for frame in (data, centers))
    absent = [column for column in wanted if column not in own]
    # Numbers are poor names: frames that share only some do so by chance.
    if absent and any(isinstance(column, str) and column in own for column in wanted):
        raise InputError(f"the data's column {absent[0]!r} is not in {name}")
    return centers[wanted] if wanted and wanted != own and not absent else centers


def column_names(count: int) -> list[str]:
    """What columns are called when the input does not name them."""
    return [f"x{position}" for position in range(count)]


def label_columns(rows: Array, labels: Array) -> list[int]:
    """The columns that repeat the labels: each has one value for each cluster, all different.

    None does where there is one cluster, or one for each row, which any data bears out.
    """
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    if not 1 < len(first) < len(rows):
        return []
    found = np.arange(rows.shape[1])
    for block in row_chunks(*rows.shape):
        found = found[(rows[block, found] == rows[np.ix_(first[codes[block]], found)]).all(axis=0)]
        if not len(found):
            break
    return [at for at in found.tolist() if len(np.unique(rows[first, at])) == len(first)]


def weight_columns(rows: Array, weights: Array) -> list[int]:
    """The columns that repeat the weights, to float32's precision. Equal weights match none."""
    if weights.min() == weights.max():
        return []
    found = np.flatnonzero(np.isclose(rows[0].astype(np.float64), weights[0], 1e-6, 0)).tolist()
    return [at for at in found if np.allclose(rows[:, at], weights, 1e-6, 0)]


def sample_positions(count: int, limit: int) -> Array:
    """At most `limit` of `count` positions, ascending, and the same on every call."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def require_numeric_columns(frame: Any, name: str = "the data") -> None:
    """Refuse a frame with a date or the like, which polars would silently turn into a number."""
    _require_eager(frame, name)
    if not hasattr(frame, "columns"):
        return
    for column, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if hasattr(dtype, "is_numeric"):  # polars
            numeric = dtype.is_numeric() or dtype.to_python() is bool
        else:
            numeric = dtype.kind in "biuf" or dtype == np.dtype(object)
        if not numeric:
            raise InputError(f"column {column!r} of {name} holds {dtype}, not numbers")


def _require_eager(frame: Any, name: str) -> None:
    if hasattr(type(frame), "collect_schema") and hasattr(type(frame), "collect"):
        raise InputError(f"{name} is a lazy frame; pass its .collect()")
