"""Chooses the columns of a sheet that are worth clustering."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from vericlust.reading.cells import is_number, is_word
from vericlust.reading.conversion import as_matrix, as_text, item_type, to_numbers, with_signs
from vericlust.reading.lists import names_of, parsed_lists, width_of
from vericlust.reading.names import fold, split_position
from vericlust.reading.sheets import Sheet, spread_sample
from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

_SURELY_AN_ID = 20  # So many rows that count up by one are no measurement, whatever their name.
_is_id_name = re.compile(
    r"(?i:^(idx|index|row|unnamed: 0|__index_level_0__)$|^id[ _.#-]|#$"
    r"|(^|[ _.-])(id|key|no|nr|num|number|serial)\.?$)|[a-z](Id|ID|Key|No|Nr|Num|Number)$"
).search
_is_date = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}:\d\d").match
_UNIT = re.compile(r"[%$€£¥₹]|(?<=\d) ?[^\W\d]{1,3}$|(?<=\d) ?°[CF]?$")


class Numbers(NamedTuple):
    """The numeric columns of a sheet as an array, and the columns that were left out."""

    rows: Array
    """NaN where a value is missing."""
    columns: list[str]
    left_out: dict[str, str]
    """The reason, by column."""


def take_numbers(sheet: Sheet, wanted: Sequence[str] | None, *, skip: str | None = None) -> Numbers:
    """Convert the `wanted` columns, or all numeric ones but `skip` and ids. Raises InputError."""
    if sheet.frame.is_empty():
        raise InputError("it has no rows")
    chosen, left_out = numeric_columns(sheet, wanted, skip=skip)
    if wanted is None and not sheet.choices:
        ids = [name for name, column in chosen.items() if is_row_id(column)]
        for name in ids[: len(chosen) - 1]:
            left_out[name] = "a row id"
            del chosen[name]
    require_some(list(chosen), left_out)
    names = [name for column in chosen.values() for name in names_of(column)]
    return Numbers(as_matrix(list(chosen.values())), names, left_out)


def numeric_columns(
    sheet: Sheet, wanted: Sequence[str] | None, *, skip: str | None
) -> tuple[dict[str, pl.Series], dict[str, str]]:
    """The columns as numbers, ids included, and why the others are not. Raises InputError."""
    if wanted is not None:
        return {each.name: each for each in _named_columns(sheet, wanted)}, {}
    if len(sheet.choices) > 1:
        choices = " or ".join(f"--columns {','.join(names)}" for names in sheet.choices)
        raise InputError(f"it has several of Spark's vectors; say which is the data with {choices}")
    if sheet.choices:
        names = [name for name in sheet.choices[0] if name != skip]
        reasons = {
            name: sheet.unchosen for name in sheet.frame.columns if name not in (*names, skip)
        }
    else:
        found = {each.name: why_not_numeric(each) for each in sheet.frame if each.name != skip}
        names = [name for name in found if not found[name]]
        reasons = {name: reason for name, reason in found.items() if reason}
    return {name: to_numbers(sheet, name) for name in names}, reasons


def _named_columns(sheet: Sheet, wanted: Sequence[str]) -> list[pl.Series]:
    """`e[0]` is a position of the column of lists `e`. All of them, in order, are `e` itself."""
    own = {fold(name) for name in sheet.frame.columns}

    def stem_of(name: str) -> str | None:
        split = fold(name) not in own and split_position(name)
        return split[0] if split and split[0] in own else None

    columns: list[pl.Series] = []
    for stem, group in groupby(wanted, stem_of):
        if stem is None:
            columns += [to_numbers(sheet, name, required=True) for name in sheet.find(list(group))]
            continue
        whole, names = to_numbers(sheet, *sheet.find([stem]), required=True), list(group)
        positions = [split[1] for split in map(split_position, names) if split]
        if not whole.dtype.is_nested() or max(positions) >= width_of(whole):
            raise InputError(
                f"it has no column {names[-1]!r}: the lists have {width_of(whole)} values"
            )
        if positions == list(range(width_of(whole))):
            columns.append(whole)
        else:
            columns += [whole.arr.get(at).alias(f"{whole.name}[{at}]") for at in positions]
    if len({each.name for each in columns}) < len(columns):
        raise InputError(f"a column is named twice in {listed(wanted)}")
    return columns


def require_some(chosen: list[str], left_out: dict[str, str]) -> None:
    if not chosen:
        found = listed([f"{name} ({reason})" for name, reason in left_out.items()])
        raise InputError(f"it has no numeric column to cluster: {found or 'only the id'}")


def _is_all_nan(column: pl.Series) -> bool:
    """The first cell mostly settles it."""
    if not column.dtype.is_float() or (column[0] is not None and not math.isnan(column[0])):
        return False
    return bool(column.is_nan().all())


def why_not_numeric(column: pl.Series) -> str | None:
    """Say why a column is not numeric, or return None. Raises InputError.

    A few stray words do not keep a column of numbers from counting as numeric.
    """
    if column.null_count() == len(column) or _is_all_nan(column):
        return "empty"
    if item_type(column).is_numeric():
        return None
    if column.dtype != pl.String:
        return "dates" if item_type(column).is_temporal() else "not numbers"
    sample = as_text(spread_sample(column))
    sample = spread_sample(as_text(column)) if sample.has_nulls() else sample
    if sample.is_empty():
        return "empty"
    words = list(filter(is_word, with_signs(sample)))
    if 2 * len(words) <= len(sample) or (words[0].startswith("[") and _are_vectors(sample)):
        return None
    units = Counter(
        unit[0]
        for word in words
        if (unit := _UNIT.search(word)) and is_number(word.replace(unit[0], "").strip())
    )
    if 2 * max(units.values(), default=0) > len(sample):
        raise InputError(
            f"column {column.name!r} holds values such as {words[0]!r}; "
            "remove the units, or name the columns to use with --columns"
        )
    return "dates" if _is_date(words[0]) else "text"


def _are_vectors(text: pl.Series) -> bool:
    widths = parsed_lists(text).list.len().fill_null(0)
    return 2 * ((widths == widths.max()) & (widths > 1)).sum() > len(text)


def is_row_id(column: pl.Series) -> bool:
    """Whether these whole numbers count the rows, or hardly repeat and are called an id."""
    if not may_be_row_id(column):
        return False
    if not _is_id_name(column.name):
        return len(column) >= _SURELY_AN_ID
    return (column.cast(pl.Float64) % 1 == 0).all() and column.n_unique() > 0.9 * len(column)


def may_be_row_id(column: pl.Series) -> bool:
    """Whether these values could be part of a column of row ids."""
    return column.dtype.is_numeric() and (
        bool(_is_id_name(column.name))
        or (counts_up(column[:_SURELY_AN_ID].to_numpy()) and counts_up(column.to_numpy()))
    )


def counts_up(values: Array) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(float(values[0]).is_integer() and (np.diff(values) == 1).all())
