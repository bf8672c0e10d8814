"""What HTTP costs: tiny jobs and a large upload through the gateway, beside `Client`."""

import io
import json
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import BinaryIO

import numpy as np

from benchmarks.rows import Row
from benchmarks.timing import show
from benchmarks.usage import deployment
from vericlust import Client, Job, KMeansSpec
from vericlust.deployment.creation import LOOPBACK, any_free_port

_TINY = np.random.default_rng(0).normal(size=(100, 2))
_JOBS, _WARM_UP, _SUBMITTERS, _TURNS = 300, 60, 4, 5
_LARGE_SHAPE = (500_000, 128)


class _Http(threading.local):
    """Each thread keeps one connection open."""

    def __init__(self, port: int, token: str) -> None:
        self._connection = HTTPConnection(LOOPBACK, port, blocksize=2**20)
        self._headers = {"Authorization": f"Bearer {token}"}

    def submit(self, body: bytes | BinaryIO) -> str:
        self._connection.request("POST", "/v1/jobs/kmeans?k=3&n_init=1", body, self._headers)
        return json.load(self._connection.getresponse())["job"]


def measure(data: Path | None) -> Iterator[Row]:
    with deployment(workers=2) as (stack, client):
        stack.start_gateway(port := any_free_port())
        http = _Http(port, client.add_token("operator").secret)
        yield from _tiny_jobs(client, http)
        for worker in "worker-pool0", "worker-pool1":
            stack.services[worker].kill()
        yield _large_upload(client, http)


def _tiny_jobs(client: Client, http: _Http) -> Iterator[Row]:
    """The ways take turns, because a machine's speed drifts from minute to minute."""
    np.save(npy := io.BytesIO(), _TINY)
    np.savetxt(csv := io.BytesIO(), _TINY, "%.17g", ",", header="x,y", comments="")
    job = Job(KMeansSpec(k=3), _TINY)
    ways = {
        "Client": lambda: client.submit(job),
        "An NPY file": lambda: http.submit(npy.getvalue()),
        "A CSV file": lambda: http.submit(csv.getvalue()),
    }
    for submit in ways.values():
        _rate(client, submit, _WARM_UP)
    turns = [[_rate(client, submit, _JOBS) for submit in ways.values()] for _ in range(_TURNS)]
    rates = dict(zip(ways, map(median, zip(*turns, strict=True)), strict=True))
    direct = rates.pop("Client")
    for case, rate in rates.items():
        yield Row(
            measure="Rate of tiny jobs over HTTP, share of `Client`'s with an array",
            case=case,
            figure=100 * rate / direct,
            unit="%",
            target=70,
            detail=f"{rate:.0f} jobs/s; `Client` {direct:.0f}/s",
        )


def _rate(client: Client, submit: Callable[[], str], jobs: int) -> float:
    """From the first submission until all have been accepted."""

    def accepted() -> int:
        return sum(pool.accepted for pool in client.pools())

    goal, started = accepted() + jobs, time.perf_counter()
    with ThreadPoolExecutor(_SUBMITTERS) as threads:
        list(threads.map(lambda _: submit(), range(jobs)))
    while accepted() < goal:
        if time.perf_counter() > started + 600:
            raise TimeoutError("the jobs did not finish")
        time.sleep(0.03)
    return jobs / (time.perf_counter() - started)


def _large_upload(client: Client, http: _Http) -> Row:
    def seconds(submit: Callable[[], str]) -> float:
        started = time.perf_counter()
        job, ended = submit(), time.perf_counter()
        client.cancel(job)
        return ended - started

    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file, np.random.default_rng(0).random(_LARGE_SHAPE, np.float32))
        rows = np.load(file.name, "r")

        def over_http() -> str:
            with Path(file.name).open("rb") as body:
                return http.submit(body)

        ways = over_http, lambda: client.submit(Job(KMeansSpec(k=3), rows))
        turns = [list(map(seconds, ways)) for _ in range(3)]
    ours, direct = map(median, zip(*turns, strict=True))
    return Row(
        measure="Time until a job is acknowledged, over `Client`'s",
        case=f"An NPY file of {rows.nbytes / 1e6:.0f} MB",
        figure=ours / direct,
        detail=f"{show(ours)}; `Client` {show(direct)}",
    )
