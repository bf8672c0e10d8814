"""Writes the input table again, with each row's cluster beside it."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from vericlust.reading.sheets import Sheet
from vericlust.results.label_files import with_empty_cells, write_csv, write_parquet
from vericlust.results.sources import as_cells
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^ *[-+]?[0-9., ]*([eE][-+]?[0-9]+)?%? *$"


def write_annotated(folder: Path, sheets: Iterable[Sheet], added: dict[str, Array]) -> None:
    """Write annotated.csv or, if the input has types that text would lose, annotated.parquet.

    `added` has one value for each row of the input. Raises InputError.
    """
    sheets = iter(sheets)
    first = next(sheets)
    frames = _annotated(chain([first], sheets), with_empty_cells(added), first.frame.columns)
    if first.lines is None:
        write_parquet(folder / "annotated.parquet", frames)
        return
    # A spreadsheet that takes decimal commas expects semicolons between the cells.
    separator = ";" if first.decimal == "," else ","
    with (folder / "annotated.csv").open("wb") as stream:
        write_csv(stream, map(_as_cells, frames), separator)


def _annotated(
    sheets: Iterable[Sheet], added: pl.DataFrame, names: list[str]
) -> Iterator[pl.DataFrame]:
    header: list[str] = []
    done = 0
    for name in names:
        while name.casefold() in added.columns or name in header:
            name = f"{name} (input)"
        header.append(name)
    for sheet in sheets:
        frame, own = _in_columns(sheet.frame, names), added.slice(done, len(sheet.frame))
        done += len(frame)
        if len(own) < len(frame):
            break
        yield frame.rename(dict(zip(names, header, strict=True))).hstack(own)
    if done != len(added):
        raise InputError("the data changed while it was being labelled")


def _in_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """A later part may have the first one's columns in another order or case, or lack some."""
    if frame.columns == names:
        return frame
    spelling = {name.casefold(): name for name in names} | {name: name for name in names}
    columns = {}
    for column in frame:
        name = spelling.get(column.name) or spelling.get(column.name.casefold())
        if name is None and column.null_count() < len(column):
            raise InputError(f"only a later part has the column {column.name!r}; annotate it alone")
        columns[name] = column
    absent = pl.Series([None] * len(frame))
    return pl.DataFrame({name: columns.get(name, absent) for name in names})


def _as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    cells = frame.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text))
    cells.columns = as_cells(frame.columns)
    return cells
