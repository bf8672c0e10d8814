"""Labelling new rows with a saved model, beside scikit-learn with the same centers."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vericlust
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show

_CASES = [
    # The file, its rows and columns, k, and whether it is scaled.
    ("small.csv", 9_000, 17, 5, True),
    ("large.csv", 2_000_000, 17, 8, True),
    ("vectors.parquet", 100_000, 384, 1024, False),
]
_FITTED_ROWS = 20_000
_PEER = """
import pickle, sys
import numpy as np, {library} as frames
name, model = sys.argv[1], pickle.load(open("peer.pickle", "rb"))
if name.endswith(".csv"):
    rows = frames.read_csv(name).to_numpy()
else:
    rows = frames.read_parquet(name)["e"].to_numpy()
    rows = np.stack(rows) if rows.ndim == 1 else rows
labels = frames.DataFrame({{"row": np.arange(len(rows)), "cluster": model.predict(rows)}})
labels.{write}
"""
_WRITES = {"pandas": "to_csv('peer.csv', index=False)", "polars": "write_csv('peer.csv')"}


def measure(data: Path | None) -> Iterator[Row]:
    for name, count, width, k, scaled in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            case = f"{count:,} rows of {width} columns, k={k:,}"
            yield from _compare(Path(folder), name, _rows(count, width, k, scaled), k, scaled, case)


def _rows(count: int, width: int, k: int, scaled: bool) -> np.ndarray:
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(k, width))[rng.integers(k, size=count)]
    rows += 2 * rng.normal(size=rows.shape)
    return rows.round(4) if scaled else rows.astype(np.float32)


def _compare(
    folder: Path, name: str, rows: np.ndarray, k: int, scaled: bool, case: str
) -> Iterator[Row]:
    run = partial(subprocess.run, check=True, capture_output=True, cwd=folder)
    command = sys.executable, "-m", "vericlust"
    for file, part in (folder / name, rows), (folder / f"fitted-{name}", rows[:_FITTED_ROWS]):
        if scaled:
            pl.from_numpy(part).write_csv(file)
        else:
            pl.DataFrame({"e": part}).write_parquet(file)
    options = "--n-init", "1", "--max-iter", "3", "--scale", "standard" if scaled else "none"
    run([*command, "kmeans", f"fitted-{name}", "-k", str(k), *options, "--out", "fit"])
    model = vericlust.load_model(folder / "fit")

    steps = [StandardScaler()] * scaled + [KMeans(k, init="random", n_init=1, max_iter=1)]
    peer = make_pipeline(*steps).fit(rows[:_FITTED_ROWS])
    peer[-1].cluster_centers_ = np.array(model.scaled_centers, rows.dtype)
    (folder / "peer.pickle").write_bytes(pickle.dumps(peer))
    assert np.mean(peer.predict(rows) == model.predict(rows)) > 0.999

    ours = best_seconds(partial(run, [*command, "predict", "fit", name, "--out", "new"]), 3)
    peers = {
        library: best_seconds(
            partial(run, [sys.executable, "-c", _PEER.format(library=library, write=write), name]),
            3,
        )
        for library, write in _WRITES.items()
    }
    yield Row(
        measure="`vericlust predict` over a scikit-learn script, from file to file",
        case=f"{Path(name).suffix[1:]}, {case}",
        figure=min(peers.values()) / ours,
        target=2,
        detail=f"{show(ours)}; "
        + ", ".join(f"with {library} {show(each)}" for library, each in peers.items()),
    )
    ours, theirs = (best_seconds(partial(each.predict, rows), 3) for each in (model, peer))
    yield Row(
        measure="`Model.predict` over scikit-learn's, on an array",
        case=case,
        figure=theirs / ours,
        target=2,
        detail=f"{show(ours)}; {show(theirs)}",
    )


if __name__ == "__main__":
    for row in measure(None):
        print(f"{row.measure}: {row.case}: {row.figure:.2f}x ({row.detail})", flush=True)
