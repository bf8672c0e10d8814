"""Opens a file of any supported format, which its first bytes tell, whatever its name."""

from __future__ import annotations

import csv
import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from vericlust.reading.layout import Dialect
from vericlust_common.errors import InputError
from vericlust_common.parcels import CHUNK_BYTES, Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet

MAX_UNPACKED_BYTES = 8 * 2**30
_STANDARD_INPUT = "-"
_TOO_LARGE = f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; unpack it first"


@contextmanager
def blaming(path: str | Path) -> Iterator[None]:
    """Whatever is wrong with the file becomes an InputError that begins with its name."""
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
    except (OSError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def load(
    path: str | Path, dialect: Dialect, *, dimensions: int = 2, keep_text: str | None = None
) -> Array | Sheet:
    """Read `path`, which is a file, FILE:PART for one sheet or array of it, or "-".

    Of the arrays in an NPZ, the only one with so many `dimensions` needs no naming.
    """
    source, part = _locate(str(path))
    if _first_bytes(source).startswith(b"\x1f\x8b"):
        source = _gunzip(source)
    magic = _first_bytes(source)
    if magic.startswith(b"PK\x03\x04") and (arrays := _arrays_in(source)):
        return _read_npz(source, arrays, part, dimensions)
    workbook = magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if part is not None and not workbook:
        raise InputError(f"it has no sheets or arrays, so {part!r} names nothing")
    if magic.startswith(b"\x93NUMPY"):
        with _numpy_errors():
            mapped = isinstance(source, Path)
            return np.asarray(
                np.load(source if mapped else open_bytes(source), "r" if mapped else None)
            )

    from vericlust.reading import delimited, sheets

    if workbook:
        return sheets.read_workbook(source, part, dialect)
    if magic.startswith(b"PAR1"):
        return sheets.read_parquet(source)
    return delimited.read_delimited(source, dialect, keep_text)


def as_sheet(contents: Array | Sheet) -> Sheet:
    from vericlust.reading.sheets import from_array

    return from_array(contents) if isinstance(contents, np.ndarray) else contents


def open_bytes(source: Path | bytes) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def _locate(text: str) -> tuple[Path | bytes, str | None]:
    if text == _STANDARD_INPUT:
        return sys.stdin.buffer.read(), None
    path, part = Path(text), None
    before, _, after = text.rpartition(":")
    if not path.exists() and Path(before).is_file():
        path, part = Path(before), after
    # A pipe can be read only once. An absolute path is never mistaken for a URL.
    return (path.absolute() if path.is_file() else path.read_bytes()), part


def _first_bytes(source: Path | bytes) -> bytes:
    with open_bytes(source) as stream:
        return stream.read(8)


def _gunzip(source: Path | bytes) -> bytes:
    unpacked = io.BytesIO()
    with open_bytes(source) as packed, gzip.open(packed) as stream:
        while unpacked.write(stream.read(CHUNK_BYTES)):
            if unpacked.tell() > MAX_UNPACKED_BYTES:
                raise InputError(_TOO_LARGE)
    return unpacked.getvalue()


def _arrays_in(source: Path | bytes) -> list[str]:
    with open_bytes(source) as stream, zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(_TOO_LARGE)
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _read_npz(source: Path | bytes, names: list[str], part: str | None, dimensions: int) -> Array:
    with open_bytes(source) as stream, _numpy_errors(), np.load(stream) as archive:
        arrays: list[Array] = [archive[name] for name in names if part in (None, name)]
    if len(arrays) > 1:
        arrays = [array for array in arrays if array.ndim == dimensions]
    if len(arrays) != 1:
        raise InputError(f"it holds the arrays {', '.join(names)}; name one, as in FILE:{names[0]}")
    return arrays[0]


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"it is cut short, or holds Python objects ({error})") from error
