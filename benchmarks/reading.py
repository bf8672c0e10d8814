"""Reading a 1 GB text file, beside the reader library alone."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.rows import Row
from vericlust.reading import read_table

_SHAPE = (3_200_000, 16)
_DIALECTS: dict[str, dict[str, Any]] = {
    "commas": {},
    "semicolons and decimal commas": {"separator": ";", "decimal_comma": True},
    "spaces": {"separator": " "},
}


def measure(data: Path | None) -> Iterator[Row]:
    frame = pl.from_numpy(np.random.default_rng(0).normal(size=_SHAPE))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        for case, dialect in _DIALECTS.items():
            frame.write_csv(path, **dialect)
            ours = _best_seconds(partial(read_table, path))
            alone = _best_seconds(partial(pl.read_csv, path, **dialect))
            yield Row(
                measure="Time to read 1 GB of text, over polars alone",
                case=case,
                figure=ours / alone,
                target=None if dialect else 1.5,
                bound="at most",
                detail=f"{ours:.2f} s; polars {alone:.2f} s",
            )


def _best_seconds(read: Callable[[], object]) -> float:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


if __name__ == "__main__":
    for row in measure(None):
        print(f"{row.case}: {row.figure:.2f}x ({row.detail})")
