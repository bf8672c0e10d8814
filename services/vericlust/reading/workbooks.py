"""Reads one sheet of a workbook."""

from functools import partial

import fastexcel
import polars as pl

from vericlust.reading.layout import HEAD_ROWS, Dialect, find_layout
from vericlust.reading.memory import Source
from vericlust.reading.sheets import Sheet, find_mark, within_memory
from vericlust.wording import listed
from vericlust_common.errors import InputError


def read_workbook(source: Source, member: str | None, dialect: Dialect) -> Sheet:
    """`member` is SHEET, SHEET:COLUMN or COLUMN. By default, read the sheet with most numbers."""
    try:
        book = fastexcel.read_excel(source if isinstance(source, bytes) else source.read_bytes())
        title, _, rest = (member or "").partition(":")
        part, column = (title, rest or None) if title in book.sheet_names else (None, member)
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
    body = within_memory(Sheet(cells, named=False)).frame.slice(layout.start)
    sheet = Sheet.of_cells(
        body, layout, dialect.decimal or find_mark(body, "."), totals=not dialect.keep_totals
    )
    if part is None and column is not None and not sheet.has(column):
        raise InputError(
            f"it has no sheet or column {column!r}; its sheets are {listed(book.sheet_names)}"
        )
    if part is None and len(book.sheet_names) > 1:
        sheet.notes.append(f"Read the sheet {name!r}; name another as FILE:SHEET.")
    return sheet.picking(column)


def _with_all_digits(text: pl.Series, exact: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel rounds away when it turns numbers into text."""
    rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, text)
