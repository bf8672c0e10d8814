"""Takes one value for each row of a table, a label or a weight, from a sheet."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from vericlust.arrays import label_columns
from vericlust.reading.cells import fold
from vericlust.reading.columns import as_text, counts_up, is_row_id, to_numbers, why_not_numeric
from vericlust.reading.memory import require_memory
from vericlust.reading.sheets import Sheet
from vericlust.reading.table import Table
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

# As vericlust, R's broom and Spark call the column, and then as people do.
_LABEL_NAMES = ("cluster", ".cluster", "prediction", "cluster_id", "label", "labels")
_WEIGHT_NAMES = ("weight", "weights")


def take_labels(sheet: Sheet, table: Table) -> Array:
    """Take one label for each of the table's rows. Raises InputError."""
    name = _choose_column(sheet, _LABEL_NAMES)
    if why_not_numeric(sheet.frame[name]) is None:
        numbers = _aligned(to_numbers(sheet, name).fill_nan(None), table, sheet, "label")
        if (
            odd := numbers.filter((numbers % 1 != 0) | (numbers.cast(pl.Float64).abs() > 2**62))
        ).len():
            raise InputError(f"{odd[0]} is no label; labels are whole numbers or text")
        return numbers.cast(pl.Int64).to_numpy()
    words = as_text(sheet.frame[name]).str.normalize("NFKC")
    # Only the count can tell whether the first of a list of words was a header.
    if len(words) + 1 in (table.rows_in_file, len(table.rows)) and name in words:
        words = pl.concat([pl.Series([name]), words])
    words = _aligned(words, table, sheet, "label")
    spellings: dict[str, str] = {}
    for word in words.unique(maintain_order=True):
        twin = spellings.setdefault(fold(word).rstrip("."), word)
        if twin != word and len(word) > 2:
            raise InputError(f"the labels {twin!r} and {word!r} may be one; spell them alike")
    longest = max(map(len, words.unique()))
    require_memory(16 * longest * len(words), f"labels of up to {longest:,} characters")
    return words.to_numpy().astype(str)


def take_weights(sheet: Sheet, table: Table) -> Array:
    """Take one weight for each of the table's rows. Raises InputError."""
    numbers = to_numbers(sheet, _choose_column(sheet, _WEIGHT_NAMES)).fill_nan(None)
    return _aligned(numbers, table, sheet, "weight").to_numpy().astype(np.float64)


def repeats_of_labels(table: Table, labels: Array) -> list[str]:
    """Find the data columns that repeat the labels, however they number the clusters.

    As a feature, such a column would make any labels look right.
    """
    found = set(label_columns(table.rows, labels))
    for at, name in enumerate(table.columns):
        own = _as_in_file(table, at)
        # A name settles what the values leave open, such as a single cluster.
        if fold(name) in _LABEL_NAMES:
            pairs = pl.DataFrame({"own": table.rows[own, at], "given": labels[own]}).unique()
            if all(column.is_unique().all() for column in pairs):
                found.add(at)
        elif not isinstance(own, slice) and label_columns(table.rows[own, at, None], labels[own]):
            found.add(at)
    return [table.columns[at] for at in sorted(found)]


def repeats_of_weights(table: Table, weights: Array) -> list[str]:
    """Find the data columns that repeat the weights.

    Weights that are all the same can be told from a constant column only by its name.
    """
    found, vary = [], weights.min() < weights.max()
    for at, name in enumerate(table.columns):
        own, slack = _as_in_file(table, at), 1e-6 if table.scaling else 0
        values, given = table.rows[own, at], weights[own]
        scale = table.scaling.of_columns([at]).apply if table.scaling else np.asarray
        if (vary or fold(name) in _WEIGHT_NAMES) and all(
            np.allclose(values[:end], scale(given[:end]), 1e-6, slack)
            for end in (1, None)  # The first row rules out most columns.
        ):
            found.append(name)
    return found


def _as_in_file(table: Table, at: int) -> Array | slice:
    """The rows in which this column holds the file's value, and no median."""
    if table.filled is None or not table.filled[:, at].any():
        return slice(None)
    return ~table.filled[:, at]


def _choose_column(sheet: Sheet, known: Sequence[str]) -> str:
    """The column with a `known` name, or else the only one apart from row numbers."""
    names = [each.name for each in sheet.frame if why_not_numeric(each) != "empty"]
    if names and fold(names[0]) not in known and why_not_numeric(sheet.frame[names[0]]) is None:
        first = to_numbers(sheet, names[0])
        flat = not first.dtype.is_nested()
        if flat and fold(first.name) == "row" and (first.diff() < 0).any():
            raise InputError(f"its rows are out of order; sort them by {first.name!r}")
        if is_row_id(first) or (flat and len(names) > 1 and counts_up(first.to_numpy())):
            names = names[1:]
    # Spaces cut labels such as "group 1" in two, and the first half says nothing.
    varying = [name for name in names if sheet.frame[name].n_unique() > 1]
    named = [name for wanted in known for name in names if fold(name) == wanted]
    if not named and len(varying or names) != 1:
        raise InputError(
            f"it must have one column, or one named {known[0]!r}, "
            f"but it has {listed(names) or 'none apart from row numbers'}"
        )
    name = (named or varying or names)[0]
    if sheet.frame[name].dtype.is_nested():
        raise InputError(f"column {name!r} holds lists, not one value for each row")
    return name


def _aligned(values: pl.Series, table: Table, sheet: Sheet, noun: str) -> pl.Series:
    """Match values to the table's rows, given one for each row of the file or for each kept row."""
    positions = table.positions
    expected = (table.rows_in_file, len(positions))
    one_more = len(values) not in expected and len(values) - 1 in expected
    if one_more and sheet.lines is not None and not sheet.named and values[0] in (0, "0"):
        table.notes.append(f"Took the 0 above the {noun}s for the header that pandas writes.")
        values = values[1:]
    if len(values) == table.rows_in_file:
        values = values.gather(positions)
    elif len(values) != len(positions):
        header = f" below the header {values.name!r}" if sheet.named else ""
        raise InputError(
            f"it has {counted(len(values), noun)}{header}, "
            f"but the data has {counted(table.rows_in_file, 'row')}"
        )
    if values.has_nulls():
        raise InputError(f"row {positions[values.is_null().arg_true()[0]]} has no {noun}")
    return values
