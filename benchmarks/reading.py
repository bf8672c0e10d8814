"""Reading a 1 GB text file and a folder of embeddings, beside the reader library alone."""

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
_EMBEDDINGS = (8, 25_000, 768)
_DIALECTS: dict[str, dict[str, Any]] = {
    "commas": {},
    "semicolons and decimal commas": {"separator": ";", "decimal_comma": True},
    "spaces": {"separator": " "},
}


def measure(data: Path | None) -> Iterator[Row]:
    yield from _text()
    yield from _embeddings()


def _embeddings() -> Iterator[Row]:
    parts, rows, width = _EMBEDDINGS
    random = np.random.default_rng(0)
    for dtype in ("float32", "float16"):
        with tempfile.TemporaryDirectory() as folder:
            for part in range(parts):
                vectors = pl.Series(random.standard_normal((rows, width), np.float32).astype(dtype))
                ids = pl.int_range(part * rows, (part + 1) * rows, eager=True)
                text = "lorem ipsum " * 20 + ids.cast(pl.String)
                frame = pl.DataFrame({"id": ids, "text": text, "embedding": vectors.arr.to_list()})
                frame.write_parquet(f"{folder}/part-{part}.parquet")
            ours = _best_seconds(partial(read_table, folder))
            alone = _best_seconds(partial(_embeddings_by_polars, folder))
        yield Row(
            measure=f"Time to read {parts * rows:,} x {width} in Parquet parts, over polars alone",
            case=dtype,
            figure=ours / alone,
            bound="at most",
            detail=f"{ours:.2f} s; polars {alone:.2f} s",
        )


def _embeddings_by_polars(folder: str) -> object:
    column = pl.read_parquet(folder, columns=["embedding"]).to_series()
    return column.list.to_array(_EMBEDDINGS[2]).to_numpy()


def _text() -> Iterator[Row]:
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
