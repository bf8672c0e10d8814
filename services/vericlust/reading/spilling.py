"""Arrays that are written to a temporary file and then mapped, so that they take no memory."""

import math
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from vericlust.reading.allowance import allow_memory
from vericlust_common.chunks import row_chunks
from vericlust_common.errors import UnfinishedError
from vericlust_common.protocol.payloads import Array


@contextmanager
def naming_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnfinishedError(
            f"cannot keep the data in {tempfile.tempdir or 'a temporary folder'} while it is read: "
            f"{error.strerror}; set TMPDIR to a folder with more room"
        ) from error


class SpillFile:
    """A file without a name, which is gone with its last map. Methods raise UnfinishedError."""

    def __enter__(self) -> Self:
        with naming_temporary_folder():
            self._file = tempfile.TemporaryFile()
        self._writer = ThreadPoolExecutor(1)
        self._writing = self._writer.submit(lambda: None)
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown()
        with suppress(OSError):  # Closing repeats a write that failed.
            self._file.close()

    def append(self, rows: Array) -> None:
        """Returns while the rows are being written, so that the next can be read meanwhile."""
        self._writing.result()
        self._writing = self._writer.submit(self._write, rows)

    def _write(self, rows: Array) -> None:
        with naming_temporary_folder():
            for block in row_chunks(len(rows), rows.shape[1] // 16 + 1):
                self._file.write(np.ascontiguousarray(rows[block]).data if rows.size else b"")
            self._file.flush()

    def map(self, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> Array:
        self._writing.result()
        if not math.prod(shape):
            return np.empty(shape, dtype)
        return np.asarray(np.memmap(self._file, dtype, "r", offset, shape))


def by_blocks(rows: Array, change: Callable[[slice], Array], *, spill: bool) -> Array:
    """Stack what `change` makes of each block of the rows, in a temporary file or in memory."""
    blocks, model = map(change, row_chunks(*rows.shape)), change(slice(0, 0))
    count = 0
    if spill:
        with SpillFile() as file:
            for block in blocks:
                file.append(block)
                count += len(block)
            return file.map((count, model.shape[1]), model.dtype)
    allow_memory(len(rows) * model.shape[1] * model.itemsize, "a changed copy of its rows")
    stacked = np.empty((len(rows), model.shape[1]), model.dtype)
    for block in blocks:
        stacked[count : count + len(block)] = block
        count += len(block)
    return stacked[:count]
