"""A file's cells under their column names, before any column is chosen or converted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from vericlust.arrays import column_names
from vericlust.reading.cells import Mark, decimal_mark
from vericlust.reading.layout import HEAD_ROWS, Dialect, NoRowsError, TableLayout, find_layout
from vericlust.reading.memory import read_in_child, require_cells
from vericlust.reading.totals import named_total
from vericlust.wording import counted
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

MAX_COLUMNS = 50_000
_SPARK_VECTOR = ["type", "size", "indices", "values"]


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

    def __post_init__(self) -> None:
        # Cells that repeat a long text share it, until the first operation copies it for each.
        text = self.frame.select(pl.col(pl.String, pl.Categorical, pl.Enum))
        size = sum(each.cast(pl.String).str.len_bytes().cast(pl.Int64).sum() for each in text)
        require_cells(*self.frame.shape, 3 * int(size))

    def place(self, row: int) -> str:
        return f"row {self.offset + row}" if self.lines is None else f"line {self.lines[row]}"

    def for_later_parts(self, dialect: Dialect) -> Dialect:
        """A short part cannot tell by itself whether its first row names the columns."""
        if self.named:
            return replace(dialect, known_names=tuple(self.frame.columns))
        return dialect if self.lines is None else replace(dialect, header=False)

    @classmethod
    def of_cells(cls, cells: pl.DataFrame, layout: TableLayout, decimal: Mark) -> Sheet:
        """Build a sheet from the rows below a file's header, empty ones included."""
        cells.columns = unique_names(layout.names or [], cells.width)
        blank = pl.all_horizontal(
            pl.col(pl.Float64).is_null(), pl.col(pl.String).fill_null("").str.strip_chars() == ""
        )
        keep = ~cells.select(blank).to_series()
        lines = keep.arg_true() + layout.start + 1
        if lines.is_empty():
            raise NoRowsError("it has a header but no rows")
        notes = list(layout.notes)
        if gaps := lines[-1] - lines[0] + 1 - len(lines):
            notes.append(f"Skipped {counted(gaps, 'empty line')} between the rows.")
        frame = cells if keep.all() else cells.filter(keep)
        if (total := named_total(frame)) is not None:
            raise InputError(f"line {lines[total]} holds totals, not data; remove it")
        return cls(frame, layout.names is not None, decimal, lines, notes)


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
        fallbacks[0] = "index"  # pandas and R leave the name of their row numbers blank.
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


def read_parquet(source: Path | bytes) -> Sheet:
    with _parquet_errors():
        scan = pl.scan_parquet(source, glob=False)
        schema = scan.collect_schema()
        require_cells(scan.select(pl.len()).collect().item(), len(schema))
    fixed = [t.is_numeric() or t.is_temporal() or t == pl.Boolean for t in schema.dtypes()]
    columns = _parquet_columns(source, [at for at, flag in enumerate(fixed) if flag])
    # Only reading tells how large text and lists are.
    if others := [at for at, flag in enumerate(fixed) if not flag]:
        columns |= read_in_child(_parquet_columns, source, others, hint="save fewer rows")
    return Sheet(_with_spark_vector(pl.DataFrame([columns[name] for name in schema])), named=True)


def _parquet_columns(source: Path | bytes, positions: list[int]) -> dict[str, pl.Series]:
    with _parquet_errors():
        return pl.scan_parquet(source, glob=False).select(pl.nth(positions)).collect().to_dict()


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"it is not a readable Parquet file: {error}") from error


def _with_spark_vector(frame: pl.DataFrame) -> pl.DataFrame:
    """Spark's dense `features` as lists, unless the columns that they were made of are there."""
    vector = frame.get_column("features", default=pl.Series())
    if vector.dtype != pl.Struct or vector.struct.fields != _SPARK_VECTOR:
        return frame
    numeric = {column.name for column in frame if column.dtype.is_numeric()}
    if numeric - {"id", "prediction"} or not vector.struct["indices"].is_null().all():
        return frame
    return frame.with_columns(features=vector.struct["values"])


def read_workbook(source: Path | bytes, part: str | None, dialect: Dialect) -> Sheet:
    """Read the sheet named `part`, or else the one that holds most numbers."""
    import fastexcel

    try:
        book = fastexcel.read_excel(source if isinstance(source, bytes) else source.read_bytes())
        if part is not None and part not in book.sheet_names:
            raise InputError(f"it has no sheet {part!r}, only {', '.join(book.sheet_names)}")
        load = partial(book.load_sheet, header_row=None, skip_rows=0)
        numbers = {
            name: load(name, dtypes="float").to_polars()
            for name in (book.sheet_names if part is None else [part])
        }
        name = max(numbers, key=lambda name: sum(column.count() for column in numbers[name]))
        text = load(name, dtypes="string").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(
            "it is neither a readable workbook nor an NPZ; unzip a zipped file"
        ) from error
    cells = pl.DataFrame(list(map(_with_all_digits, text, numbers[name])))
    head = [[(cell or "").strip() for cell in row] for row in cells.head(HEAD_ROWS).rows()]
    layout = find_layout(head, dialect)
    body = cells.slice(layout.start)
    sheet = Sheet.of_cells(body, layout, dialect.decimal or find_mark(body, "."))
    if part is None and len(book.sheet_names) > 1:
        sheet.notes.append(f"Read the sheet {name!r}; name another as FILE:SHEET.")
    return sheet


def _with_all_digits(text: pl.Series, exact: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel rounds away when it turns numbers into text."""
    rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, text)
