"""Turns a sheet's cells into numbers or text."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from vericlust.reading.cells import GROUP_MARKS, MINUS, MISSING, NUMBER, is_number
from vericlust.reading.lists import of_one_width, parsed_lists
from vericlust.reading.memory import require_cells
from vericlust.reading.sheets import Sheet
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

_FLOATS: dict[object, type[np.floating]] = {pl.Float16: np.float16, pl.Float32: np.float32}


def as_text(column: pl.Series) -> pl.Series:
    """Return a column as text without surrounding spaces, and null where a value is missing."""
    text = _stripped(column)
    return text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def with_signs(text: pl.Series) -> pl.Series:
    """Write the negative numbers of ledgers, `(1.5)` and `1.5-`, as `-1.5`."""
    return text.str.replace(r"^\((\d[\d.,' ]*)\)$|^(\d[\d.,' ]*)-$", "-${1}${2}")


def as_ids(column: pl.Series) -> pl.Series:
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**63)).all():
        column = column.cast(pl.Int64)  # An array's ids: 7, not 7.0.
    return _stripped(column).fill_null("")


def _stripped(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise InputError(f"column {column.name!r} holds {column.dtype}, neither numbers nor text")
    return column.cast(pl.String).str.strip_chars()


def item_type(column: pl.Series) -> pl.DataType:
    """The type of the values, within any lists."""
    dtype = column.dtype
    return dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype  # type: ignore[return-value]


def to_numbers(sheet: Sheet, name: str, *, required: bool = False) -> pl.Series:
    """Convert a column. Raises InputError, naming the first cell that is no number nor missing.

    If a user or a model has named the column, it is `required`, and the error suggests no other.
    """
    column = sheet.frame[name]
    if column.dtype in (pl.Boolean, pl.Decimal, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype == pl.String:
        column = _parsed(sheet, column, required)
    if not item_type(column).is_numeric():
        raise InputError(f"column {name!r} cannot be used: it holds {column.dtype}, not numbers")
    return of_one_width(column) if column.dtype.is_nested() else column


def _parsed(sheet: Sheet, column: pl.Series, required: bool) -> pl.Series:
    plain = column
    if sheet.decimal == ",":  # A point then groups thousands, and must not pass for a decimal mark.
        plain = column.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    others = (numbers.is_null() & column.is_not_null()).arg_true()
    text = with_signs(as_text(column.gather(others)))
    stray = ~text.str.contains(NUMBER[sheet.decimal])
    if not stray.any():
        text = text.str.replace_all(GROUP_MARKS[sheet.decimal], "")
        text = text.str.replace_many([",", MINUS], [".", "-"])
        return numbers.scatter(others, text.cast(pl.Float64))
    cells, row = as_text(column), others.filter(stray)[0]
    if (lists := parsed_lists(cells)).count():
        if (broken := (lists.is_null() & cells.is_not_null()).arg_true()).is_empty():
            return lists
        cell = f"{sheet.place(broken[0])}, column {column.name!r}: {cells[broken[0]][:40]!r}"
        raise InputError(f"{cell} is not a list of numbers")
    if cells.drop_nulls().str.to_lowercase().is_in(["true", "false"]).all():
        return (cells.str.to_lowercase() == "true").cast(pl.Float64)
    raise InputError(
        f"{sheet.place(row)}, column {column.name!r}: {column[row][:40]!r} is not a number"
        + (f" with the decimal mark {sheet.decimal!r}" if is_number(column[row]) else "")
        + "; correct it, or call it missing with --na-values"
        + ("" if required else ", or name other columns with --columns")
    )


def float_type(columns: Iterable[pl.Series]) -> np.dtype[np.floating]:
    """The narrowest that holds them all. Whole numbers take float64."""
    types = {_FLOATS.get(item_type(each).base_type(), np.float64) for each in columns}
    return np.result_type(np.float16, *types)


def as_matrix(columns: Sequence[pl.Series]) -> Array:
    """Converted columns side by side, with NaN for gaps. One column of lists is not copied."""
    dtype = float_type(columns)
    own = {2: pl.Float16, 4: pl.Float32, 8: pl.Float64}[dtype.itemsize]
    if not any(each.dtype.is_nested() for each in columns):
        require_cells(len(columns[0]), len(columns))
        frame = pl.DataFrame({str(at): each.cast(own) for at, each in enumerate(columns)})
        return frame.to_numpy(order="c")
    blocks = [
        each.cast(pl.Array(own, each.dtype.size)).to_numpy()
        if isinstance(each.dtype, pl.Array)
        else each.cast(own).to_numpy()[:, None]
        for each in columns
    ]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)
