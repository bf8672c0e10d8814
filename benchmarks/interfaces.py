"""Jobs on embeddings of many shapes, through Python, the command and a deployment."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import vericlust
from benchmarks.datasets import Matrix, embeddings
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show
from benchmarks.usage import deployment
from vericlust import Client, Job, KMeansSpec
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.seeding import choose_start

_CASES = [
    # Rows, columns, their type, k, iterations.
    (400_000, 128, np.float32, 64, 20),
    (20_000, 3_072, np.float32, 256, 10),
    (50_000, 1_536, np.float16, 1_000, 10),
    (100_000, 512, np.float16, 8_192, 5),
    (260_000, 128, np.float32, 65_536, 2),
]


def measure(data: Path | None) -> Iterator[Row]:
    with deployment(workers=1) as (_, client), tempfile.TemporaryDirectory() as folder:
        ways = {
            "`vericlust.KMeans.fit`": _in_python,
            "`vericlust kmeans`, from an NPY file to NPY results": partial(_command, Path(folder)),
            "A deployment with one worker": partial(_through_queue, client),
        }
        small = embeddings(20_000, 384).rows
        for way in _unchecked, *ways.values():  # Compiles the kernels.
            way(small.astype(np.float16), 4_096, 2)
        for count, columns, dtype, k, iterations in _CASES:
            rows = embeddings(count, columns).rows.astype(dtype)
            bare = _unchecked(rows, k, iterations)
            for name, way in ways.items():
                seconds = way(rows, k, iterations)
                yield Row(
                    measure=f"{name}: time over the start and the fit alone",
                    case=f"{count:,} x {columns:,} {rows.dtype}, k={k:,}, {iterations} iterations",
                    figure=seconds / bare,
                    detail=f"{show(seconds)}; {show(bare)}",
                )


def _unchecked(rows: Matrix, k: int, iterations: int) -> float:
    def fit() -> None:
        points = as_points(rows)
        lloyd.fit(points, choose_start(points, k, 0), max_iter=iterations)

    return best_seconds(fit)


def _in_python(rows: Matrix, k: int, iterations: int) -> float:
    return best_seconds(lambda: vericlust.KMeans(k, max_iter=iterations, threads=1).fit(rows))


def _command(folder: Path, rows: Matrix, k: int, iterations: int) -> float:
    np.save(folder / "rows.npy", rows)
    options = f"-k {k} --max-iter {iterations} --n-init 1 --threads 1 --format npy --out result"
    command = [sys.executable, "-m", "vericlust", "kmeans", "rows.npy", *options.split()]
    return best_seconds(
        lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
    )


def _through_queue(client: Client, rows: Matrix, k: int, iterations: int) -> float:
    job = Job(KMeansSpec(k=k, max_iter=iterations), rows)
    return best_seconds(lambda: client.result(client.submit(job)).labels)
