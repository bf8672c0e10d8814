"""What a receipt records of a job's data file: how it was read, and what goes with its rows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from vericlust.arrays import column_names
from vericlust.reading import (
    Dialect,
    Missing,
    OnPart,
    Paths,
    Scale,
    Scaling,
    Table,
    describe,
    read_table,
    stream_sheets,
)
from vericlust.reading.ids import in_blocks
from vericlust.reading.parts import member_of
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import MAX_SOURCE_BYTES, Receipt
from vericlust_common.shards import named_shards

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


class Reading(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The options with which a data file is read."""

    part: str | None = None
    """The sheet, array or column that FILE:NAME picked."""
    columns: list[str] | None = None
    """Those that were used. None if unknown, or too many to record."""
    columns_named: bool = False
    """Whether `--columns` named them. If not, they were found, and some then left out."""
    id_column: str | None = None
    missing: Missing = "refuse"
    scale: Scale = "none"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    encoding: str | None = None
    na_values: list[str] = []
    keep_totals: bool = False

    @property
    def dialect(self) -> Dialect:
        marks = self.separator, self.decimal
        return Dialect(*marks, self.header, self.encoding, tuple(self.na_values), self.keep_totals)

    def read(self, paths: Paths, on_part: OnPart | None = None) -> Table:
        """Raises InputError."""
        return self._read(paths, self.columns, dialect=self.dialect, on_part=on_part)

    def read_again(self, paths: Paths, dtype: DTypeLike = np.float16) -> Table:
        """Read files as a job did, whose rows were of `dtype`. Raises InputError.

        The release that ran it may have guessed otherwise, so its columns settle every guess.
        """
        known = self.columns or []
        dialect = replace(self.dialect, known_names=tuple(known), counted=True, keep_totals=True)
        read = partial(self._read, paths, dialect=dialect, at_least=dtype)
        if self.columns_named or not known:
            return read(self.columns)
        # A column that was left out late, such as the weights, may have dropped rows.
        try:
            table, used = read(None), set(known)
        except InputError:
            return read(known)
        if [name for name in table.columns if name in used] != known:
            with suppress(InputError):  # Other data is for the caller to find out.
                table = read(known)
        elif unused := [name for name in table.columns if name not in used]:
            table = table.without(dict.fromkeys(unused, "the job did not use it"))
        return table

    def _read(self, paths: Paths, columns: list[str] | None, **options: Any) -> Table:
        return read_table(
            paths,
            member=self.part,
            columns=columns,
            id_column=self.id_column,
            missing=self.missing,
            scale=self.scale,
            **options,
        )

    def record(self, paths: Paths, table: Table) -> ReadTable:
        """`table`, which these options gave, with what it takes to read it again."""
        fits = len(msgspec.msgpack.encode(table.columns)) <= MAX_SOURCE_BYTES // 2
        reading = msgspec.structs.replace(
            self,
            part=member_of(paths),
            columns=table.columns if fits else None,
        )
        return ReadTable(**vars(table), reading=reading)


@dataclass(frozen=True)
class ReadTable(Table):
    """A table that knows how it was read."""

    reading: Reading | None = None

    def sheets(self) -> Iterator[Sheet]:
        """Read all the input's columns again, in batches and as typed. Raises InputError."""
        count = 0
        for sheet in stream_sheets(self.paths, member=self.member, dialect=self.dialect):
            count += len(sheet.frame)
            if count <= self.rows_in_file:
                yield sheet
        if count != self.rows_in_file:
            raise InputError(f"{describe(self.paths)} has changed since it was clustered")


class Source(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A receipt's `source`. It has a hash of all that the result files add to the arrays."""

    reading: Reading | None = None
    columns_sha256: str
    id_column: str | None = None
    ids_sha256: str | None = None
    kept_sha256: str | None = None
    scaling_sha256: str | None = None
    fills_sha256: str | None = None
    wrong_rows_sha256: str | None = None

    @classmethod
    def of(cls, receipt: Receipt) -> Source | None:
        """Read a receipt's source. None if it has none, as in format 1. Raises MalformedError."""
        _, width = shape_of_rows(receipt)
        if receipt.source is not msgspec.UNSET and "columns_sha256" in receipt.source:
            try:
                return msgspec.convert(receipt.source, cls)
            except msgspec.ValidationError as error:
                raise MalformedError(f"its source cannot be read: {error}") from error
        if receipt.format == 1 or receipt.attachment_sha256 is not msgspec.UNSET:
            return None
        # Rows that a program submitted have no names or ids, so their files may have none.
        if width > 2**24:
            raise InputError(f"it names {width:,} columns, too many to check")
        return cls(columns_sha256=cells_sha256(as_cells(column_names(width))))


def read_data(data: Paths, *, columns: Sequence[str] | None = None, **options: Any) -> ReadTable:
    """Read files with the options that a Python caller gave. Raises InputError."""
    if unknown := options.keys() - (set(Reading.__struct_fields__) - {"part", "columns_named"}):
        raise InputError(f"{min(unknown)!r} is no option for reading data")
    if (given := options.get("na_values")) is not None:
        options["na_values"] = list(map(str, np.array(given, object).ravel()))
    try:
        named = {"columns": columns, "columns_named": columns is not None}
        reading = msgspec.convert(options | named, Reading)
    except msgspec.ValidationError as error:
        raise InputError(f"bad option for reading data: {error}") from error
    return reading.record(data, reading.read(data))


def shape_of_rows(receipt: Receipt) -> tuple[int, int]:
    """The job's rows and columns, over all its shards. Raises MalformedError."""
    shapes = [ref.shape for ref in named_shards(receipt.inputs).values()]
    if not shapes:
        raise MalformedError("it names no rows")
    return sum(shape[0] for shape in shapes), shapes[0][-1]


def as_cells(texts: Sequence[str]) -> list[str]:
    """Prefix an apostrophe to each text that a spreadsheet would run as a formula."""
    formula, number = _FORMULA.match, _NUMBER.fullmatch
    return [f"'{text}" if formula(text) and not number(text) else text for text in texts]


def cells_sha256(cells: Iterable[str]) -> str:
    """The hash of their JSON array, which is never made whole."""
    digest = hashlib.sha256(b"[")
    for at, block in enumerate(in_blocks(cells)):
        digest.update(b"," * bool(at) + msgspec.json.encode(block)[1:-1])
    digest.update(b"]")
    return digest.hexdigest()


def texts_sha256(texts: Sequence[str] | None) -> str | None:
    """The hash of column names or ids, as the result files write them."""
    if texts is None:
        return None
    return cells_sha256(chain.from_iterable(map(as_cells, in_blocks(texts))))


def kept_sha256(kept: Array | None) -> str | None:
    if kept is None or kept.all():
        return None
    return hashlib.sha256(kept.astype(np.uint8).tobytes()).hexdigest()


def fills_sha256(fills: Array | None) -> str | None:
    return None if fills is None else hashlib.sha256(fills.astype("<f8").tobytes()).hexdigest()


def scaling_sha256(scaling: Scaling | None) -> str | None:
    if scaling is None:
        return None
    return hashlib.sha256(scaling.to_array().astype("<f8").tobytes()).hexdigest()
