"""Fitting and checking on generated data, across the range of shapes."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets import blobs, islands, noise
from benchmarks.peers import Race
from benchmarks.rows import Row

_CASES = [
    # Data, rows, columns, k, and a cap on the iterations that holds for every contestant.
    (blobs, 1_000, 2, 2, None),
    (noise, 1_000, 64, 2, None),
    (blobs, 1_000, 20, 12, None),
    (noise, 1_000, 768, 8, None),
    (blobs, 9_000, 768, 2, None),
    (noise, 12_000, 5, 4_096, None),
    (blobs, 15_000, 384, 200, 15),
    (noise, 15_000, 768, 1_024, 4),
    (noise, 30_000, 100, 40, 30),
    (islands, 30_000, 256, 10, 20),
    (blobs, 60_000, 24, 4_096, 5),
    (noise, 100_000, 7, 700, 15),
    (blobs, 200_000, 48, 16, 20),
    (blobs, 200_000, 2, 2_048, 8),
    (noise, 1_000_000, 10, 3, 15),
    (blobs, 5_000_000, 4, 24, 8),
]


def measure(data: Path | None) -> Iterator[Row]:
    for generate, rows, columns, k, max_iter in _CASES:
        race = Race(generate(rows, columns), k, max_iter)
        yield race.fit_row("Fit over the fastest peer, one thread", 1, 1.5)
        if rows >= 9_000:
            yield race.argmin_row()
