"""Reads data, starts, centers and labels from users' files.

`sources` opens a file. Text and spreadsheets pass through `layout`, which finds the header, and
become a `Sheet`, from which `columns` takes the numbers. `table` then deals with missing values
and scaling. An array that needs none of this stays a memory map, and polars is never imported.
"""

from vericlust.reading.companions import read_centers, read_labels, read_weights, without_companions
from vericlust.reading.layout import Dialect
from vericlust.reading.table import Missing, Scale, Scaling, Table, read_table

__all__ = [
    "Dialect",
    "Missing",
    "Scale",
    "Scaling",
    "Table",
    "read_centers",
    "read_labels",
    "read_table",
    "read_weights",
    "without_companions",
]
