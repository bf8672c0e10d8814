"""Opens a file of any supported format, which its first bytes tell, whatever its name."""

from __future__ import annotations

import csv
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from vericlust.reading.layout import Dialect
from vericlust.reading.memory import read_in_child, require_memory
from vericlust_common.errors import InputError
from vericlust_common.kmeans.validation import MAX_COLUMNS
from vericlust_common.protocol.payloads import CHUNK_BYTES, Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet

MAX_UNPACKED_BYTES = 8 * 2**30
BATCH_VALUES = 2**22
_STANDARD_INPUT = "-"
_TOO_LARGE = f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; unpack it first"


@contextmanager
def blaming(path: str | Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into an InputError that begins with its name."""
    name = "standard input" if str(path) == _STANDARD_INPUT else path
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{name}: it is not {getattr(error, 'encoding', 'such').upper()} text, Parquet, xlsx, "
            "NPY or NPZ, and may not be text at all. Save it as one of these, or name the data "
            "file's encoding: --encoding utf-16 for Excel's \"Unicode Text\", or --encoding cp1252 "
            "for older Windows files"
        ) from error
    except MemoryError as error:
        raise InputError(f"{name}: it is damaged, or needs more memory than there is") from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def load(path: str | Path, dialect: Dialect, *, dimensions: int = 2) -> Array | Sheet:
    """Read `path`, which is a file, FILE:PART for one sheet or array of it, or "-".

    Of the arrays in an NPZ, the only one with so many `dimensions` needs no naming.
    """
    source, part = _locate(str(path))
    if _first_bytes(source).startswith(b"\x1f\x8b"):
        with open_bytes(source) as packed, gzip.open(packed) as stream:
            source = _read_all(stream, packed=True)
    magic = _first_bytes(source)
    if magic.startswith(b"PK\x03\x04") and (arrays := _arrays_in(source)):
        return _within_limits(_read_npz(source, arrays, part, dimensions))
    workbook = magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if part is not None and not workbook:
        raise InputError(f"it has no sheets or arrays, so {part!r} names nothing")
    if magic.startswith(b"\x93NUMPY"):
        with _numpy_errors():
            mapped = isinstance(source, Path)
            array = np.load(source if mapped else open_bytes(source), "r" if mapped else None)
        return _within_limits(np.asarray(array))

    from vericlust.reading import delimited, sheets

    if workbook:
        hint = "delete any stray cell far from the table, or save the sheet as CSV"
        return read_in_child(sheets.read_workbook, source, part, dialect, hint=hint)
    if magic.startswith(b"PAR1"):
        return sheets.read_parquet(source)
    return delimited.read_delimited(source, dialect)


def load_batches(path: str | Path, dialect: Dialect) -> Iterator[Array | Sheet]:
    """What `load` gives, some rows at a time."""
    contents = load(path, dialect)
    if not isinstance(contents, np.ndarray):
        yield from [contents] * bool(len(contents.frame))
    elif contents.size:
        step = max(1, BATCH_VALUES // contents[0].size)
        yield from (contents[begin : begin + step] for begin in range(0, len(contents), step))


def as_sheet(contents: Array | Sheet) -> Sheet:
    from vericlust.reading.sheets import from_array

    return from_array(contents) if isinstance(contents, np.ndarray) else contents


def open_bytes(source: Path | bytes) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def size_of(source: Path | bytes) -> int:
    return source.stat().st_size if isinstance(source, Path) else len(source)


def _locate(text: str) -> tuple[Path | bytes, str | None]:
    if text == _STANDARD_INPUT:
        return _standard_input(sys.stdin.buffer), None
    path, part = Path(text), None
    before, _, after = text.rpartition(":")
    if not path.exists() and Path(before).is_file():
        path, part = Path(before), after
    if path.is_file():
        return path.absolute(), part  # An absolute path is never mistaken for a URL.
    with path.open("rb") as pipe:  # It can be read only once.
        return _read_all(pipe), part


@lru_cache(maxsize=1)
def _standard_input(stream: BinaryIO) -> bytes:
    """Kept, because it may hold the labels too, or be written out with them."""
    return _read_all(stream)


def _first_bytes(source: Path | bytes) -> bytes:
    with open_bytes(source) as stream:
        return stream.read(8)


def _read_all(stream: BinaryIO | gzip.GzipFile, *, packed: bool = False) -> bytes:
    contents = io.BytesIO()
    while contents.write(stream.read(CHUNK_BYTES)):
        _require_loadable(contents.tell(), packed=packed)
    return contents.getvalue()


def _require_loadable(size: int, *, packed: bool) -> None:
    if packed and size > MAX_UNPACKED_BYTES:
        raise InputError(_TOO_LARGE)
    require_memory(2 * size, "its contents")  # The bytes, and the table made of them.


def _arrays_in(source: Path | bytes) -> list[str]:
    with open_bytes(source) as stream, _numpy_errors(), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    _require_loadable(sum(member.file_size for member in members), packed=True)
    return [each.filename[:-4] for each in members if each.filename.endswith(".npy")]


def _within_limits(array: Array) -> Array:
    if array.ndim == 2 and array.shape[1] > MAX_COLUMNS:
        raise InputError(f"it has {array.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    if array.dtype not in (np.float32, np.float64):
        require_memory(8 * array.size, f"its {array.size:,} values")
    return array


def _read_npz(source: Path | bytes, names: list[str], part: str | None, dimensions: int) -> Array:
    with open_bytes(source) as stream, _numpy_errors(), np.load(stream) as archive:
        arrays = [np.asarray(archive[name]) for name in names if part in (None, name)]
    if len(arrays) > 1:
        arrays = [array for array in arrays if array.ndim == dimensions]
    if len(arrays) != 1:
        raise InputError(f"it holds the arrays {', '.join(names)}; name one, as in FILE:{names[0]}")
    return arrays[0]


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    # numpy parses a header as Python, and zipfile has a RuntimeError for a password.
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, RuntimeError) as error:
        raise InputError(f"it is cut short, damaged, or holds Python objects ({error})") from error
