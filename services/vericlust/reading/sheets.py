"""A file's cells under their column names, before any column is chosen or converted."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from vericlust.arrays import column_names
from vericlust.reading.cells import Mark, decimal_mark
from vericlust.reading.layout import (
    HEAD_ROWS,
    ROW_NAMES,
    Dialect,
    NoRowsError,
    TableLayout,
)
from vericlust.reading.memory import require_cells
from vericlust.reading.names import fold
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

MAX_COLUMNS = 50_000


@dataclass(frozen=True)
class Sheet:
    """The cells of a file as a frame, with what was learned while reading them."""

    frame: pl.DataFrame
    named: bool
    """False when the names are made up, because the file has none."""
    decimal: Mark = "."
    lines: pl.Series | None = None
    """Each row's number as an editor shows it, if the file has such numbers."""
    notes: list[str] = field(default_factory=list)
    offset: int = 0
    """How many of the file's rows come before these."""
    choices: list[list[str]] = field(default_factory=list)
    """The columns that the format or the user says are the data. Of several, one must be chosen."""
    unchosen: str = ""
    """Why the others are not."""
    picked: str | None = None
    """The column that FILE:COLUMN names."""
    may_have_totals: bool = False
    """Whether these are all the rows of a file that people edit."""
    of_the_data: bool = False
    """Whether labels or weights come from the data's own file."""

    def place(self, row: int) -> str:
        return f"row {self.offset + row}" if self.lines is None else f"line {self.lines[row]}"

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.frame.columns)

    def find(self, wanted: Sequence[str]) -> list[str]:
        """The sheet's spelling of each name. Raises InputError."""
        names = self.frame.columns
        spelling = {fold(name): name for name in reversed(names)} | {name: name for name in names}
        for name in wanted:
            if name not in spelling and fold(name) not in spelling:
                close = difflib.get_close_matches(name, names, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(names)}"
                raise InputError(f"it has no column {name!r}; {hint}")
        return [spelling.get(name) or spelling[fold(name)] for name in wanted]

    def picking(self, column: str | None) -> Sheet:
        if column is None:
            return self
        (name,) = self.find([column])
        return replace(self, picked=name, choices=[[name]], unchosen="not named")

    def with_gaps(self, dialect: Dialect) -> Sheet:
        """Empty the cells that hold one of the user's words for a missing value."""
        if dialect.all_text or not (words := dialect.na_words):
            return self
        columns = [
            each.set(each.str.strip_chars().str.to_lowercase().is_in(words).fill_null(False), None)
            for each in self.frame
            if each.dtype == pl.String and fold(each.name) != fold(dialect.keep_text or "")
        ]
        return replace(self, frame=self.frame.with_columns(columns))

    def for_later_parts(self, dialect: Dialect) -> Dialect:
        """A short part cannot tell by itself whether its first row names the columns."""
        if self.named:
            return replace(dialect, known_names=tuple(self.frame.columns))
        return dialect if self.lines is None else replace(dialect, header=False)

    @classmethod
    def of_cells(
        cls, cells: pl.DataFrame, layout: TableLayout, decimal: Mark, *, totals: bool
    ) -> Sheet:
        """Build a sheet from the rows below a file's header, empty ones included."""
        cells.columns = unique_names(layout.names or [], cells.width)
        kept = _filled_rows(cells)
        lines = pl.Series(kept + (layout.start + 1))
        if lines.is_empty():
            raise NoRowsError("it has a header but no rows")
        notes = list(layout.notes)
        if gaps := lines[-1] - lines[0] + 1 - len(lines):
            notes.append(f"Skipped {counted(gaps, 'empty line')} between the rows.")
        frame = cells if len(kept) == len(cells) else cells[kept]
        return cls(frame, layout.names is not None, decimal, lines, notes, may_have_totals=totals)


def _filled_rows(cells: pl.DataFrame) -> Array:
    """The positions of the rows that are not blank."""
    if any(each.dtype == pl.Float64 and not each.has_nulls() for each in cells):
        return np.arange(len(cells), dtype=np.uint32)
    blank = pl.all_horizontal(
        pl.col(pl.Float64).is_null(), pl.col(pl.String).fill_null("").str.strip_chars() == ""
    )
    return cells.select(~blank).to_series().arg_true().to_numpy()


def stacked(sheets: Sequence[Sheet]) -> Sheet:
    """Parts as one sheet. Raises InputError."""
    filled = [each for each in sheets if len(each.frame)]
    if not filled:
        raise InputError("it has no rows")
    names = filled[0].frame.columns
    try:
        frame = pl.concat([each.frame[each.find(names)] for each in filled], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"its parts do not have the same columns: {error}") from error
    decimal: Mark = "," if any(each.decimal == "," for each in filled) else "."
    return replace(filled[0], frame=frame, decimal=decimal, lines=None, may_have_totals=False)


def within_memory(sheet: Sheet) -> Sheet:
    """Cells that repeat a long text share it, until the first operation copies it for each."""
    text = (each for each in sheet.frame if each.dtype in (pl.String, pl.Categorical, pl.Enum))
    size = sum(each.cast(pl.String).str.len_bytes().cast(pl.Int64).sum() for each in text)
    require_cells(*sheet.frame.shape, 3 * int(size))
    return sheet


def find_mark(cells: pl.DataFrame, usual: Mark) -> Mark:
    """The decimal mark in the columns that are still text. Raises InputError."""
    text = cells.select(pl.col(pl.String))
    samples = (spread_sample(column.filter(column.str.contains("[.,]"))) for column in text)
    return decimal_mark((cell.strip() for sample in samples for cell in sample), usual) or "."


def spread_sample(column: pl.Series) -> pl.Series:
    """A few hundred filled cells, from all along the column."""
    filled = column.drop_nulls()
    return filled.gather_every(len(filled) // HEAD_ROWS + 1)


def require_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns; past {MAX_COLUMNS:,}, save it as NPY")


def unique_names(names: Sequence[str], width: int) -> list[str]:
    """Name the unnamed columns by position, and number the repeats: `a`, `a (2)`."""
    require_width(width)
    seen: Counter[str] = Counter()
    unique = []
    fallbacks = column_names(width)
    if names:
        fallbacks[0] = ROW_NAMES
    for position, fallback in enumerate(fallbacks):
        name = stem = (position < len(names) and names[position]) or fallback
        if name.startswith("^") and name.endswith("$"):  # polars would take it for a pattern.
            name = stem = f"{name} "
        while name in seen:
            seen[stem] += 1
            name = f"{stem} ({seen[stem]})"
        seen[name] = 1
        unique.append(name)
    return unique


def from_array(array: Array) -> Sheet:
    if array.dtype.names:
        require_cells(array.size, len(array.dtype.names))
        return Sheet(pl.from_numpy(array), named=True)
    if array.ndim not in (1, 2):
        raise InputError(f"it must have rows and columns, but its shape is {array.shape}")
    if array.dtype.kind not in "SU" and not np.can_cast(array.dtype, np.float64):
        raise InputError(f"it holds {array.dtype}, neither real numbers nor text")
    require_cells(len(array), array[:1].size)
    table = array.astype(str if array.dtype.kind == "S" else array.dtype.newbyteorder("="))
    table = table[:, None] if table.ndim == 1 else table
    return Sheet(
        pl.DataFrame(dict(zip(unique_names([], table.shape[1]), table.T, strict=True))), False
    )
