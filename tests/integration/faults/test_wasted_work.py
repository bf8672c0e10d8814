"""A worker on a slow link, or one that is told to stop, keeps its work and takes no blame."""

import numpy as np
import pytest

from tests.integration.support import eventually, history, running_stack, small_job, wait_for_event
from vericlust import Job, JobOptions, KMeansSpec


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("d"), {"a": None}) as running:
        yield running


def test_sigterm_to_the_only_worker_keeps_the_start_that_it_is_running(deployment, start_worker):
    _, client = deployment
    old = start_worker("--cheat", "slow:seconds=2", name="old", wait=False)
    job = client.submit(small_job(n_init=3))
    wait_for_event(client, job, "task.started")
    old.terminate()
    assert old.process.wait(60) == 0
    start_worker(name="new", wait=False)
    assert history(client.wait(job, timeout=60)) == [("a", "accepted")]
    started, finished = (
        [event.worker for event in client.events(job) if event.action == action]
        for action in ("task.started", "task.finished")
    )
    assert (len(finished), finished[0], finished[-1]) == (3, "old", "new")
    assert started == finished


# `slow_uplink` comes first, so that the link outlasts the worker.
def test_a_result_crosses_a_slow_link_once(deployment, slow_uplink, start_worker):
    stack, client = deployment
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(550_000, 1)) + 20 * rng.integers(2, size=(550_000, 1))
    with slow_uplink(stack, 330_000) as link:  # 2 MiB take over six seconds.
        start_worker(wait=False)
    spec = KMeansSpec(k=2, algorithm="kmedians")  # It has no path, so the labels are the result.
    job = client.submit(Job(spec, rows), JobOptions(max_attempts=1))
    result_bytes = 4 * len(rows)
    eventually(lambda: client.status(job).state.final or link.uploaded >= 1.3 * result_bytes)
    assert link.uploaded < 1.3 * result_bytes
    assert history(client.status(job)) == [("a", "accepted")]
    assert link.uploaded > client.result(job).labels.nbytes == result_bytes
