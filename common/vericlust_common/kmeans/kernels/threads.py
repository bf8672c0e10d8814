"""Running a kernel on several ranges of rows at once."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

Share = TypeVar("Share")
Result = TypeVar("Result")

_LEAST_CELLS = 100_000
_LEAST_SECONDS = 6e-5
"""Waking a thread for less work than this costs more than it saves."""


def split_rows(shape: tuple[int, ...], threads: int) -> list[slice]:
    """Equal ranges of rows, one for each thread worth using."""
    rows, columns = shape
    parts = max(1, min(threads, rows, rows * columns // _LEAST_CELLS))
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]


class RowThreadPool:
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
        others = shares[1:]
        futures = [self._others.submit(work, share) for share in others if work != self._brief]
        began = time.perf_counter()
        first = work(shares[0])
        self._brief = work if time.perf_counter() - began < _LEAST_SECONDS else None
        if not futures:
            return [first, *map(work, others)]
        # On a busy machine a thread may not have started yet, and then its share is taken back.
        return [first] + [
            work(share) if future.cancel() else future.result()
            for share, future in zip(others, futures, strict=True)
        ]


def map_rows(work: Callable[[slice], Result], shape: tuple[int, ...], threads: int) -> list[Result]:
    """Call `work` on ranges that cover the rows, in parallel."""
    spans = split_rows(shape, threads)
    with RowThreadPool(len(spans)) as pool:
        return pool.map(work, spans)
