"""Reads files a batch at a time: as the rows that a fitted model takes, or as they were typed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from vericlust.arrays import as_rows, column_names
from vericlust.reading.layout import Dialect, NoRowsError
from vericlust.reading.names import abridged, fold, positions_of
from vericlust.reading.parts import Paths, describe, find_parts
from vericlust.reading.scaling import Scaling
from vericlust.reading.sources import as_sheet, blaming, load_batches
from vericlust.reading.table import Missing, OnPart, with_gaps
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet


class Batch(NamedTuple):
    """Consecutive rows of the input."""

    rows: Array
    """Those that were kept: finite, filled in and scaled. There may be none."""
    kept: Array
    """For each row of the input in this batch, whether it is in `rows`."""
    filled: Array
    """For each column, how many of its values in `rows` were filled in."""
    first: int
    """How many rows of the input came before."""
    ids: list[str] | None
    """One for each of `kept`."""
    notes: list[str]
    """What the user should know about how the file was read. Batches may repeat them."""


@dataclass(frozen=True)
class Preparation:
    """What was done to a table's columns, so that it can be done to other rows."""

    columns: Sequence[str]
    dtype: DTypeLike = np.float64
    """That of the table's rows."""
    missing: Missing = "refuse"
    fills: Array | None = None
    """Each column's fill value, which `missing="median"` needs."""
    scaling: Scaling | None = None
    left_out: Collection[str] | None = None
    """The columns that the table's file had besides. None if the user named the columns."""

    def apply(
        self, rows: Array, place: Callable[[int], str] = "row {}".format
    ) -> tuple[Array, Array, Array]:
        """Prepare rows of these columns: a Batch's first three fields. Raises InputError."""
        dtype = np.promote_types(self.dtype, np.float32)
        with np.errstate(over="ignore"):
            rows = rows.astype(dtype, copy=False)
        kept: Array = np.ones(len(rows), bool)
        filled = np.zeros(rows.shape[1], np.int64)
        if not np.isfinite(rows).all():
            self._refuse(np.isinf(rows), place, f"is infinite, or too large for {dtype}")
            gaps = np.isnan(rows)
            if self.missing == "refuse":
                self._refuse(gaps, place, "is missing; pass --missing drop to leave such rows out")
            elif self.missing == "drop":
                kept = np.asarray(~gaps.any(axis=1))
            elif self.fills is None:
                self._refuse(gaps, place, "is missing, and there is no median to fill in")
            else:
                kept = np.asarray(~gaps.all(axis=1)) | (rows.shape[1] == 1)
                rows = np.where(gaps, np.asarray(self.fills, dtype), rows)
                filled = gaps[kept].sum(axis=0)
            rows = rows[kept]
        if self.scaling is not None:
            rows = self.scaling.apply(rows).astype(dtype, copy=False)
        return rows, kept, filled

    def _refuse(self, faults: Array, place: Callable[[int], str], fault: str) -> None:
        for row, column in np.argwhere(faults)[:1].tolist():
            raise InputError(f"{place(row)}, column {self.columns[column]!r}: the value {fault}")


def stream_rows(
    paths: Paths,
    preparation: Preparation,
    *,
    member: str | None = None,
    id_column: str | None = None,
    id_required: bool = True,
    dialect: Dialect | None = None,
    on_part: OnPart | None = None,
) -> Iterator[Batch]:
    """Read the preparation's columns by name, in any order and among any others.

    On the files that `read_table` read, the batches hold its rows bit for bit. Unless
    `id_required`, a file without `id_column` has no ids. Raises InputError.
    """
    dialect = replace(dialect or Dialect(), known_names=tuple(preparation.columns))
    dialect = replace(dialect, keep_text=id_column)
    first = 0
    for name, offset, contents in _contents(paths, member, dialect, on_part):
        with blaming(name):
            if _is_whole(contents, preparation) and not (id_column and id_required):
                numbers, ids, notes, place = (
                    as_rows(contents, "it"),
                    None,
                    [],
                    _counting_from(offset),
                )
            else:
                sheet = replace(as_sheet(contents), offset=offset)
                numbers, ids = _take(sheet, preparation, id_column, id_required)
                notes, place = sheet.notes, sheet.place
            rows, kept, filled = preparation.apply(with_gaps(numbers, dialect), place)
        yield Batch(rows, kept, filled, first, ids, notes)
        first += len(kept)


def stream_sheets(
    paths: Paths, *, member: str | None = None, dialect: Dialect | None = None
) -> Iterator[Sheet]:
    """All columns of the input, a batch at a time. Text stays as typed. Raises InputError."""
    for name, _, contents in _contents(
        paths, member, replace(dialect or Dialect(), all_text=True), None
    ):
        with blaming(name):
            sheet = as_sheet(contents)
        yield sheet


def _contents(
    paths: Paths, member: str | None, dialect: Dialect, on_part: OnPart | None
) -> Iterator[tuple[str, int, Array | Sheet]]:
    """Each batch, after its part's name and the number of that part's rows before it."""
    parts, total = find_parts(paths, member), 0
    for done, part in enumerate(parts):
        if on_part:
            on_part(done, len(parts))
        offset = 0
        with blaming(str(part)), part.fetched() as path:
            try:
                for contents in load_batches(path, part.member, dialect):
                    count = len(contents if isinstance(contents, np.ndarray) else contents.frame)
                    if not total and not isinstance(contents, np.ndarray):
                        dialect = contents.for_later_parts(dialect)
                    yield str(part), offset, contents
                    offset, total = offset + count, total + count
            except NoRowsError:
                if len(parts) == 1:
                    raise
    if not total:
        raise InputError(f"{describe(paths)}: it has no rows")


def _is_whole(contents: Array | Sheet, preparation: Preparation) -> bool:
    """Whether this is a plain array as wide as the array or list that was clustered."""
    if not isinstance(contents, np.ndarray) or contents.dtype.names:
        return False
    width, stem = contents[0].size, preparation.columns[0].removesuffix("[0]")
    return list(preparation.columns) in (column_names(width), positions_of(stem, width))


def _counting_from(offset: int) -> Callable[[int], str]:
    return lambda row: f"row {offset + row}"


def _take(
    sheet: Sheet, preparation: Preparation, id_column: str | None, id_required: bool
) -> tuple[Array, list[str] | None]:
    from vericlust.reading.columns import take_numbers
    from vericlust.reading.conversion import as_ids
    from vericlust.reading.totals import require_no_total

    columns, lists = (
        list(preparation.columns),
        [each for each in sheet.frame if each.dtype.is_nested()],
    )
    if len(lists) == 1 and not sheet.has("x0") and columns == column_names(len(columns)):
        # The rows of an array, which now come as the only column of lists.
        columns = positions_of(lists[0].name, len(columns))
    stems = (fold(name.partition("[")[0]) for name in columns)
    if not (sheet.named or set(map(fold, sheet.frame.columns)).issuperset(stems)):
        raise InputError(
            f"it has {counted(sheet.frame.width, 'column')} without names, and the model takes "
            f"{len(columns):,}: {listed(abridged(columns))}"
        )
    rows = take_numbers(sheet, columns).rows
    require_no_total(sheet, rows)
    if preparation.left_out is not None:
        known = {*columns, *preparation.left_out, id_column}
        if extra := [name for name in _made_up_names(sheet, columns) if name not in known]:
            raise InputError(
                f"it is wider than the data that was clustered: it has {extra[0]}, "
                f"and the model takes {listed(abridged(columns))}"
            )
    if id_column is None or not (id_required or sheet.has(id_column)):
        return rows, None
    return rows, as_ids(sheet.frame[sheet.find([id_column])[0]]).to_list()


def _made_up_names(sheet: Sheet, columns: Sequence[str]) -> list[str]:
    """Names such as `x3` and `e[3]`, which any wider array or list has too."""
    from vericlust.reading.conversion import to_numbers
    from vericlust.reading.lists import width_of

    if not sheet.named:
        return [] if sheet.picked else sheet.frame.columns
    stems = {name[:-3] for name in columns if name.endswith("[0]") and not sheet.has(name)}
    top = replace(sheet, frame=sheet.frame.head(100))
    widths = {stem: width_of(to_numbers(top, *top.find([stem]))) for stem in stems}
    return [f"{stem}[{width - 1}]" for stem, width in widths.items()]
