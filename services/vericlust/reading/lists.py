"""Columns that hold a list of numbers in each cell, such as embeddings."""

import polars as pl

from vericlust.reading.memory import require_memory
from vericlust.reading.names import positions_of
from vericlust_common.errors import InputError
from vericlust_common.kmeans.validation import MAX_COLUMNS


def width_of(column: pl.Series) -> int:
    """How many values the first filled cell holds."""
    filled = column.is_not_null().arg_max() or 0
    return len(column[filled]) if column.dtype.is_nested() and column.count() else 1


def names_of(column: pl.Series) -> list[str]:
    """The column's name or, if it holds lists, one for each position."""
    return (
        positions_of(column.name, width_of(column)) if column.dtype.is_nested() else [column.name]
    )


def of_one_width(column: pl.Series) -> pl.Series:
    """Lists as arrays. Raises InputError."""
    if not 0 < (width := width_of(column)) <= MAX_COLUMNS:
        raise InputError(
            f"column {column.name!r} holds lists of {width:,} values, not 1 to {MAX_COLUMNS:,}"
        )
    # A cell without a list takes no memory until now.
    require_memory(24 * column.null_count() * width, f"the lists of column {column.name!r}")
    if isinstance(column.dtype, pl.Array):
        return column
    lengths = column.list.len()
    if (odd := (lengths != width).arg_true()).len():
        raise InputError(
            f"row {odd[0]}, column {column.name!r}: a list of {lengths[odd[0]]} values "
            f"among lists of {width}"
        )
    return column.list.to_array(width)


def parsed_lists(text: pl.Series) -> pl.Series:
    """Read cells such as `[0.1, 0.2]`, or numpy's `[0.1 0.2]`. Any other cell becomes null."""
    items = text.str.extract(r"(?s)^\[(.*)\]$").str.extract_all(r"[^,\s]+")
    numbers = items.cast(pl.List(pl.Float64), strict=False)
    whole = numbers.list.drop_nulls().list.len() == items.list.len()
    return pl.select(pl.when(whole).then(numbers)).to_series().alias(text.name)
