"""Reads data, starts, centers and labels from users' files.

`parts` finds the files, and `sources` opens each with its format's module. All but arrays become a
`Sheet`, for which `layout` finds the header of text and spreadsheets. `columns` chooses from a
sheet, and `conversion` makes numbers of its cells. `joining` makes parts one table in a temporary
file, and `table` deals with missing values and scaling. An array that needs none of this stays a
memory map, and polars is never imported.

`companions` reads centers, labels and weights for a table. `streaming` reads new rows in batches,
and prepares them as a table was prepared. `memory` and `allowance` refuse what would not fit.
"""

from vericlust.reading.companions import read_centers, read_labels, read_weights, without_companions
from vericlust.reading.layout import Dialect
from vericlust.reading.parts import Paths, describe, is_paths
from vericlust.reading.scaling import Scale, Scaling
from vericlust.reading.streaming import Batch, Preparation, stream_rows, stream_sheets
from vericlust.reading.table import Missing, OnPart, Table, read_table

__all__ = [
    "Batch",
    "Dialect",
    "Missing",
    "OnPart",
    "Paths",
    "Preparation",
    "Scale",
    "Scaling",
    "Table",
    "describe",
    "is_paths",
    "read_centers",
    "read_labels",
    "read_table",
    "read_weights",
    "stream_rows",
    "stream_sheets",
    "without_companions",
]
