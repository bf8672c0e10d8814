"""Reads the files that go with a table: its starting or final centers, labels and weights."""

from __future__ import annotations

from itertools import islice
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
from vericlust_common.protocol.payloads import Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet


def read_centers(path: str | Path, table: Table) -> Array:
    """Centers in the file's units, returned in those of `table.rows`. Raises InputError.

    Columns are matched by name if the file uses the table's names, and otherwise by position.
    """
    with blaming(path):
        contents = load(path, Dialect(known_names=tuple(table.columns)))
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


def read_labels(path: str | Path, table: Table) -> Array:
    """One label, a number or a text, for each of `table.rows`. Raises InputError."""
    from vericlust.reading.per_row import take_labels

    with blaming(path):
        return take_labels(as_sheet(load(path, Dialect(counted=True), dimensions=1)), table)


def read_weights(path: str | Path, table: Table) -> Array:
    """One number for each of `table.rows`. Raises InputError."""
    from vericlust.reading.per_row import take_weights

    with blaming(path):
        return take_weights(as_sheet(load(path, Dialect(counted=True), dimensions=1)), table)


def without_companions(table: Table, labels: Array | None, weights: Array | None) -> Table:
    """Leave out the columns that repeat these labels or weights. Raises InputError."""
    if labels is None and weights is None:
        return table
    from vericlust.reading.per_row import repeats_of_labels, repeats_of_weights

    reasons: dict[str, str] = {}
    if weights is not None:
        reasons |= dict.fromkeys(repeats_of_weights(table, weights), "the weights")
    if labels is not None:
        reasons |= dict.fromkeys(repeats_of_labels(table, labels), "the labels")
    if not reasons:
        return table
    table = table.without(reasons)
    table.notes.extend(
        f"{name} repeats {what}. If it is data all the same, name it in --columns with the others."
        for name, what in islice(reasons.items(), 3)
    )
    return table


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
