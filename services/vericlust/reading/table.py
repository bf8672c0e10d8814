"""The data of a job: numeric columns, with missing values dealt with, and scaled if asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from vericlust.arrays import as_rows, column_names, sample_positions
from vericlust.reading.ids import Ids
from vericlust.reading.layout import Dialect
from vericlust.reading.parts import Paths, as_texts, describe, find_parts
from vericlust.reading.scaling import Scale, Scaling, by_columns, fit_scaling
from vericlust.reading.sources import as_sheet, blaming, load
from vericlust.reading.spilling import by_blocks
from vericlust.wording import counted, listed
from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

Missing = Literal["refuse", "drop", "median"]

OnPart = Callable[[int, int], None]
"""Is told how many parts have been read, and how many there are."""

_DOMINANT_SHARE = 0.9


@dataclass(frozen=True)
class Table:
    """The rows to cluster, with their column names and ids and all that was done to them."""

    rows: Array
    """Finite floats, scaled if `scaling` is set."""
    columns: list[str]
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of the file's other columns is not used."""
    notes: list[str] = field(default_factory=list)
    """Whatever the user should know about how the file was read."""
    kept: Array | None = None
    """For each row of the file, whether it is in `rows`. None if all are."""
    scaling: Scaling | None = None
    id_column: str | None = None
    ids: Ids | None = None
    """One for each row of the file."""
    filled: Array | None = None
    """For each value of `rows`, whether it is a median that was filled in. None if none is."""
    fills: Array | None = None
    """Under `--missing median`, every column's median, in the input's units."""
    paths: Sequence[str] = ()
    """With `member` and `dialect`, what it takes to read the files again."""
    member: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    spilled: bool = False
    """Whether the rows lie in a temporary file, where what is made of them belongs too."""

    @property
    def rows_in_file(self) -> int:
        return len(self.rows if self.kept is None else self.kept)

    @property
    def positions(self) -> Array:
        """Where each of `rows` stands in the file, from 0."""
        return np.arange(len(self.rows)) if self.kept is None else np.flatnonzero(self.kept)

    def changed(self, change: Callable[[slice], Array]) -> Array:
        """What `change` makes of each block of the rows, as one array."""
        return by_blocks(self.rows, change, spill=self.spilled)

    def without(self, reasons: dict[str, str]) -> "Table":
        """Leave more columns out, each for its reason. Raises InputError if none remains."""
        others = np.array([name not in reasons for name in self.columns])
        if not others.any():
            found = listed([f"{name} ({why})" for name, why in (reasons | self.left_out).items()])
            raise InputError(
                f"there is no data column, only {found}; if one of these is data, "
                "name it with --columns"
            )

        def narrowed(values: Array) -> Array:
            return self.changed(lambda block: values[block].compress(others, axis=1))

        table = replace(
            self,
            rows=narrowed(self.rows),
            columns=[name for name in self.columns if name not in reasons],
            left_out=self.left_out | reasons,
            scaling=self.scaling and self.scaling.of_columns(others),
            fills=None if self.fills is None else self.fills[others],
            filled=None if self.filled is None else narrowed(self.filled),
        )
        outdated = left_out_notes(self.left_out) + _dominance_notes(self)
        notes = [note for note in self.notes if note not in outdated]
        return replace(
            table, notes=notes + left_out_notes(table.left_out) + _dominance_notes(table)
        )


def read_table(
    paths: Paths,
    *,
    member: str | None = None,
    columns: Sequence[str] | None = None,
    id_column: str | None = None,
    missing: Missing = "refuse",
    scale: Scale = "none",
    dialect: Dialect | None = None,
    on_part: OnPart | None = None,
    at_least: DTypeLike = np.float16,
) -> Table:
    """Read files, folders, globs or S3 prefixes, or standard input for "-". Raises InputError.

    `member` is the sheet, array or column for the paths that pick none. Values that are narrower
    than `at_least` are widened before anything is done to them.
    """
    parts, dialect = find_parts(paths, member), dialect or Dialect()
    if len(parts) == 1:
        with blaming(name := str(parts[0])), parts[0].fetched() as path:
            table, place = _read_numbers(path, parts[0].member, columns, id_column, dialect)
    else:
        from vericlust.reading.joining import join_parts

        name = describe(paths)
        table, place = join_parts(name, parts, columns, id_column, dialect, on_part)
    with blaming(name):
        if not table.rows.size:
            raise InputError("it has no rows")
        table = _widened(
            replace(table, paths=as_texts(paths), member=member, dialect=dialect), at_least
        )
        if dialect.na_values:
            rows = table.rows
            table = replace(table, rows=table.changed(lambda at: with_gaps(rows[at], dialect)))
        return prepared(table, missing, scale, place)


def prepared(
    table: Table, missing: Missing, scale: Scale, place: Callable[[int], str] = "row {}".format
) -> Table:
    """Deal with missing values, and scale. `place` names a row. Raises InputError."""
    table = _settle_missing(table, missing, place)
    if missing == "median" and table.fills is None:
        table = replace(table, fills=_medians(table.rows))
    table = table if scale == "none" else _scaled(_widened(table, np.float32), scale)
    return replace(table, notes=table.notes + _dominance_notes(table))


def with_gaps(rows: Array, dialect: Dialect) -> Array:
    """Put NaN for the numbers that the user says stand for a missing value."""
    if not dialect.na_values:
        return rows
    with np.errstate(over="ignore"):
        return np.where(np.isin(rows, np.array(dialect.na_numbers, rows.dtype)), np.nan, rows)


def _widened(table: Table, at_least: DTypeLike) -> Table:
    if (dtype := np.promote_types(table.rows.dtype, at_least)) == table.rows.dtype:
        return table
    return replace(table, rows=table.changed(lambda block: table.rows[block].astype(dtype)))


def _read_numbers(
    path: str,
    member: str | None,
    columns: Sequence[str] | None,
    id_column: str | None,
    dialect: Dialect,
) -> tuple[Table, Callable[[int], str]]:
    """Read a file's numeric columns, and say how to name one of its rows in a message."""
    contents = load(path, member, replace(dialect, keep_text=id_column))
    whole = columns is None and id_column is None
    if whole and isinstance(contents, np.ndarray) and not contents.dtype.names:
        rows = as_rows(contents, "it")
        return Table(rows, column_names(rows.shape[1])), "row {}".format

    from vericlust.reading.columns import take_numbers
    from vericlust.reading.conversion import as_ids
    from vericlust.reading.totals import require_no_total

    sheet = as_sheet(contents)
    id_column = None if id_column is None else sheet.find([id_column])[0]
    table = Table(
        *take_numbers(sheet, columns, skip=id_column),
        notes=list(sheet.notes),
        id_column=id_column,
        ids=None if id_column is None else Ids.of(as_ids(sheet.frame[id_column])),
    )
    require_no_total(sheet, table.rows)
    table.notes.extend(left_out_notes(table.left_out))
    return table, sheet.place


def left_out_notes(left_out: dict[str, str]) -> list[str]:
    reasons = [f"{name} ({reason})" for name, reason in left_out.items()]
    return [f"Left out {listed(reasons, 20)}. Choose columns with --columns."] if reasons else []


def _settle_missing(table: Table, missing: Missing, place: Callable[[int], str]) -> Table:
    rows = table.rows
    if all(_all_finite(rows[block]) for block in row_chunks(*rows.shape)):
        return table
    for block in row_chunks(*rows.shape):
        for row, column in np.argwhere(np.isinf(rows[block]))[:1].tolist():
            cell = f"{place(block.start + row)}, column {table.columns[column]!r}"
            raise InputError(f"{cell}: the value is infinite")
    in_columns, in_rows = _count_gaps(rows)
    kept = np.asarray(in_rows == 0)
    affected = counted(int((~kept).sum()), "row")
    where = _columns_with(in_columns, table)
    if in_columns.max() == len(rows):
        name = table.columns[in_columns.argmax()]
        raise InputError(f"column {name!r} is empty; name the others with --columns")
    if missing == "refuse":
        raise InputError(
            f"values are missing in {where}, first on {place(int(kept.argmin()))}; pass --missing "
            f"drop to leave out {affected}, or --missing median to fill in each column's median"
        )
    if missing == "median":
        return _filled_with_medians(table, in_columns, in_rows)
    if not kept.any():
        raise InputError(f"every row has a missing value, in {where}; try --missing median")
    return _keeping(table, kept, f"Dropped {affected} with missing values in {where}.")


def _all_finite(values: Array) -> bool:
    if (
        values.dtype == np.float16
    ):  # numpy takes these one by one. NaN and infinity are the largest.
        return bool((values.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    return bool(np.isfinite(values).all())


def _count_gaps(rows: Array) -> tuple[Array, Array]:
    """How many values are missing in each column, and in each row."""
    in_columns, in_rows = np.zeros(rows.shape[1], np.int64), np.empty(len(rows), np.int32)
    for block in row_chunks(*rows.shape):
        gaps = np.isnan(rows[block])
        in_columns += gaps.sum(axis=0)
        in_rows[block] = gaps.sum(axis=1)
    return in_columns, in_rows


def _keeping(table: Table, kept: Array, note: str) -> Table:
    rows = table.changed(lambda block: table.rows[block][kept[block]])
    return replace(table, rows=rows, kept=kept, notes=[*table.notes, note])


def _columns_with(counts: Array, table: Table) -> str:
    return listed([f"{table.columns[at]} ({counts[at]:,})" for at in np.flatnonzero(counts)], 20)


def _filled_with_medians(table: Table, in_columns: Array, in_rows: Array) -> Table:
    """Fill each gap with its column's median, and drop the rows that have no number at all.

    Such a row is a footnote or a line of units, and would be wholly made up.
    """
    blank = np.asarray(in_rows == len(in_columns))
    if len(in_columns) > 1 and blank.any():
        note = f"Dropped {counted(int(blank.sum()), 'row')} without any number."
        table, in_columns = _keeping(table, ~blank, note), in_columns - blank.sum()
    if not in_columns.any():
        return table
    table = _widened(table, np.float32)  # A median may lie between two values of float16.
    rows, medians = table.rows, _medians(table.rows)
    gaps = table.changed(lambda block: np.isnan(rows[block]))
    filled = table.changed(lambda block: np.where(gaps[block], medians, rows[block]))
    if rows.flags.f_contiguous:  # The order in memory decides how `--scale` rounds its means.
        filled = np.asfortranarray(filled)
    where = _columns_with(in_columns, table)
    note = f"Filled in the column's median for the missing values in {where}."
    return replace(table, rows=filled, filled=gaps, fills=medians, notes=[*table.notes, note])


def _medians(rows: Array) -> Array:
    dtype = np.promote_types(rows.dtype, np.float32)
    return by_columns(rows, lambda group: np.nanmedian(group.astype(dtype), axis=0))


def _scaled(table: Table, scale: Scale) -> Table:
    rows, scaling = table.rows, fit_scaling(table.rows, scale)
    if not np.isfinite(scaling.spread).all():
        name = table.columns[np.isfinite(scaling.spread).argmin()]
        raise InputError(f"column {name!r} holds values so large that their squares overflow")
    scaled = table.changed(lambda block: scaling.apply(rows[block]).astype(rows.dtype, copy=False))
    return replace(table, rows=scaled, scaling=scaling)


def _dominance_notes(table: Table) -> list[str]:
    if table.scaling is not None:
        return []
    sample = table.rows[sample_positions(len(table.rows), 2**20 // len(table.columns) + 2)]
    with np.errstate(all="ignore"):
        variance = sample.var(axis=0, dtype=np.float64)
        share = variance.max() / variance.sum()
    if len(variance) == 1 or not share >= _DOMINANT_SHARE:
        return []
    percent = min(int(100 * share), 99)
    return [
        f"{table.columns[variance.argmax()]} dominates the distances, with over {percent}% "
        "of the variance. Pass --scale standard to give all columns the same weight."
    ]
