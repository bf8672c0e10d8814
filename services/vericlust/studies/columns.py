"""A study's columns as users give them, and a site's rows in those columns."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust.reading import Table, is_paths
from vericlust.results.model import column_positions
from vericlust.results.sources import read_data
from vericlust.wording import counted, listed
from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.terms import Column, ball_scaling, ranges, require_columns

Ranges = Mapping[str, tuple[float, float]]
"""Each column's low and high limit, by its name."""

_OTHER_REMEDIES = re.compile(r"(, or|; try) --missing median.*|; name the others with --columns")


@dataclass(frozen=True)
class ClippedRows:
    """Rows in the ball, and how many values of each column lay outside its range."""

    points: Array
    clipped: dict[str, int]


def checked_columns(given: Ranges) -> tuple[Column, ...]:
    """Raises InputError."""
    try:
        fields = [
            {"name": name, "low": float(low), "high": float(high)}
            for name, (low, high) in given.items()
        ]
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("columns must give each name a low and a high limit") from error
    try:
        columns = msgspec.convert(fields, tuple[Column, ...])
    except msgspec.ValidationError as error:
        raise InputError(f"bad columns: {error.__cause__ or error}") from error
    require_columns(columns)
    return columns


def require_rowwise(options: Mapping[str, Any]) -> None:
    """Refuse ways of reading in which one row would change another's values. Raises InputError."""
    if options.get("missing", "refuse") not in ("refuse", "drop"):
        raise InputError(
            "a study cannot fill in missing values, since one row would then shape many, and the "
            "noise hides only one; fill them with a public value first, or use ",
            Advice("missing", "drop"),
        )
    if options.get("columns") is not None or options.get("scale", "none") not in ("none", None):
        raise InputError("a study's terms fix its columns and their scale")


@contextmanager
def reading_for_a_study() -> Iterator[None]:
    """Keep the reader's errors from advising options that a study refuses."""
    try:
        yield
    except InputError as error:
        error.args = tuple(
            _OTHER_REMEDIES.sub("", part) if isinstance(part, str) else part for part in error.args
        )
        raise


def clipped_rows(columns: tuple[Column, ...], data: Any, reading: Mapping[str, Any]) -> ClippedRows:
    """Take the columns from files or a frame by name, or from an array in order.

    Raises InputError.
    """
    require_rowwise(reading)
    names = [each.name for each in columns]
    if is_paths(data):
        with reading_for_a_study():
            data = read_data(data, **{**reading, "columns": names})
    elif others := reading.keys() - {"missing"}:
        raise InputError(f"{min(others)} says how to read a file, and the data is no file")
    if isinstance(data, Table):
        if data.scaling or data.filled is not None:
            raise InputError("a study needs the rows as they are, neither scaled nor filled in")
        data = data.rows[:, column_positions(names, data.columns)]
    elif not hasattr(type(data), "collect") and hasattr(data, "columns"):
        present = list(data.columns)
        data = data[[present[at] for at in column_positions(names, present)]]
    rows = as_rows(data).astype(np.float64)
    if rows.shape[1] != len(names):
        shape = counted(rows.shape[1], "column")
        raise InputError(f"the data has {shape}, and the study has {len(names)}: {listed(names)}")
    rows = _without_gaps(rows, names, drop=reading.get("missing") == "drop")
    (low, high), (middle, spread) = ranges(columns), ball_scaling(columns)
    outside = ((rows < low) | (rows > high)).sum(axis=0).tolist()
    for column, count in zip(columns, outside, strict=True):
        if count == len(rows):
            raise InputError(
                f"every value of {column.name!r} lies outside its range, {column.low:g} to "
                f"{column.high:g}; check that the column has the unit that the study means"
            )
    return ClippedRows(
        (rows.clip(low, high) - middle) / spread, dict(zip(names, outside, strict=True))
    )


def _without_gaps(rows: Array, names: list[str], *, drop: bool) -> Array:
    gaps = ~np.isfinite(rows)
    if gaps.any() and not drop:
        row, column = np.argwhere(gaps)[0]
        raise InputError(
            f"row {row}, column {names[column]!r} is missing or infinite; ",
            Advice("missing", "drop"),
            " leaves such rows out",
        )
    if gaps.any(axis=1).all():
        raise InputError("the data has no complete rows")
    return rows[~gaps.any(axis=1)]
