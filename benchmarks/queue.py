"""What Redis, Celery and the ledger cost, and how a pool scales."""

import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import bare_celery, datasets
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show
from vericlust import Client, Job, KMeansSpec, run
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Service, Stack

_TINY = Job(KMeansSpec(k=3), np.random.default_rng(0).normal(size=(100, 2)))
_TINY_JOBS, _WARM_UP, _BACKLOG = 1000, 100, 10_000
_SLOTS, _SUBMITTERS, _TURNS = 2, 4, 5


def measure(data: Path | None) -> Iterator[Row]:
    with _deployment() as (stack, client):
        yield _through_redis(client, data)
        yield from _two_workers(stack, client)
    with _deployment(_SLOTS) as (stack, client):
        yield from _tiny_jobs(stack, client)


@contextmanager
def _deployment(slots: int = 1) -> Iterator[tuple[Stack, Client]]:
    with tempfile.TemporaryDirectory() as name:
        create_deployment(Path(name), Blueprint(pools=["a"], port=any_free_port()))
        with Stack(Path(name)) as stack, Client(name) as client:
            stack.start_redis()
            stack.start_owner()
            stack.start_verifier("--slots", str(slots))
            stack.start_worker("a", "--slots", str(slots))
            stack.wait_until_ready()
            yield stack, client


def _through_redis(client: Client, data: Path | None) -> Row:
    name, rows = datasets.lidar(data)
    job = Job(KMeansSpec(k=100), rows)
    embedded = best_seconds(lambda: run(job, threads=1), at_least=12)
    deployed = best_seconds(lambda: client.result(client.submit(job)), at_least=12)
    return Row(
        measure="Time through Redis, over embedded",
        case=f"{name}, k=100",
        figure=deployed / embedded,
        target=1.5,
        bound="at most",
        detail=f"{show(deployed)}; embedded {show(embedded)}",
    )


def _two_workers(stack: Stack, client: Client) -> Iterator[Row]:
    """The other services share the two cores, which shows on jobs that are mostly transfer."""
    random = np.random.default_rng(0)
    batches = {
        1.7: _batch(random.normal(size=(300_000, 8)), k=400),
        None: _batch(random.random((100_000, 24)), k=200),
    }

    def seconds_for(batch: list[Job]) -> float:
        started = time.perf_counter()
        states = {client.wait(job).state for job in _submit(client, batch)}
        assert states == {"accepted"}
        return time.perf_counter() - started

    def time_batches() -> list[float]:
        seconds_for(batches[None][:2])
        return [seconds_for(batch) for batch in batches.values()]

    alone = time_batches()
    stack.start_worker("a", "--slots", "1", name="second")
    stack.wait_until_ready()
    for (target, batch), one, two in zip(batches.items(), alone, time_batches(), strict=True):
        megabytes = batch[0].rows.nbytes / 1e6
        yield Row(
            measure="Two single-thread workers over one",
            case=f"{len(batch)} k-means jobs of {show(one / len(batch))} and {megabytes:.0f} MB",
            figure=one / two,
            target=target,
            detail=f"{show(two)}; one worker {show(one)}",
        )


def _batch(rows: np.ndarray, k: int) -> list[Job]:
    return [Job(KMeansSpec(k=k, seed=seed), rows) for seed in range(12)]


def _tiny_jobs(stack: Stack, client: Client) -> Iterator[Row]:
    worker = stack.services["worker-a"]
    with bare_celery.running(_SLOTS):
        _seconds_for(client, [_TINY] * _WARM_UP)
        yield _rate_row("empty queue", client, worker)
        worker.terminate()
        worker.wait(60)
        _submit(client, [_TINY] * (_BACKLOG + _WARM_UP))
        warm = client.pools()[0].accepted + _WARM_UP
        worker.start()
        _wait_for(client, warm)
        # As many jobs are submitted as finish, so each costs the same work as on an empty queue.
        yield _rate_row(f"{_BACKLOG:,} queued", client, worker)


def _rate_row(case: str, client: Client, worker: Service) -> Row:
    """The two sides take turns, because a machine's speed drifts from minute to minute."""
    ours, bare = [], []
    for _ in range(_TURNS):
        ours.append(_TINY_JOBS / _seconds_for(client, [_TINY] * _TINY_JOBS))
        worker.signal_all(signal.SIGSTOP)  # A backlog must not take the cores from the yardstick.
        time.sleep(0.5)
        bare.append(bare_celery.jobs_per_second(2 * _TINY_JOBS))
        worker.signal_all(signal.SIGCONT)
    return Row(
        measure="Rate of tiny jobs, share of a bare two-hop Celery no-op",
        case=case,
        figure=100 * median(ours) / median(bare),
        unit="%",
        target=33,
        detail=f"{median(ours):.0f} jobs/s; Celery {median(bare):.0f}/s",
    )


def _submit(client: Client, jobs: Sequence[Job]) -> list[str]:
    with ThreadPoolExecutor(_SUBMITTERS) as threads:
        return list(threads.map(client.submit, jobs))


def _seconds_for(client: Client, jobs: Sequence[Job]) -> float:
    """From the first submission until as many jobs have been accepted."""
    goal = client.pools()[0].accepted + len(jobs)
    started = time.perf_counter()
    _submit(client, jobs)
    _wait_for(client, goal)
    return time.perf_counter() - started


def _wait_for(client: Client, accepted: int) -> None:
    deadline = time.monotonic() + 600
    while client.pools()[0].accepted < accepted:
        if time.monotonic() > deadline:
            raise TimeoutError("the jobs did not finish")
        time.sleep(0.03)
