"""What it costs a job that its only worker is killed again and again."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.rows import Row
from benchmarks.usage import Usage, deployment
from vericlust import Client, Job, KMeansSpec, UnfinishedError
from vericlust.deployment.stack import Stack

_LIFE_SECONDS = 10


def measure(data: Path | None) -> Iterator[Row]:
    rows = np.random.default_rng(0).standard_normal((1_000_000, 64), np.float32)
    job = Job(KMeansSpec(k=2000, max_iter=170), rows)
    with deployment(workers=1) as (stack, client):
        client.result(client.submit(Job(KMeansSpec(k=2000, max_iter=3), rows[:50_000])))
        with Usage(stack) as calm:
            expected = client.result(client.submit(job))
        with Usage(stack) as preempted:
            began = time.perf_counter()
            kills = _wait_while_killing(stack, client, submitted := client.submit(job), preempted)
            seconds = time.perf_counter() - began
        assert client.result(submitted).receipt.released == expected.receipt.released
    before, after = calm.cpu_seconds["pools"], preempted.cpu_seconds["pools"]
    yield Row(
        measure=f"The pool's CPU when its only worker is killed every {_LIFE_SECONDS} s",
        case="1,000,000 x 64, k=2,000, 170 iterations",
        figure=after / before,
        target=1.5,
        bound="at most",
        detail=f"{after:.0f} s with {kills} kills, in {seconds:.0f} s; undisturbed {before:.0f} s",
    )


def _wait_while_killing(stack: Stack, client: Client, job: str, usage: Usage) -> int:
    """Returns the number of kills."""
    for kills in range(100):
        with suppress(UnfinishedError):
            client.wait(job, timeout=_LIFE_SECONDS)
            return kills
        usage.sample()
        stack.services["worker-pool0"].start()  # It kills the running one first.
    raise TimeoutError("the job did not finish")
