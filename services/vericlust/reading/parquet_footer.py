"""Reads from a Parquet file's footer how large its row groups are, which polars does not tell.

The footer is a `FileMetaData` in Thrift's compact protocol. Fields are known by their numbers in
the format's parquet.thrift.
"""

import io
from typing import Any, BinaryIO, NamedTuple

from vericlust_common.errors import InputError

_ROW_GROUPS, _COLUMNS, _ROWS, _METADATA = 4, 1, 3, 3
_TYPE, _VALUES, _UNPACKED_BYTES = 1, 5, 6
_VALUE_BYTES = {0: 1, 1: 4, 2: 8, 4: 4, 5: 8, 7: 4}
"""By physical type. Any other takes a view of 16 bytes, and its text besides."""


class RowGroup(NamedTuple):
    """The size of some consecutive rows."""

    rows: int
    size: int
    """In bytes, once decoded. Values that were stored as a run count one by one."""


def row_groups(file: BinaryIO) -> list[RowGroup]:
    """Raises InputError."""
    try:
        file.seek(-8, io.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-8 - length, io.SEEK_END)
        groups = _struct(io.BytesIO(file.read(length)))[_ROW_GROUPS]
        return [
            RowGroup(group[_ROWS], sum(_size(chunk[_METADATA]) for chunk in group[_COLUMNS]))
            for group in groups
        ]
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise InputError("it is not a readable Parquet file: it is cut short or damaged") from error


def _size(chunk: dict[int, Any]) -> int:
    if width := _VALUE_BYTES.get(chunk[_TYPE]):
        return int(width * chunk[_VALUES])
    return int(16 * chunk[_VALUES] + chunk[_UNPACKED_BYTES])


def _struct(stream: BinaryIO) -> dict[int, Any]:
    fields, number = {}, 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _integer(stream)
        fields[number] = kind == 1 if kind < 3 else _value(stream, kind)
    return fields


def _value(stream: BinaryIO, kind: int) -> Any:
    match kind:
        case 1 | 2 | 3:  # A truth value in a list, or a byte.
            return stream.read(1)[0]
        case 4 | 5 | 6:
            return _integer(stream)
        case 7:  # A double.
            return stream.read(8)[7]
        case 8:
            return stream.read(_varint(stream))
        case 9 | 10:  # A list or a set.
            count, inner = divmod(stream.read(1)[0], 16)
            return [_value(stream, inner) for _ in range(count if count < 15 else _varint(stream))]
        case 12:
            return _struct(stream)
    raise ValueError(f"no field has the type {kind}")


def _integer(stream: BinaryIO) -> int:
    zigzag = _varint(stream)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _varint(stream: BinaryIO) -> int:
    total = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        total |= (byte & 127) << shift
        if byte < 128:
            return total
    raise ValueError("a number is too long")
