"""Running a kernel on several ranges of rows at once."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

Share = TypeVar("Share")
Result = TypeVar("Result")

_LEAST_CELLS = 100_000
_LEAST_SECONDS = 1e-4
"""Waking a thread for less work than this costs more than it saves."""


def split_rows(shape: tuple[int, ...], threads: int) -> list[slice]:
    """Equal ranges of rows, one for each thread worth using."""
    rows, columns = shape
    parts = max(1, min(threads, rows, rows * columns // _LEAST_CELLS))
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]


class Team:
    """The calling thread and `size - 1` others."""

    def __init__(self, size: int) -> None:
        self._others = ThreadPoolExecutor(size - 1, "kernel") if size > 1 else None
        self._brief: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._others:
            self._others.shutdown()

    def map(self, work: Callable[[Share], Result], shares: Sequence[Share]) -> list[Result]:
        """Work on the shares at once, or in turn if the same work was brief last time."""
        if not self._others:
            return [work(share) for share in shares]
        alone = work == self._brief
        pending = [] if alone else [self._others.submit(work, share) for share in shares[1:]]
        began = time.perf_counter()
        results = [work(share) for share in (shares if alone else shares[:1])]
        results += [future.result() for future in pending]
        seconds = (time.perf_counter() - began) / (len(shares) if alone else 2)
        self._brief = work if seconds < _LEAST_SECONDS else None
        return results


def map_rows(work: Callable[[slice], Result], shape: tuple[int, ...], threads: int) -> list[Result]:
    """Call `work` on ranges that cover the rows, in parallel."""
    spans = split_rows(shape, threads)
    with Team(len(spans)) as team:
        return team.map(work, spans)
