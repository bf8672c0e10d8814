"""The argument and the options that say which data to read, and how."""

import csv
import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

import typer

from vericlust.cli.options import option, tell
from vericlust.cli.progress import reading_progress
from vericlust.job_inputs import Inputs, read_inputs
from vericlust.reading import (
    Dialect,
    Missing,
    Scale,
    Table,
    describe,
)
from vericlust.reading.cells import Mark, is_number
from vericlust.reading.names import abridged
from vericlust.results.sources import Reading
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError

_PANEL = "Reading the data"
_NAMED_COLUMNS = 40
_MARKS: dict[str | None, Mark] = {"point": ".", "comma": ","}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class DataOptions:
    """The data file, and the options that say how to read it."""

    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...",
            help="CSV, TSV or spaced text, Parquet, xlsx, JSON Lines, ARFF, LAS, NPY, NPZ, fvecs "
            "or safetensors, gzipped or not: files, folders, globs or s3:// prefixes. FILE:NAME "
            "picks a sheet, an array or a column, and - reads standard input. For a job, @NAME is "
            "a dataset.",
        ),
    ]
    columns: Annotated[
        str | None,
        option("The columns to use, instead of all numeric ones.", panel=_PANEL, metavar="A,B"),
    ] = None
    id_column: Annotated[
        str | None,
        option(
            "The rows' ids: kept in labels.csv, and used to join labels and weights.",
            "--id",
            panel=_PANEL,
            metavar="COLUMN",
        ),
    ] = None
    missing: Annotated[Missing, option("What to do about missing values.", panel=_PANEL)] = "refuse"
    na_values: Annotated[
        list[str] | None,
        option("Texts or numbers that also mean a missing value.", panel=_PANEL, metavar="A,B"),
    ] = None
    scale: Annotated[
        Scale,
        option(
            "Put the columns on one scale: by mean and variance, by median and quartiles, or "
            "by mean and variance after log(1 + x).",
            panel=_PANEL,
        ),
    ] = "none"
    header: Annotated[
        bool | None,
        option("Whether a row names the columns.", "--header/--no-header", panel=_PANEL),
    ] = None
    separator: Annotated[
        str | None, option("One character, tab or space.", panel=_PANEL, metavar="CHAR")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, option("The decimal mark.", panel=_PANEL)
    ] = None
    encoding: Annotated[
        str | None, option("The data file's encoding, if not UTF-8.", panel=_PANEL, metavar="NAME")
    ] = None
    keep_totals: Annotated[
        bool, option("A last row that looks like totals is data.", "--keep-totals", panel=_PANEL)
    ] = False

    @property
    def name(self) -> str:
        return describe(self.data)

    def dataset(self) -> str:
        """The "@NAME" that DATA is, unless a file has that name. Raises InputError."""
        named = [each for each in self.data if each.startswith("@") and not Path(each).exists()]
        if not named:
            return ""
        if len(self.data) > 1:
            raise InputError(f"the dataset {named[0]} cannot be joined with other data")
        for each in fields(DataOptions):
            if each.name != "data" and (value := getattr(self, each.name)) != each.default:
                word = each.name.removesuffix("_column").replace("_", "-")
                flag = f"--{'no-' * (value is False)}{word}"
                raise InputError(
                    f"{flag} cannot be used with {named[0]}, which was read when it was added; "
                    "give the option to `vericlust dataset add`"
                )
        return named[0]

    def read(self) -> Table:
        """Read the data, and tell the user how it was understood. Raises InputError."""
        return self.read_with().table

    def read_with(self, *, labels: str | None = None, weights: str | None = None) -> Inputs:
        """Read the data with its labels and weights. Raises InputError."""
        reading = self.reading()
        with reading_progress() as on_part:
            inputs = read_inputs(
                reading, self.data, labels=labels, weights=weights, on_part=on_part
            )
        table = inputs.table
        shape = f"{counted(len(table.rows), 'row')} of {counted(len(table.columns), 'column')}"
        used = listed(abridged(table.columns), _NAMED_COLUMNS)
        tell("\n".join([f"Read {shape} from {self.name}: {used}.", *table.notes]))
        return inputs

    def reading(self) -> Reading:
        """Collect the options with which to read the file. Raises InputError."""
        dialect = self._dialect()
        return Reading(
            columns=self._wanted_columns(),
            columns_named=self.columns is not None,
            id_column=self.id_column,
            missing=self.missing,
            scale=self.scale,
            separator=dialect.separator,
            decimal=dialect.decimal,
            header=dialect.header,
            encoding=dialect.encoding,
            na_values=self._na_values(),
            keep_totals=self.keep_totals,
        )

    def _wanted_columns(self) -> list[str] | None:
        if self.columns is not None and not split_items(self.columns):
            raise InputError("--columns names no column")
        return None if self.columns is None else split_items(self.columns)

    def _na_values(self) -> list[str]:
        for each in self.na_values or ():
            if "," in each and is_number(each):
                raise InputError(
                    f"--na-values {each} may be one number or several; write one with a decimal "
                    "point, and give the option once for each of several"
                )
        return [item for each in self.na_values or () for item in split_items(each)]

    def _dialect(self) -> Dialect:
        separator = self.separator and _SEPARATORS.get(self.separator.lower(), self.separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(f"--separator must be one character, tab or space, not {separator!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"--encoding: there is no text encoding {self.encoding!r}") from error
        return Dialect(separator, _MARKS.get(self.decimal), self.header, self.encoding or None)


def split_items(text: str) -> list[str]:
    """Split a list at its commas. An item with a comma in it is quoted, as in a CSV file."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]
