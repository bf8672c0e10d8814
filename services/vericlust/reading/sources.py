"""Opens a file of any supported format. Its first bytes tell which, or for fvecs its name."""

from __future__ import annotations

import csv
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from vericlust.reading import array_files
from vericlust.reading.layout import Dialect, NoRowsError
from vericlust.reading.memory import (
    Source,
    open_bytes,
    read_in_child,
    require_loadable,
    require_memory,
)
from vericlust_common.errors import InputError
from vericlust_common.kmeans.validation import MAX_COLUMNS
from vericlust_common.protocol.payloads import CHUNK_BYTES, Array

if TYPE_CHECKING:
    from vericlust.reading.sheets import Sheet

BATCH_BYTES = 16 * 2**20
_STANDARD_INPUT = "-"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_is_safetensors = re.compile(rb"(?s).{4}\0{4}\{").match
_is_arff = re.compile(r"(?i)(\s*%.*\n)*\s*@relation\s").match
_is_json = re.compile(r'\s*(\[\s*)?\{\s*"').match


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
            f"{name}: it is not {getattr(error, 'encoding', 'such').upper()} text, nor another "
            "format that vericlust reads. Save it as CSV or Parquet, or name the data file's "
            'encoding: --encoding utf-16 for Excel\'s "Unicode Text", or --encoding cp1252 for '
            "older Windows files"
        ) from error
    except MemoryError as error:
        raise InputError(f"{name}: it is damaged, or needs more memory than there is") from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def load(path: str, member: str | None, dialect: Dialect, *, dimensions: int = 2) -> Array | Sheet:
    """Read a file, or standard input for "-". `member` names a sheet, an array or a column.

    Of several arrays, the only one with so many `dimensions` needs no naming.
    """
    (contents,) = _read(path, member, dialect, dimensions, None)
    return contents


def load_batches(path: str, member: str | None, dialect: Dialect) -> Iterator[Array | Sheet]:
    """What `load` gives, some rows at a time if it is text, Parquet or an array."""
    for contents in _read(path, member, dialect, 2, BATCH_BYTES):
        if not isinstance(contents, np.ndarray):
            yield from [contents] * bool(len(contents.frame))
        elif contents.size:
            step = max(1, BATCH_BYTES // (8 * contents[0].size))
            yield from (contents[begin : begin + step] for begin in range(0, len(contents), step))


def as_sheet(contents: Array | Sheet) -> Sheet:
    from vericlust.reading.sheets import from_array

    return from_array(contents) if isinstance(contents, np.ndarray) else contents


def _read(
    path: str, member: str | None, dialect: Dialect, dimensions: int, batch_bytes: int | None
) -> Iterator[Array | Sheet]:
    source = _open(path)
    start = _first_bytes(source)
    vecs = array_files.VECS_TYPES.get(Path(path.lower().removesuffix(".gz")).suffix)
    if not start:
        raise NoRowsError("it is empty")
    if start.startswith(_ZIP) and (names := array_files.arrays_in_zip(source)):
        yield _within_limits(array_files.read_npz(source, names, member, dimensions))
    elif not vecs and _is_safetensors(start):
        yield _within_limits(array_files.read_safetensors(source, member, dimensions))
    elif vecs or start.startswith(b"\x93NUMPY"):
        array = array_files.read_vecs(source, vecs) if vecs else array_files.read_npy(source)
        array = _within_limits(array)
        yield array if member is None else as_sheet(array).picking(member)
    else:
        for sheet in _read_sheets(source, start, member, dialect, batch_bytes):
            yield sheet.with_gaps(dialect)


def _read_sheets(
    source: Source, start: bytes, member: str | None, dialect: Dialect, batch_bytes: int | None
) -> Iterator[Sheet]:
    from vericlust.reading import delimited, parquet, records
    from vericlust.reading.sheets import within_memory

    text = start.decode(dialect.encoding or "utf-8-sig", "ignore").removeprefix("\ufeff")
    sheets: Iterator[Sheet] | list[Sheet]
    if start.startswith((_ZIP, _OLD_EXCEL)):
        from vericlust.reading.workbooks import read_workbook

        hint = "delete any stray cell far from the table, or save the sheet as CSV"
        sheets, member = [read_in_child(read_workbook, source, member, dialect, hint=hint)], None
    elif start.startswith(b"PAR1"):
        sheets = parquet.read_parquet(source, batch_bytes)
    elif start.startswith(b"LASF") and b"\0" in start:
        sheets = [records.read_las(source)]
    elif _is_arff(text):
        sheets = [records.read_arff(source, dialect.encoding)]
    elif json := _is_json(text):
        arguments, hint = (dialect.encoding, bool(json[1])), "save it as Parquet"
        sheets = [read_in_child(records.read_json, source, *arguments, hint=hint)]
    else:
        sheets = delimited.read_delimited(source, dialect, batch_bytes)
    return (within_memory(sheet).picking(member) for sheet in sheets)


def _open(path: str) -> Source:
    source: Source
    if path == _STANDARD_INPUT:
        source = _standard_input(sys.stdin.buffer)
    elif Path(path).is_file():
        source = Path(path)
    else:
        with Path(path).open("rb") as pipe:  # It can be read only once.
            source = _read_all(pipe)
    if _first_bytes(source).startswith(b"\x1f\x8b\x08"):
        with open_bytes(source) as packed, gzip.open(packed) as stream:
            return _read_all(stream, packed=True)
    return source


@lru_cache(maxsize=1)
def _standard_input(stream: BinaryIO) -> bytes:
    """Kept, because it may hold the labels too, or be written out with them."""
    return _read_all(stream)


def _first_bytes(source: Source) -> bytes:
    with open_bytes(source) as stream:
        return stream.read(2**16)  # An ARFF file may begin with pages of comments.


def _read_all(stream: BinaryIO | gzip.GzipFile, *, packed: bool = False) -> bytes:
    contents = io.BytesIO()
    while contents.write(stream.read(CHUNK_BYTES)):
        require_loadable(contents.tell(), packed=packed)
    return contents.getvalue()


def _within_limits(array: Array) -> Array:
    if array.ndim == 0:
        raise InputError("it holds one value, and no rows of real numbers")
    if array.ndim == 2 and array.shape[1] > MAX_COLUMNS:
        raise InputError(f"it has {array.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    if array.dtype not in (np.float16, np.float32, np.float64):
        require_memory(8 * array.size, f"its {array.size:,} values")
    return array
