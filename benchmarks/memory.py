"""The memory that a job of 5 GB needs, through a small Redis and through an object store."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from benchmarks.rows import Row
from benchmarks.usage import Usage, deployment
from tests.integration.s3 import running_s3_server
from vericlust import Job, KMeansSpec
from vericlust_owner.settings import OwnerSettings

_SHAPE, _K, _ITERATIONS, _REDIS_MEGABYTES = (10_000_000, 128), 64, 5, 256
_BLOCK_ROWS = 100_000


def measure(data: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        job = Job(KMeansSpec(k=_K, max_iter=_ITERATIONS), _mapped_rows(Path(folder, "rows.npy")))
        yield _run("through Redis", job)
        with running_s3_server(Path(folder)) as server, pytest.MonkeyPatch.context() as patch:
            server.use(patch)
            settings = OwnerSettings(store=f"s3://{server.bucket}/shards")
            yield _run("through an object store", job, settings=settings)


def _run(case: str, job: Job, **blueprint: OwnerSettings) -> Row:
    started = deployment(2, redis_megabytes=_REDIS_MEGABYTES, **blueprint)
    with started as (stack, client), Usage(stack) as usage:
        began = time.perf_counter()
        assert client.result(client.submit(job)).accepted
        seconds = time.perf_counter() - began
    peaks = usage.peak_private_bytes.most_common()
    return Row(
        measure=f"Private memory of the largest process: 5 GB, Redis at {_REDIS_MEGABYTES} MB",
        case=case,
        figure=peaks[0][1] / 1e6,
        unit=" MB",
        target=1500,
        bound="at most",
        detail=", ".join(f"{name} {size / 1e6:.0f}" for name, size in peaks) + f"; {seconds:.0f} s",
    )


def _mapped_rows(path: Path) -> np.ndarray:
    random = np.random.default_rng(0)
    rows = np.lib.format.open_memmap(path, "w+", np.float32, _SHAPE)
    centers = random.standard_normal((_K, _SHAPE[1]), np.float32)
    for begin in range(0, len(rows), _BLOCK_ROWS):
        noise = random.standard_normal((_BLOCK_ROWS, _SHAPE[1]), np.float32)
        rows[begin : begin + _BLOCK_ROWS] = noise + centers[random.integers(_K, size=_BLOCK_ROWS)]
    rows.flush()
    return np.load(path, mmap_mode="r")
