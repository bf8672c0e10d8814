"""Reads data, starts, centers and labels from users' files.

`sources` opens a file. Text and spreadsheets pass through `layout`, which finds the header, and
become a `Sheet`, from which `columns` takes the numbers. `table` then deals with missing values
and scaling. An array that needs none of this stays a memory map, and polars is never imported.
`parts` finds the files of data in parts, which `joining` makes one table in a temporary file.
"""

from vericlust.reading.companions import read_centers, read_labels, read_weights, without_companions
from vericlust.reading.layout import Dialect
from vericlust.reading.parts import Paths, describe, is_paths
from vericlust.reading.table import Missing, OnPart, Scale, Scaling, Table, read_table

__all__ = [
    "Dialect",
    "Missing",
    "OnPart",
    "Paths",
    "Scale",
    "Scaling",
    "Table",
    "describe",
    "is_paths",
    "read_centers",
    "read_labels",
    "read_table",
    "read_weights",
    "without_companions",
]
