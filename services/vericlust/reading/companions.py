"""Reads the files that go with a table: its starting or final centers, labels and weights."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vericlust.arrays import as_rows, column_names
from vericlust.reading.cells import fold
from vericlust.reading.layout import Dialect
from vericlust.reading.sources import as_sheet, blaming, load
from vericlust.reading.table import Table
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.parcels import Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet

_LABEL_NAMES = ("cluster", ".cluster", "prediction", "label", "labels", "cluster_id")


def read_centers(path: str | Path, table: Table, encoding: str | None = None) -> Array:
    """Centers in the file's units, returned in those of `table.rows`. Raises InputError.

    Columns are matched by name if the file uses the table's names, and otherwise by position.
    """
    with blaming(path):
        contents = load(path, Dialect(encoding=encoding, known_names=tuple(table.columns)))
        if isinstance(contents, np.ndarray):
            centers = as_rows(contents, "it")
            if contents.ndim == 1 and len(table.columns) > 1:
                centers = centers.T
        else:
            centers = _matching_columns(contents, table.columns)
        if centers.shape[1] != len(table.columns):
            raise InputError(
                f"it has {counted(centers.shape[1], 'numeric column')}, but the data has "
                f"{len(table.columns)}: {listed(table.columns)}"
            )
        if len(gaps := np.argwhere(~np.isfinite(centers))):
            center, column = gaps[0]
            raise InputError(f"center {center} has no finite value for {table.columns[column]!r}")
    return centers if table.scaling is None else table.scaling.apply(centers)


def read_labels(path: str | Path, table: Table, encoding: str | None = None) -> Array:
    """One label, a number or a text, for each of `table.rows`. Raises InputError."""
    with blaming(path):
        return _read_column(path, table, encoding, "label")


def read_weights(path: str | Path, table: Table, encoding: str | None = None) -> Array:
    """One number for each of `table.rows`. Raises InputError."""
    with blaming(path):
        return as_rows(_read_column(path, table, encoding, "weight"), "it")[:, 0].astype(np.float64)


def _matching_columns(sheet: Sheet, names: list[str]) -> Array:
    from vericlust.reading.columns import counts_up, take_numbers, why_not_numeric

    own = {fold(name) for name in sheet.frame.columns} if sheet.named else set()
    shared = own & set(map(fold, names))
    # Numbers are poor names: pandas counts its unnamed columns from 0, and others from 1.
    by_chance = names == column_names(len(names)) or all(map(str.isdecimal, shared))
    if shared == set(map(fold, names)) or not by_chance:
        return take_numbers(sheet, names).rows
    numeric = [column.name for column in sheet.frame if why_not_numeric(column) is None]
    rows = take_numbers(sheet, numeric).rows
    return rows[:, 1:] if rows.shape[1] == len(names) + 1 and counts_up(rows[:, 0]) else rows


def _read_column(path: str | Path, table: Table, encoding: str | None, noun: str) -> Array:
    """The file has one value for each row of the data file, or for each row that was kept."""
    import polars as pl

    from vericlust.reading.columns import as_text, to_numbers, why_not_numeric

    contents = load(path, Dialect(encoding=encoding), dimensions=1)
    sheet = as_sheet(contents)
    column = sheet.frame[_choose_column(sheet, noun)]
    positions = table.positions
    in_file = len(table.rows) if table.kept is None else len(table.kept)
    if why_not_numeric(column) is None:
        column = to_numbers(sheet, column.name).fill_nan(None)
        if column.dtype.is_float() and (column % 1 == 0).all():
            column = column.cast(pl.Int64, strict=False)
    else:
        column = as_text(column).str.normalize("NFKC")
        # Only the count can tell whether the first of a list of words was a header.
        if len(column) + 1 in (in_file, len(positions)) and column.name in column:
            column = pl.concat([pl.Series([column.name]), column])
    if len(column) == in_file:
        column = column.gather(positions)
    elif len(column) != len(positions):
        raise InputError(
            f"it has {counted(len(column), noun)}, but the data has {counted(in_file, 'row')}"
        )
    if column.has_nulls():
        raise InputError(f"row {positions[column.is_null().arg_true()[0]]} has no {noun}")
    values = column.to_numpy()
    return values.astype(str) if values.dtype == object else values


def _choose_column(sheet: Sheet, noun: str) -> str:
    """The only column, but for row numbers, or the one whose name says that it holds labels."""
    from vericlust.reading.columns import counts_up, is_row_id, to_numbers, why_not_numeric

    names = [each.name for each in sheet.frame if why_not_numeric(each) != "empty"]
    if len(names) > 1 and why_not_numeric(sheet.frame[names[0]]) is None:
        first = to_numbers(sheet, names[0])
        if is_row_id(first) or counts_up(first.to_numpy()):
            if (first.diff() < 0).any():
                raise InputError(f"its rows are out of order; sort them by {names[0]!r}")
            names = names[1:]
    known = (*_LABEL_NAMES, noun)
    named = [name for wanted in known for name in names if fold(name) == wanted]
    if not named and len(names) != 1:
        raise InputError(
            f"it must have one column, or one named {known[0 if noun == 'label' else -1]!r}, "
            f"but it has {listed(names) or 'no values'}"
        )
    return (named or names)[0]
