"""Reads parts one at a time, and joins them into the table that one file of them all would be."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
import polars as pl

from vericlust.arrays import as_rows, column_names
from vericlust.reading import columns as cols
from vericlust.reading.allowance import allow_memory, allow_unpacked
from vericlust.reading.conversion import as_ids, as_matrix, float_type
from vericlust.reading.ids import Ids
from vericlust.reading.layout import Dialect, NoRowsError
from vericlust.reading.lists import names_of
from vericlust.reading.names import fold
from vericlust.reading.parts import Part
from vericlust.reading.sheets import Sheet
from vericlust.reading.sources import as_sheet, blaming, load
from vericlust.reading.spilling import SpillFile
from vericlust.reading.table import OnPart, Table, left_out_notes
from vericlust.reading.totals import require_no_total
from vericlust.wording import counted, listed
from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

_SHOWN_NOTES = 5


@dataclass
class _ReadPart:
    """What is remembered of a part, once its numbers are in the spill file."""

    name: str
    count: int
    spilled: list[str]
    """The columns of its numbers, with one for each position of a column of lists."""
    dtype: np.dtype[np.generic]
    offset: int = 0
    possible_ids: dict[str, pl.Series] = field(default_factory=dict)
    """Numeric columns that stay in memory, because only the whole can tell what they are."""
    lines: pl.Series | None = None


@dataclass(frozen=True)
class _Column:
    """What the first part with values in a column showed it to be."""

    part: str
    reason: str | None = None
    """Why it cannot be clustered."""
    names: tuple[str, ...] = ()
    """Its own, or those of its lists' positions."""

    def __str__(self) -> str:
        width = len(self.names)
        return self.reason or ("numbers" if width == 1 else f"lists of {width:,} numbers")


class _Joiner:
    """Takes in parts, and refuses one that disagrees with those before it."""

    def __init__(
        self, file: SpillFile, wanted: Sequence[str] | None, id_column: str | None, dialect: Dialect
    ) -> None:
        self._file, self._wanted, self._id_column, self._dialect = file, wanted, id_column, dialect
        self._parts: list[_ReadPart] = []
        self._size = self._held_bytes = 0
        self._order: list[str] = []
        self._columns: dict[str, _Column] = {}
        self._types: dict[str, np.dtype[np.generic]] = {}
        self._marks: dict[str, str] = {}
        self._ids = Ids()
        self._notes: dict[str, None] = {}

    def add(self, name: str, path: str, member: str | None) -> None:
        """Raises InputError, which is NoRowsError for an empty part."""
        contents = load(path, member, replace(self._dialect, keep_text=self._id_column))
        whole = self._wanted is None and self._id_column is None
        if whole and isinstance(contents, np.ndarray) and not contents.dtype.names:
            rows = as_rows(contents, "it")
            if not rows.size:
                raise NoRowsError("it has no rows")
            names = column_names(rows.shape[1])
            self._require_same_names(names, named=False)
            self._agree({each: _Column(name, names=(each,)) for each in names})
            self._widen(dict.fromkeys(names, rows.dtype))
            self._spill(_ReadPart(name, len(rows), names, rows.dtype), rows)
        else:
            self._add_sheet(name, as_sheet(contents))

    def _add_sheet(self, name: str, sheet: Sheet) -> None:
        if sheet.frame.is_empty():
            raise NoRowsError("it has no rows")
        sheet = replace(sheet, frame=self._aligned(sheet.frame.cast({pl.Null: pl.Float16})))
        skip = None if self._id_column is None else sheet.find([self._id_column])[0]
        if self._wanted is None:
            first = [each for choice in sheet.choices for each in choice]
            names = [each for each in dict.fromkeys(first + sheet.frame.columns) if each != skip]
            self._require_same_names(names, named=sheet.named)
        chosen, left_out = cols.numeric_columns(sheet, self._wanted, skip=skip)
        if self._wanted is not None:  # Parts may spell the wanted names differently.
            self._order = self._order or list(chosen)
            if len(chosen) != len(self._order):
                raise InputError(f"its lists are not as long as those of {self._parts[0].name}")
            columns = zip(self._order, chosen.values(), strict=True)
            chosen = {each: column.alias(each) for each, column in columns}
        self._agree(
            {each: _Column(name, why) for each, why in left_out.items() if why != "empty"}
            | {each: _Column(name, names=tuple(names_of(chosen[each]))) for each in chosen}
        )
        self._widen({each: float_type([column]) for each, column in chosen.items()})
        guessed = self._wanted is None and not sheet.choices
        held = {
            each: chosen[each] for each in chosen if guessed and cols.may_be_row_id(chosen[each])
        }
        rest = [column for each, column in chosen.items() if each not in held]
        rows = as_matrix(rest) if rest else np.empty((len(sheet.frame), 0), np.float32)
        require_no_total(sheet, rows)
        if sheet.lines is not None:
            self._require_same_mark(name, sheet, rows)
        self._hold(*held.values(), sheet.lines)
        if skip is not None:
            self._hold(ids := as_ids(sheet.frame[skip]))
            self._ids.extend(ids)
        if not self._parts:
            self._id_column = skip
            self._dialect = sheet.for_later_parts(self._dialect)
        self._notes |= dict.fromkeys(sheet.notes)
        spilled = [each for column in rest for each in names_of(column)]
        self._spill(_ReadPart(name, len(rows), spilled, rows.dtype, 0, held, sheet.lines), rows)

    def _aligned(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With the first part's spelling, and without a column of its own that is empty."""
        if self._wanted is not None or not self._parts:
            return frame
        expected = set(self._order)
        absent = {fold(name): name for name in self._order if name not in frame}
        others = [name for name in frame.columns if name not in expected]
        spelled = {name: absent.pop(fold(name)) for name in others if fold(name) in absent}
        empty = [
            name
            for name in others
            if name not in (*spelled, self._id_column) and not frame[name].count()
        ]
        return frame.drop(empty).rename(spelled)

    def _widen(self, types: Mapping[str, np.dtype[np.generic]]) -> None:
        for name, dtype in types.items():
            self._types[name] = np.promote_types(dtype, self._types.get(name, dtype))

    def _hold(self, *columns: pl.Series | None) -> None:
        """Count what stays in memory until all parts are read."""
        self._held_bytes += sum(int(each.estimated_size()) for each in columns if each is not None)
        allow_memory(self._held_bytes, "the ids and line numbers of its parts")

    def _spill(self, part: _ReadPart, rows: Array) -> None:
        allow_unpacked(self._size + rows.nbytes)
        self._parts.append(replace(part, offset=self._size))
        self._file.append(rows)
        self._size += rows.nbytes

    def _require_same_names(self, names: list[str], *, named: bool) -> None:
        if not self._parts:
            self._order = names
        own, expected = set(names), set(self._order)
        # A column that has had no value, as after a trailing separator, is not missed.
        lacking = [repr(each) for each in self._order if each in self._columns and each not in own]
        added = [repr(each) for each in names if each not in expected]
        if not lacking and not added:
            return
        first = self._parts[0].name
        if not named and self._order == column_names(len(self._order)):
            raise InputError(
                f"it has {counted(len(own), 'column')}, and {first} has {len(expected)}"
            )
        if not named:
            raise InputError(f"it does not name its columns, and {first} does")
        differences = [f"lacks {listed(lacking)}"] * bool(lacking)
        differences += [f"adds {listed(added)}"] * bool(added)
        raise InputError(
            f"its columns are not those of {first}: it {', and '.join(differences)}; "
            "leave it out, or name columns that every part has with --columns"
        )

    def _agree(self, columns: dict[str, _Column]) -> None:
        for name, column in columns.items():
            if (earlier := self._columns.setdefault(name, column)).names != column.names:
                raise InputError(
                    f"its column {name!r} holds {column}, but that of {earlier.part} holds "
                    f"{earlier}; correct it, or name the columns to use with --columns"
                )

    def _require_same_mark(self, name: str, sheet: Sheet, rows: Array) -> None:
        """By itself, 1.234 is a fraction. Beside a part with decimal commas it may be thousands."""
        if sheet.decimal not in self._marks and (sheet.decimal == "," or (rows % 1 > 0).any()):
            self._marks[sheet.decimal] = name
        if len(self._marks) > 1:
            raise InputError(
                f"{self._marks[',']} has decimal commas, and {self._marks['.']} seems to have "
                "decimal points; say which all parts have with --decimal"
            )

    def table(self) -> Table:
        """Raises InputError."""
        if not self._parts:
            raise InputError("it has no rows")
        empty = _Column("", "empty")
        found = {name: self._columns.get(name, empty) for name in self._order}
        left_out = {name: each.reason for name, each in found.items() if each.reason}
        chosen = [name for name in found if name not in left_out]
        for name in list(filter(self._is_row_id, chosen))[: len(chosen) - 1]:
            left_out[name] = "a row id"
            chosen.remove(name)
        cols.require_some(chosen, left_out)
        names = [each for name in chosen for each in found[name].names]
        dtype = np.result_type(*{self._types[name] for name in chosen})
        return Table(
            self._rows(names, dtype),
            names,
            left_out,
            notes=list(self._notes)[:_SHOWN_NOTES] + left_out_notes(left_out),
            id_column=self._id_column,
            ids=None if self._id_column is None else self._ids,
            spilled=True,
        )

    def _is_row_id(self, name: str) -> bool:
        """Of the whole or, as pandas writes its index, counting afresh in each part."""
        pieces = [part.possible_ids.get(name) for part in self._parts]
        held = [each for each in pieces if each is not None]
        if not held or any(name in part.spilled for part in self._parts):
            return False
        if len(held) == len(pieces) and len({each[0] for each in held}) == 1:
            longest = max(held, key=len)
            afresh = all(cols.counts_up(each.to_numpy()) for each in held)
            if afresh and len(longest) > 1 and cols.is_row_id(longest):
                return True
        filled = [
            pl.Series(name, [None] * part.count) if each is None else each
            for part, each in zip(self._parts, pieces, strict=True)
        ]
        frames = (each.to_frame() for each in filled)
        return cols.is_row_id(pl.concat(frames, how="vertical_relaxed").to_series())

    def _rows(self, names: list[str], dtype: np.dtype[np.generic]) -> Array:
        shape = sum(part.count for part in self._parts), len(names)
        if all((part.spilled, part.dtype) == (names, dtype) for part in self._parts):
            return self._file.map(shape, dtype)
        positions = {name: at for at, name in enumerate(names)}
        with SpillFile() as joined:
            for part in self._parts:
                own = self._file.map((part.count, len(part.spilled)), part.dtype, part.offset)
                places = np.array([positions[name] for name in part.spilled], np.intp)
                held = {
                    positions[name]: column.cast(pl.Float64).to_numpy()
                    for name, column in part.possible_ids.items()
                    if name in positions
                }
                for block in row_chunks(part.count, len(names)):
                    rows = np.full((len(own[block]), len(names)), np.nan, dtype)
                    rows[:, places] = own[block]
                    for at, values in held.items():
                        rows[:, at] = values[block]
                    joined.append(rows)
            return joined.map(shape, dtype)

    def place(self, row: int) -> str:
        edges = [0, *accumulate(part.count for part in self._parts)]
        at = bisect_right(edges, row) - 1
        part, row = self._parts[at], row - edges[at]
        return f"{f'row {row}' if part.lines is None else f'line {part.lines[row]}'} of {part.name}"


def join_parts(
    name: str,
    parts: Sequence[Part],
    columns: Sequence[str] | None,
    id_column: str | None,
    dialect: Dialect,
    on_part: OnPart | None,
) -> tuple[Table, Callable[[int], str]]:
    """The numbers of all parts, and how to name a row in a message. Raises InputError."""
    empty = []
    with SpillFile() as file:
        joiner = _Joiner(file, columns, id_column, dialect)
        for done, part in enumerate(parts):
            if on_part:
                on_part(done, len(parts))
            with blaming(str(part)), part.fetched() as path:
                try:
                    joiner.add(str(part), path, part.member)
                except NoRowsError:
                    empty.append(part.name)
        with blaming(name):
            table = joiner.table()
    table.notes.insert(0, f"Joined {len(parts):,} parts, from {parts[0].name} to {parts[-1].name}.")
    if empty:
        table.notes.insert(1, f"Found no rows in {listed(empty, 3)}.")
    return table, joiner.place
