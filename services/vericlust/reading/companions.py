"""Reads the files that go with a table: its starting or final centers, labels and weights."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vericlust.arrays import as_rows, column_names
from vericlust.reading.layout import Dialect, NoRowsError
from vericlust.reading.names import fold
from vericlust.reading.parts import find_parts, split_member
from vericlust.reading.sources import as_sheet, blaming, load
from vericlust.reading.table import Table
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet


def read_centers(given: Any, table: Table) -> Array:
    """Centers in the file's units, returned in those of `table.rows`. Raises InputError.

    They are a file, an array or a frame. Columns are matched by name if they have the table's
    names, and otherwise by position.
    """
    contents: Array | Sheet
    if in_file := isinstance(given, str | PathLike):
        contents = _load(fspath(given), Dialect(known_names=tuple(table.columns)), dimensions=2)
    else:
        own = list(getattr(given, "columns", ()))
        contents = as_rows(
            given[table.columns] if set(own) >= set(table.columns) else given, "the centers"
        )
    with blaming(given if in_file else "the centers"):
        if isinstance(contents, np.ndarray):
            centers = as_rows(contents, "it")
            if contents.ndim == 1 and len(table.columns) > 1:
                centers = centers.T
        else:
            from vericlust.reading.totals import require_no_total

            centers = _matching_columns(contents, table.columns)
            require_no_total(contents, centers[:, :0])  # One center may be the sum of others.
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

    contents = _beside(path, table)
    with blaming(path):
        return take_labels(as_sheet(contents), table)


def read_weights(path: str | Path, table: Table) -> Array:
    """One number for each of `table.rows`. Raises InputError."""
    from vericlust.reading.per_row import take_weights

    contents = _beside(path, table)
    with blaming(path):
        return take_weights(as_sheet(contents), table)


def without_companions(table: Table, labels: Array | None, weights: Array | None) -> Table:
    """Leave out the columns that repeat these labels or weights. Raises InputError."""
    if labels is None:
        table = replace(table, notes=table.notes + _annotation_notes(table.columns))
    if labels is None and weights is None:
        return table
    from vericlust.reading.repeats import repeats_of_labels, repeats_of_weights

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


def _annotation_notes(columns: list[str]) -> list[str]:
    """Point out the last columns, if they are those that --annotate adds."""
    added = list(dropwhile(lambda name: name != "cluster", columns[-4:]))
    if not added or not set(added) <= {"cluster", "distance", "far", "outlier"}:
        return []
    return [
        f"The columns used include {listed(added)}, as from an earlier result. If that is no data, "
        "choose columns with --columns."
    ]


def _beside(path: str | Path, table: Table) -> Array | Sheet:
    """A file of labels or weights. If it is the data's own, the data's options apply."""
    own = [split_member(each).path for each in table.paths] == [split_member(str(path)).path]
    dialect = replace(table.dialect if own else Dialect(), counted=True, keep_text=table.id_column)
    contents = _load(path, dialect, dimensions=1)
    return contents if isinstance(contents, np.ndarray) else replace(contents, of_the_data=own)


def _load(path: str | Path, dialect: Dialect, *, dimensions: int) -> Array | Sheet:
    """A file, or the parts in a folder as one sheet."""
    parts, sheets = find_parts(path), []
    for part in parts:
        with blaming(str(part)), part.fetched() as file:
            if len(parts) == 1:
                return load(file, part.member, dialect, dimensions=dimensions)
            with suppress(NoRowsError):
                sheets.append(as_sheet(load(file, part.member, dialect, dimensions=dimensions)))
                dialect = sheets[0].for_later_parts(dialect)
    from vericlust.reading.sheets import stacked

    with blaming(path):
        return stacked(sheets)


def _matching_columns(sheet: Sheet, names: list[str]) -> Array:
    from vericlust.reading.columns import counts_up, take_numbers, why_not_numeric

    own = set(map(fold, sheet.frame.columns)) if sheet.named and not sheet.picked else set()
    shared = own & set(map(fold, names))
    # Numbers are poor names: pandas counts its unnamed columns from 0, and others from 1.
    by_chance = names == column_names(len(names)) or all(map(str.isdecimal, shared))
    if shared == set(map(fold, names)) or not by_chance:
        return take_numbers(sheet, names).rows
    numeric = [column.name for column in sheet.frame if why_not_numeric(column) is None]
    if sheet.choices:
        return take_numbers(sheet, None).rows
    rows = take_numbers(sheet, numeric).rows
    return rows[:, 1:] if rows.shape[1] == len(names) + 1 and counts_up(rows[:, 0]) else rows
