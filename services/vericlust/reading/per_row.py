"""Takes one value for each row of a table, a label or a weight, from a sheet."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from vericlust.reading.columns import counts_up, is_row_id, why_not_numeric
from vericlust.reading.conversion import as_ids, as_text, to_numbers
from vericlust.reading.layout import ROW_NAMES
from vericlust.reading.memory import require_memory
from vericlust.reading.names import fold
from vericlust.reading.repeats import LABEL_NAMES, WEIGHT_NAMES
from vericlust.reading.sheets import Sheet
from vericlust.reading.streaming import stream_sheets
from vericlust.reading.table import Table
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array


def take_labels(sheet: Sheet, table: Table) -> Array:
    """Take one label for each of the table's rows. Raises InputError."""
    name = _choose_column(sheet, table, LABEL_NAMES, "labels")
    if why_not_numeric(sheet.frame[name]) is None:
        numbers = _aligned(_numbers(sheet, name), table, sheet, "label")
        odd = numbers.filter((numbers % 1 != 0) | (numbers.cast(pl.Float64).abs() > 2**62))
        if len(odd):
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
    numbers = _numbers(sheet, _choose_column(sheet, table, WEIGHT_NAMES, "weights"))
    return _aligned(numbers, table, sheet, "weight").to_numpy().astype(np.float64)


def _numbers(sheet: Sheet, name: str) -> pl.Series:
    if (numbers := to_numbers(sheet, name)).dtype.is_nested():
        raise InputError(f"column {name!r} holds lists, not one value for each row")
    return numbers.fill_nan(None)


def _choose_column(sheet: Sheet, table: Table, known: Sequence[str], noun: str) -> str:
    """The column that was picked or has a `known` name, or else the only one but the rows' ids."""
    if sheet.picked:
        return sheet.picked
    key = _id_column(sheet, table)
    filled = [each for each in sheet.frame if each.name != key and each.count()]
    found = [each for wanted in known for each in filled if fold(each.name) == wanted][:1]
    if not found:
        with_ids = filled and key is None and _names_rows(filled[0], alone=len(filled) == 1)
        others = filled[1:] if with_ids else filled
        # Spaces cut labels such as "group 1" in two, and the first half says nothing.
        found = [each for each in others if each.n_unique() > 1] or others
    if not found:
        raise InputError(f"it has no {noun}, only the rows' numbers or ids")
    if len(found) > 1:
        raise InputError(
            f"it has {listed([each.name for each in filled])}, but none named {known[0]!r}; "
            f"say which column holds the {noun}, as in FILE:{found[-1].name}"
        )
    if len(filled) > 1 and sheet.named:
        table.notes.append(f"Took the {noun} from {found[0].name}; name another as FILE:COLUMN.")
    return found[0].name


def _names_rows(column: pl.Series, *, alone: bool) -> bool:
    if fold(column.name) in (ROW_NAMES, "row") or is_row_id(column):
        return True
    if column.dtype == pl.String:
        return not alone and column.n_unique() == len(column)
    return not alone and column.dtype.is_numeric() and counts_up(column.to_numpy())


def _id_column(sheet: Sheet, table: Table) -> str | None:
    """The sheet's column of the table's ids. R's row names have no name to be known by."""
    if table.id_column is None or not table.ids:
        return None
    if sheet.named and fold(table.id_column) not in LABEL_NAMES and sheet.has(table.id_column):
        return sheet.find([table.id_column])[0]
    names = sheet.frame.get_column(ROW_NAMES, default=pl.Series([0]))
    return ROW_NAMES if why_not_numeric(names) == "text" and table.ids[0] in names else None


def _aligned(values: pl.Series, table: Table, sheet: Sheet, noun: str) -> pl.Series:
    """Match values to the table's rows: by id, or as one for each row of the file or kept row."""
    positions = table.positions
    if (key := _id_column(sheet, table)) and len(values) == len(sheet.frame):
        values = _joined(values, sheet, key, table, noun)
    else:
        _require_same_order(sheet, table, values.name)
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
        row = int(positions[values.is_null().arg_true()[0]])
        raise InputError(f"row {row}{f' ({table.ids[row]})' if table.ids else ''} has no {noun}")
    return values


def _joined(values: pl.Series, sheet: Sheet, key: str, table: Table, noun: str) -> pl.Series:
    # labels.csv puts an apostrophe before an id that looks like a formula.
    own, wanted = (
        as_ids(each).str.strip_prefix("'")
        for each in (sheet.frame[key], pl.Series(list(table.ids or ())))
    )
    if own.equals(wanted) or own.equals(wanted.gather(table.positions)):
        return values
    for faults, fault in (
        (~own.is_first_distinct(), "repeated"),
        (~own.is_in(wanted.implode()), "not in the data"),
    ):
        if faults.any():
            row = faults.arg_true()[0]
            raise InputError(f"{sheet.place(row)}: the {key} {own[row]!r} is {fault}")
    table.notes.append(f"Joined the {noun}s to the rows on {key}.")
    places = wanted.replace_strict(own, pl.int_range(len(own), eager=True), default=None)
    return values.gather(places)


def _require_same_order(sheet: Sheet, table: Table, values: str) -> None:
    """Refuse a file that shows by its row numbers or ids that it is in another order."""
    if not sheet.named or sheet.of_the_data:
        return
    first = sheet.frame.to_series()
    numbered = fold(first.name) == "row" and why_not_numeric(first) is None
    if numbered and (_numbers(sheet, first.name).diff() < 0).any():
        raise InputError(f"its rows are out of order; sort them by {first.name!r}")
    shared = sheet.find([name for name in table.left_out if sheet.has(name)])
    ids = [each for each in map(sheet.frame.get_column, shared) if _may_be_ids(each, values)]
    # The table has not kept these columns, and a pipe cannot be read again.
    if not ids or not table.paths or any(Path(each).is_fifo() for each in table.paths):
        return
    name, own = ids[0].name, as_ids(ids[0])
    parts = stream_sheets(table.paths, member=table.member, dialect=table.dialect)
    theirs = pl.concat([as_ids(part.frame[part.find([name])[0]]) for part in parts])
    if not own.equals(theirs) and own.sort().equals(theirs.sort()):
        raise InputError(
            f"it has the data's values of {name!r} in another order; pass --id {name} to join "
            "on them or, if its rows are in the data's order all the same, remove that column"
        )


def _may_be_ids(column: pl.Series, values: str) -> bool:
    plain = column.dtype.is_numeric() or column.dtype == pl.String
    return plain and column.name != values and column.n_unique() == len(column)
