"""Chooses the columns of a sheet that are worth clustering, and turns them into numbers."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from vericlust.reading.cells import GROUP_MARKS, MINUS, MISSING, NUMBER, fold, is_number, is_word
from vericlust.reading.memory import require_cells
from vericlust.reading.sheets import Sheet, spread_sample
from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_common.kmeans.validation import MAX_COLUMNS
from vericlust_common.protocol.payloads import Array

_SURELY_AN_ID = 20  # So many rows that count up by one are no measurement, whatever their name.
_is_id_name = re.compile(
    r"(?i:^(id|idx|index|row|no\.?|nr\.?|#|unnamed: 0|__index_level_0__)$|[ _.-](id|no\.?)$)"
    r"|[a-z](Id|ID)$"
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
    if wanted is None:
        ids = [name for name, column in chosen.items() if is_row_id(column)]
        for name in ids[: len(chosen) - 1]:
            left_out[name] = "a row id"
            del chosen[name]
    require_some(list(chosen), left_out)
    flat = [part for parts in flattened(chosen).values() for part in parts]
    return Numbers(as_matrix(flat), [part.name for part in flat], left_out)


def numeric_columns(
    sheet: Sheet, wanted: Sequence[str] | None, *, skip: str | None
) -> tuple[dict[str, pl.Series], dict[str, str]]:
    """The columns as numbers, ids included, and why the others are not. Raises InputError."""
    if wanted is not None:
        sheet = _with_list_parts(sheet, wanted)
        return {name: to_numbers(sheet, name) for name in find_columns(sheet, wanted)}, {}
    reasons = {each.name: why_not_numeric(each) for each in sheet.frame if each.name != skip}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return {name: to_numbers(sheet, name) for name in reasons if name not in left_out}, left_out


def require_some(chosen: list[str], left_out: dict[str, str]) -> None:
    if not chosen:
        found = listed([f"{name} ({reason})" for name, reason in left_out.items()])
        raise InputError(f"it has no numeric column to cluster: {found or 'only the id'}")


def flattened(chosen: dict[str, pl.Series]) -> dict[str, list[pl.Series]]:
    """Each column by itself or, if it holds lists, as one for each position. Raises InputError."""
    require_cells(max(map(len, chosen.values()), default=0), sum(map(_width, chosen.values())))
    return {name: _spread(column) for name, column in chosen.items()}


def as_matrix(flat: list[pl.Series]) -> Array:
    """Of float32 if every column is, and else of float64."""
    dtype = pl.Float32 if all(part.dtype == pl.Float32 for part in flat) else pl.Float64
    frame = pl.DataFrame({str(at): part.cast(dtype) for at, part in enumerate(flat)})
    return frame.to_numpy(order="c")


def take_ids(sheet: Sheet, name: str) -> Iterable[str]:
    column = sheet.frame[name]
    if column.dtype.is_float() and (column % 1 == 0).all():  # An array's ids: 7, not 7.0.
        column = column.cast(pl.Int64)
    return _stripped(column).fill_null("")


def find_columns(sheet: Sheet, wanted: Sequence[str]) -> list[str]:
    """The sheet's spelling of each name. Raises InputError."""
    names = sheet.frame.columns
    spelling = {fold(name): name for name in reversed(names)} | {name: name for name in names}
    found = []
    for name in wanted:
        match = spelling.get(name) or spelling.get(fold(name))
        if match is None:
            close = difflib.get_close_matches(name, names, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(names)}"
            raise InputError(f"it has no column {name!r}; {hint}")
        found.append(match)
    if len(set(found)) < len(found):
        raise InputError(f"a column is named twice in {listed(wanted)}")
    return found


def has_column(sheet: Sheet, name: str, *, by_position: bool = False) -> bool:
    """`by_position` counts only the names that the reader made up, such as `x3` and `e[3]`."""
    stem, _, position = name.removesuffix("]").rpartition("[")
    if by_position and stem:
        lists = (each for each in sheet.frame if each.dtype.is_nested())
        return any(fold(each.name) == fold(stem) and _width(each) > int(position) for each in lists)
    return not (by_position and sheet.named) and fold(name) in map(fold, sheet.frame.columns)


def why_not_numeric(column: pl.Series) -> str | None:
    """Say why a column is not numeric, or return None. Raises InputError.

    A few stray words do not keep a column of numbers from counting as numeric.
    """
    if column.null_count() == len(column):
        return "empty"
    dtype = column.dtype.inner if isinstance(column.dtype, pl.List | pl.Array) else column.dtype
    if dtype.is_numeric():
        return "empty" if column.dtype.is_float() and column.is_nan().all() else None
    if column.dtype != pl.String:
        return "dates" if dtype.is_temporal() else "not numbers"
    cells = spread_sample(as_text(column)).to_list()
    words = list(filter(is_word, cells))
    if not cells:
        return "empty"
    if 2 * len(words) <= len(cells):
        return None
    units = Counter(
        unit[0]
        for word in words
        if (unit := _UNIT.search(word)) and is_number(word.replace(unit[0], "").strip())
    )
    if 2 * max(units.values(), default=0) > len(cells):
        raise InputError(
            f"column {column.name!r} holds values such as {words[0]!r}; "
            "remove the units, or name the columns to use with --columns"
        )
    return "dates" if _is_date(words[0]) else "text"


def as_text(column: pl.Series) -> pl.Series:
    """Return a column as text without surrounding spaces, and null where a value is missing."""
    text = _stripped(column)
    return text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _stripped(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise InputError(f"column {column.name!r} holds {column.dtype}, neither numbers nor text")
    return column.cast(pl.String).str.strip_chars()


def to_numbers(sheet: Sheet, name: str) -> pl.Series:
    """Convert a column. Raises InputError, naming the first cell that is no number nor missing."""
    column = sheet.frame[name]
    if column.dtype in (pl.Boolean, pl.Decimal, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype != pl.String:
        if not column.dtype.is_numeric() and (reason := why_not_numeric(column)):
            raise InputError(f"column {name!r} cannot be used ({reason})")
        return column
    plain = column
    if sheet.decimal == ",":  # A point then groups thousands, and must not pass for a decimal mark.
        plain = column.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    others = (numbers.is_null() & column.is_not_null()).arg_true()
    text = as_text(column.gather(others))
    stray = ~text.str.contains(NUMBER[sheet.decimal])
    if stray.any():
        truths = as_text(column).str.to_lowercase()
        if truths.drop_nulls().is_in(["true", "false"]).all():
            return (truths == "true").cast(pl.Float64)
        row = others.filter(stray)[0]
        raise InputError(
            f"{sheet.place(row)}, column {name!r}: {column[row][:40]!r} is not a number"
            + (f" with the decimal mark {sheet.decimal!r}" if is_number(column[row]) else "")
            + "; correct it, or name the columns to use with --columns"
        )
    text = text.str.replace_all(GROUP_MARKS[sheet.decimal], "")
    return numbers.scatter(others, text.str.replace_many([",", MINUS], [".", "-"]).cast(pl.Float64))


def is_row_id(column: pl.Series) -> bool:
    """Whether these whole numbers count the rows, or hardly repeat and are called an id."""
    if not column.dtype.is_numeric():
        return False
    if _is_id_name(column.name):
        return bool((column.cast(pl.Float64) % 1 == 0).all()) and column.n_unique() > 0.9 * len(
            column
        )
    return (
        len(column) >= _SURELY_AN_ID
        and counts_up(column[:_SURELY_AN_ID].to_numpy())
        and counts_up(column.to_numpy())
    )


def may_be_row_id(column: pl.Series) -> bool:
    """Whether these values could be part of a column of row ids."""
    if not column.dtype.is_numeric():
        return False
    return bool(_is_id_name(column.name)) or (
        counts_up(column[:_SURELY_AN_ID].to_numpy()) and counts_up(column.to_numpy())
    )


def counts_up(values: Array) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(float(values[0]).is_integer() and (np.diff(values) == 1).all())


def _with_list_parts(sheet: Sheet, wanted: Sequence[str]) -> Sheet:
    """Add `e[0]`, `e[1]`, ... if one of them is wanted from a column of lists `e`."""
    stems = {fold(name).rpartition("[")[0] for name in wanted if name not in sheet.frame}
    parts = [part for each in sheet.frame if fold(each.name) in stems for part in _spread(each)]
    return replace(sheet, frame=sheet.frame.with_columns(parts))


def _width(column: pl.Series) -> int:
    """How many values the first filled cell holds."""
    filled = column.is_not_null().arg_max() or 0
    return len(column[filled]) if column.dtype.is_nested() and column.count() else 1


def _spread(column: pl.Series) -> list[pl.Series]:
    """A column of lists, such as embeddings, as one column for each position."""
    if not isinstance(column.dtype, pl.List | pl.Array):
        return [column]
    if (width := _width(column)) > MAX_COLUMNS:
        raise InputError(
            f"column {column.name!r} holds lists of {width:,} values; the limit is {MAX_COLUMNS:,}"
        )
    require_cells(len(column), width)
    if isinstance(column.dtype, pl.List):
        lengths = column.list.len()
        if (odd := (lengths != width).arg_true()).len():
            raise InputError(
                f"row {odd[0]}, column {column.name!r}: a list of {lengths[odd[0]]} values "
                f"among lists of {width}"
            )
        column = column.list.to_array(width)
    parts = column.arr.to_struct().struct.unnest()
    return [part.alias(f"{column.name}[{at}]") for at, part in enumerate(parts)]
