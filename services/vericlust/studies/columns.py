"""A study's columns as users give them, and a site's rows in those columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust.reading import Table, is_paths
from vericlust.results.sources import read_data
from vericlust.wording import counted, listed
from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.terms import Column, ball_scaling, ranges, require_columns

Ranges = Mapping[str, tuple[float, float]]
"""Each column's low and high limit, by its name."""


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


def clipped_rows(columns: tuple[Column, ...], data: Any, reading: Mapping[str, Any]) -> ClippedRows:
    """Take the columns from files or a frame by name, or from an array in order.

    Raises InputError.
    """
    require_rowwise(reading)
    names = [each.name for each in columns]
    if is_paths(data):
        data = read_data(data, **{**reading, "columns": names})
    elif others := reading.keys() - {"missing"}:
        raise InputError(f"{min(others)} says how to read a file, and the data is no file")
    if isinstance(data, Table):
        data = data.rows
    elif hasattr(data, "columns") and not hasattr(type(data), "collect"):
        present = {str(name).casefold(): name for name in data.columns}
        if absent := [repr(name) for name in names if name.casefold() not in present]:
            raise InputError(f"the data has no column {listed(absent)}")
        data = data[[present[name.casefold()] for name in names]]
    rows = as_rows(data).astype(np.float64)
    if rows.shape[1] != len(names):
        shape = counted(rows.shape[1], "column")
        raise InputError(f"the data has {shape}, and the study has {len(names)}: {listed(names)}")
    rows = _without_gaps(rows, names, drop=reading.get("missing") == "drop")
    (low, high), (middle, spread) = ranges(columns), ball_scaling(columns)
    outside = ((rows < low) | (rows > high)).sum(axis=0).tolist()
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
