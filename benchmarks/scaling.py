"""A worker's peak memory, and how time and memory grow with the rows."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import Dataset, blobs
from benchmarks.rows import Row
from benchmarks.timing import in_new_process, show
from vericlust_common.kmeans.params import ResultParams, TaskParams
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.kmeans import compute

_ITERATIONS = 10
_CASES = [(5_000_000, 2, 500), (5_000_000, 16, 32), (200_000, 512, 256)]
"""Rows, columns and k: one for each kernel."""


class _Usage(NamedTuple):
    seconds_per_iteration: float
    idle_megabytes: float
    peak_megabytes: float

    @property
    def job_megabytes(self) -> float:
        return self.peak_megabytes - self.idle_megabytes


def measure(data: Path | None) -> Iterator[Row]:
    for rows, columns, k in _CASES:
        case = f"blobs {rows:,} x {columns}, k={k}"
        small, large = _usage(rows // 10, columns, k), _usage(rows, columns, k)
        megabytes = rows * columns * 8 / 1e6
        yield Row(
            measure="A worker's peak memory",
            case=case,
            figure=large.peak_megabytes,
            unit=" MB",
            target=2.5 * megabytes + 400,
            bound="at most",
            detail=f"the data is {megabytes:,.0f} MB",
        )
        seconds = large.seconds_per_iteration, small.seconds_per_iteration
        yield Row(
            measure="Time per iteration, over a tenth of the rows",
            case=case,
            figure=seconds[0] / seconds[1],
            target=12,
            bound="at most",
            detail=f"{show(seconds[0])}; {show(seconds[1])}",
        )
        yield Row(
            measure="Memory above idle, over a tenth of the rows",
            case=case,
            figure=large.job_megabytes / small.job_megabytes,
            target=11,
            bound="at most",
            detail=f"{large.job_megabytes:,.0f} MB; {small.job_megabytes:,.0f} MB",
        )


def _usage(rows: int, columns: int, k: int) -> _Usage:
    # A process inherits its parent's peak, so this one must never hold the data.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        in_new_process(_generate, path, rows, columns, k)
        return in_new_process(_work, path, k)


def _generate(path: Path, rows: int, columns: int, k: int) -> None:
    dataset = blobs(rows, columns)
    np.save(path, dataset.rows)
    _compute(dataset, k, max_iter=2)  # Fills numba's cache, so that no compiler is measured.


def _work(path: Path, k: int) -> _Usage:
    _compute(blobs(1_000, 2), 2, max_iter=2)
    idle = _peak_megabytes()
    dataset = Dataset(path.name, np.load(path))
    seconds = min(_compute(dataset, k, _ITERATIONS) for _ in range(2))
    return _Usage(seconds, idle, _peak_megabytes())


def _compute(dataset: Dataset, k: int, max_iter: int) -> float:
    """Run a task as a worker does, and return the seconds per iteration."""
    params = TaskParams(algorithm="kmeans", max_iter=max_iter, history=False, ticket=b"")
    task = Payload.of(params, rows=dataset.rows, start=dataset.start(k))
    began = time.perf_counter()
    result = compute(task)
    return (time.perf_counter() - began) / result.params_as(ResultParams).iterations


def _peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
