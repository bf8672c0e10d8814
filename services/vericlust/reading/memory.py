"""Keeps a file from taking more memory than there is.

polars and fastexcel abort the process when an allocation fails. So a table's size is estimated
before it is read or, where only reading can tell it, it is read in a child process with a cap.
"""

import io
import resource
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import psutil

from vericlust.reading.allowance import allow_child, allow_memory, allow_unpacked
from vericlust_common.child_process import ChildProcess, Pipe
from vericlust_common.errors import InputError, UnfinishedError

T = TypeVar("T")
Source = Path | bytes
"""A file, or the contents of one that had to be unpacked or could be read only once."""
MAX_UNPACKED_BYTES = 8 * 2**30
CELL_BYTES = 24
"""What a cell takes at the peak of reading: as parsed, as converted, and in the rows."""
_CHILD_BYTES = 2**30  # The child's libraries and threads, and any table of modest size.
_MOST_GROWTH = 1000  # Deflate packs no tighter than this.
# Each thread's stack counts against the cap.
_CHILD_ENVIRONMENT = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}


def open_bytes(source: Source) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def size_of(source: Source) -> int:
    return source.stat().st_size if isinstance(source, Path) else len(source)


def usable_bytes() -> int:
    """The machine's memory, or less in a container or under `ulimit -v`."""
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return _machine_bytes()
    return min(_machine_bytes(), cap // 4)  # Threads and allocators reserve far more than they use.


@cache
def _machine_bytes() -> int:
    limits: list[int] = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def require_memory(size: int, what: str) -> None:
    """Raise InputError, naming `what`, if `size` bytes are more than can be used."""
    allow_memory(size, what)
    if size > (usable := usable_bytes()):
        raise InputError(
            f"{what} would need {size / 1e6:,.0f} MB of memory or more, and {usable / 1e6:,.0f} MB "
            "can be used; save the rows as an NPY of floats, which is not loaded whole"
        )


def require_loadable(size: int, *, packed: bool) -> None:
    """Raises InputError unless a file of so many bytes can be held whole."""
    if packed:
        allow_unpacked(size)
    if packed and size > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; unpack it first")
    require_memory(2 * size, "its contents")  # The bytes, and the table made of them.


def require_cells(rows: int, columns: int, text_bytes: int = 0) -> None:
    """Raises InputError unless a table of this shape, with so much text in it, fits."""
    # Line numbers and masks cost each row about as much as one more cell.
    size = rows * (columns + 1) * CELL_BYTES + text_bytes
    require_memory(size, f"its {rows:,} by {columns:,} cells")


def read_in_child(read: Callable[..., T], source: Source, *arguments: Any, hint: str) -> T:
    """Return `read(source, *arguments)`, from a process of its own. Raises InputError."""
    cap = _CHILD_BYTES + allow_child(min(_MOST_GROWTH * size_of(source), usable_bytes() * 2 // 3))
    with closing(ChildProcess(_serve, environment=_CHILD_ENVIRONMENT, quiet=True)) as child:
        child.send((cap, read, (source, *arguments)))
        try:
            reply: T = child.receive()
        except UnfinishedError as error:
            raise InputError(
                f"it is damaged, or needs over {cap / 1e6:,.0f} MB of memory; {hint}"
            ) from error
    return reply


def _serve(pipe: Pipe) -> None:
    cap, read, arguments = pipe.receive()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower cap is in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    pipe.send(read(*arguments))
