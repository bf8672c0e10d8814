"""Arrays on the owner's disk: damage is noticed and blames no pool, and pruning erases them."""

import time
from contextlib import contextmanager, suppress

import pytest

from tests.integration.support import eventually, running_stack, small_job
from vericlust import Client, UnfinishedError
from vericlust_common.protocol.records import PoolState


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("d"), {"a": [], "idle": None}) as running:
        yield running


@contextmanager
def jobs_held_in_the_queue(client):
    """The pool `idle` stays active, so jobs are still taken."""
    client.set_pool_state("a", PoolState.QUARANTINED)
    try:
        yield
    finally:
        client.set_pool_state("a", PoolState.ACTIVE)


def contents_by_file(folder):
    contents = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            contents[path] = path.read_bytes()
    return contents


def file_holding(array, stack, job):
    files = contents_by_file(stack.layout.root / "state/jobs" / job)
    (path,) = (path for path, contents in files.items() if contents == array.tobytes())
    return path


def zeroed(path):
    with path.open("r+b") as file:
        file.seek(8192)
        file.write(bytes(4096))


def cut(path):
    """By replacing the file, which the owner may still have mapped."""
    shorter = path.with_name("shorter")
    shorter.write_bytes(path.read_bytes()[:-4096])
    shorter.replace(path)


def missing(path):
    path.unlink()


def faults_of_pools(client):
    return [(pool.lost, pool.rejected, pool.state) for pool in client.pools()]


@pytest.mark.parametrize("damage", [zeroed, cut, missing])
@pytest.mark.parametrize("spec", [{"check": "traps", "theta": 5}, {}], ids=["traps", "exact"])
def test_damaged_rows_fail_the_job_once_by_name_and_blame_no_pool(deployment, spec, damage):
    stack, client = deployment
    request = small_job(rows=5000, **spec)
    with jobs_held_in_the_queue(client):
        job = client.submit(request)
        damage(path := file_holding(request.rows, stack, job))
    status = client.wait(job, timeout=60)
    assert status.state == "failed"
    assert len(status.attempts) <= 1
    assert path.name in status.reason
    assert faults_of_pools(client) == [(0, 0, "active")] * 2


@pytest.mark.parametrize("damage", [zeroed, cut, missing])
def test_a_damaged_result_is_refused_by_name_without_retrying(deployment, damage):
    stack, client = deployment
    job = client.submit(small_job(rows=20_000))
    damage(path := file_holding(client.result(job, timeout=60).labels, stack, job))
    patience, began = 15, time.monotonic()
    with (
        Client(stack.layout.root, patience=patience) as fetcher,
        pytest.raises(UnfinishedError, match=path.name),
    ):
        fetcher.result(job)
    assert time.monotonic() - began < patience


def test_after_pruning_no_file_holds_a_small_jobs_rows(deployment):
    stack, client = deployment
    request = small_job(seed=41)

    def files_with_rows():
        """Row by row, because the ledger splits a value over its pages."""
        return [
            path.name
            for path, contents in contents_by_file(stack.layout.root / "state").items()
            if any(row.tobytes() in contents for row in request.rows[::10])
        ]

    with jobs_held_in_the_queue(client):
        job = client.submit(request)
        assert files_with_rows()
    assert client.result(job, timeout=60).accepted
    assert client.prune(0) >= 1
    with suppress(AssertionError):  # The next line names the files.
        eventually(lambda: not files_with_rows(), seconds=5)
    assert files_with_rows() == []
