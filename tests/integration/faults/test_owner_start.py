"""One owner at a time serves a Redis, and one that cannot serve it says why."""

import shutil
import signal
import time

import pytest
from redis import AuthenticationError

from tests.integration.support import eventually, small_job
from vericlust import Client
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.records import PoolState


@pytest.fixture
def deployment(redis_only):
    """With no worker, so every job stays queued."""
    with redis_only(["a", "b"]) as stack, Client(stack.layout.root, patience=30) as client:
        stack.start_owner()
        stack.wait_until_ready()
        yield stack, client


@pytest.fixture
def copy_state(deployment, tmp_path):
    return lambda: shutil.copytree(deployment[0].layout.root / "state", tmp_path / "copy")


def listed(client):
    return {each.job for each in client.jobs()}


def test_a_second_owner_on_a_copy_says_so_and_changes_nothing(
    deployment, copy_state, start_command
):
    stack, client = deployment
    redis = stack.credential.connect()
    jobs = {client.submit(small_job())}
    copy = copy_state()
    # An owner that acted on the copy would undo these: it has not seen them.
    client.set_pool_state("b", PoolState.EJECTED)
    eventually(lambda: redis.exists("events"))
    redis.xgroup_create("events", "billing", id="0")

    second = start_command("owner", stack.layout.root, "--state", copy)
    deadline = time.monotonic() + 25
    while second.running and time.monotonic() < deadline:
        jobs.add(client.submit(small_job(len(jobs))))
        second.wait(0.5)
    assert second.process.poll() == 2
    assert "another owner" in second.last_words()

    assert stack.services["owner"].running
    with Client(stack.layout.root, patience=0) as newcomer:
        assert listed(newcomer) == jobs
    assert [group["name"] for group in redis.xinfo_groups("events")] == [b"billing"]
    with pytest.raises(AuthenticationError):
        Credential.load(stack.layout.pool("b"), "pool").connect().ping()


def test_an_owner_that_thaws_after_a_takeover_exits_and_acknowledges_nothing(
    deployment, copy_state, start_command
):
    stack, client = deployment
    first, redis = stack.services["owner"], stack.credential.connect()
    jobs = {client.submit(small_job())}
    first.signal_all(signal.SIGSTOP)
    copy = copy_state()
    eventually(lambda: not redis.exists("owner:alive"))
    second = start_command("owner", stack.layout.root, "--state", copy)
    eventually(lambda: redis.exists("owner:alive"))
    assert listed(client) == jobs

    first.signal_all(signal.SIGCONT)
    jobs |= {client.submit(small_job(seed)) for seed in range(1, 9)}
    first.wait(20)
    assert first.process.poll() not in (None, 0)
    assert second.running
    with Client(stack.layout.root, patience=0) as newcomer:
        assert listed(newcomer) == jobs


def test_a_killed_owner_starts_again_on_its_folder_without_waiting_for_its_lease(deployment):
    stack, client = deployment
    job = client.submit(small_job())
    stack.services["owner"].kill()
    redis = stack.credential.connect()
    for key in redis.scan_iter():
        if redis.pttl(key) > 0:
            redis.expire(key, 600)  # Whichever is the lease, waiting for it cannot succeed.
    stack.start_owner()
    stack.wait_until_ready(30)
    assert listed(client) == {job}


def test_an_owner_that_may_not_write_logins_stops_and_names_the_command(redis_only):
    with redis_only() as stack:
        stack.credential.connect().execute_command("ACL SETUSER", "owner", "-acl|setuser")
        owner = stack.start_owner()
        owner.wait(20)
        assert owner.process.poll() == 2
        assert "ACL SETUSER" in owner.last_words()
