"""Passes over rows that stay in the cache, and never load a memory map whole."""

from collections.abc import Iterator

_CACHED_VALUES = 2**16


def row_chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of the rows, each so short that `width` values a row stay in the cache."""
    step = max(64, _CACHED_VALUES // width)
    return (slice(begin, begin + step) for begin in range(0, rows, step))
