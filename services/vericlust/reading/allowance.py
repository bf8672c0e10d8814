"""Tighter limits than the machine's, for a process that reads many users' files at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class AllowanceError(Exception):
    """A file needs more than is allowed. It is no InputError: nothing is wrong with the file."""


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """What one reading may take, in bytes."""

    memory: int
    unpacked: int
    """Of a gzip or zip file's contents, and of the rows that several files are joined into."""
    child_processes: bool = True
    """Workbooks and JSON need one."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within it, whatever this thread reads may raise AllowanceError."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def allow_memory(size: int, what: str) -> None:
    if (allowance := _current.get()) and size > allowance.memory:
        raise AllowanceError(
            f"{what} would need {size / 1e6:,.0f} MB of memory or more, "
            f"and the limit is {allowance.memory / 1e6:,.0f} MB"
        )


def allow_unpacked(size: int) -> None:
    if (allowance := _current.get()) and size > allowance.unpacked:
        raise AllowanceError(f"it unpacks to more than the limit of {allowance.unpacked:,} bytes")


def allow_child(memory: int) -> int:
    """How much of this memory a child process may have."""
    if not (allowance := _current.get()):
        return memory
    if not allowance.child_processes:
        raise AllowanceError("it needs a process of its own")
    return min(memory, allowance.memory)
