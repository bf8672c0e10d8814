"""Writes the input table again, with each row's cluster beside it."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from vericlust.reading.sheets import Sheet
from vericlust.results.label_files import with_empty_cells, write_table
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
        write_table(folder / "annotated.parquet", frames)
        return
    # A spreadsheet that takes decimal commas expects semicolons between the cells.
    separator = ";" if first.decimal == "," else ","
    write_table(folder / "annotated.csv", map(_as_cells, frames), separator=separator)


def _annotated(
    sheets: Iterable[Sheet], added: pl.DataFrame, names: list[str]
) -> Iterator[pl.DataFrame]:
    spelling, done = {name.casefold(): name for name in names}, 0
    for sheet in sheets:
        frame = sheet.frame
        own = added.slice(done, len(frame))
        done += len(frame)
        if len(own) < len(frame):
            break
        taken = set(frame.columns)
        renames = {}
        for name in frame.columns:  # A later part may spell a name in another case.
            usual = name if name in names else spelling.get(name.casefold(), name)
            new = name if usual in taken else usual
            while new.casefold() in added.columns or (new != name and new in taken):
                new = f"{new} (input)"
            taken.add(new)
            renames[name] = new
        yield frame.rename(renames).hstack(own)
    if done != len(added):
        raise InputError("the data changed while it was being labelled")


def _as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    cells = frame.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text))
    cells.columns = as_cells(frame.columns)
    return cells
