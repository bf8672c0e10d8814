"""A client's upload cannot hold Redis for long, and a client that finds no room says so."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from redis import OutOfMemoryError

from tests.integration.support import eventually
from vericlust import Client, Job, JobOptions, KMeansSpec, UnfinishedError

MEGABYTES = 64
ROWS = np.random.default_rng(0).random((1_000_000, 2))


@pytest.fixture(scope="module")
def stack(redis_only):
    with redis_only(redis_megabytes=MEGABYTES) as stack:
        stack.start_owner()
        stack.wait_until_ready()
        yield stack


@pytest.fixture
def command(stack, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    return ["kmeans", tmp_path / "rows.npy", "-k", 2, "--detach", "--deployment", stack.layout.root]


@contextmanager
def filled(stack, share):
    """Another application's key takes this share of Redis's memory."""
    redis = stack.credential.connect()
    try:
        with suppress(OutOfMemoryError):
            while redis.info("memory")["used_memory"] < share * MEGABYTES * 2**20:
                redis.rpush("foreign", bytes(2**18))
        yield
    finally:
        redis.delete("foreign")


@pytest.mark.parametrize("share", [0.85, 1.1], ids=["nearly", "wholly"])
def test_a_client_that_finds_redis_full_gives_up_at_its_deadline(stack, share):
    with Client(stack.layout.root) as client, ThreadPoolExecutor() as threads:
        before = list(client.jobs())
        with filled(stack, share):
            job, options = Job(KMeansSpec(k=2), ROWS), JobOptions(deadline=1.5)
            submission = threads.submit(client.submit, job, options)
            with pytest.raises(UnfinishedError):
                submission.result(timeout=15)
        assert list(client.jobs()) == before


def test_the_command_says_that_it_waits_for_redis(stack, command, start_command):
    with filled(stack, 0.85):
        client = start_command(*command, "--deadline", 3)
        client.wait(25)
    *progress, _ = client.log.read_text().splitlines() or [""]
    assert any("waiting" in line.lower() and "Redis" in line for line in progress)
    assert client.process.poll() == 3


def test_the_chunks_of_a_killed_client_expire_within_a_minute(
    stack, command, start_command, slow_uplink
):
    redis = stack.credential.connect()

    def chunks():
        sizes = {key: redis.memory_usage(key) or 0 for key in redis.scan_iter()}
        return {key: size for key, size in sizes.items() if size > 2**15}

    with slow_uplink(stack, 4_000_000) as link:
        client = start_command(*command)
    eventually(lambda: sum(chunks().values()) > 3_000_000)
    client.kill()
    assert link.uploaded < ROWS.nbytes
    seconds_left = [redis.ttl(key) for key in chunks()]
    assert seconds_left
    assert all(0 <= seconds <= 60 for seconds in seconds_left), seconds_left
