"""A worker among other programs: their variables, their signals and their links."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.integration.connections.support import SlowLink, running_redis
from tests.integration.support import eventually, history, is_alive, small_job, wait_for_event
from vericlust import Client
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust_common.protocol.credentials import Credential
from vericlust_common.runtime.celery_adapter.entries import queue_entry


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("d")) as (stack, admin):
        stack.start_owner()
        stack.start_verifier("--slots", "1")
        stack.wait_until_ready()
        with Client(stack.layout.root) as client:
            yield stack, admin, client


@pytest.fixture
def client(deployment):
    return deployment[2]


def test_celerys_variables_do_not_override_the_credential(client, start_worker, monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", "no-such-transport://")
    for name in ("LOADER", "CONFIG_MODULE", "CUSTOM_WORKER_POOL", "LOG_LEVEL", "BENCH_EVERY"):
        monkeypatch.setenv(f"CELERY_{name}", "no_such.thing")
    start_worker()
    assert client.result(client.submit(small_job())).accepted


def test_a_worker_takes_a_task_of_100_kilobytes_on_a_slow_link(
    deployment, client, start_worker, monkeypatch
):
    stack, admin, _ = deployment
    port = stack.credential.redis.host_and_port()[1]
    with SlowLink(port, 30_000) as link:
        with monkeypatch.context() as patch:
            patch.setenv("VERICLUST_REDIS", link.address)
            worker = start_worker(wait=False)
        stack.wait_until_ready()
        admin.lpush("pool:a:jobs", queue_entry("pool:a:jobs", "large", bytes(100_000)))
        eventually(lambda: "task.dropped" in worker.log.read_text())
        assert "Celery message" not in worker.log.read_text()  # It came whole, but is unsigned.
        assert history(client.wait(client.submit(small_job()))) == [("a", "accepted")]
        worker.terminate()
        worker.wait(30)
    assert "celery" not in worker.log.read_text()


@pytest.mark.parametrize(("ours", "redis"), [(60, 2), (2, 60)])
def test_a_busy_worker_carries_on_whoever_closes_its_idle_connections(
    deployment, client, start_worker, tmp_path, monkeypatch, ours, redis
):
    shorten = f"import vericlust_common.protocol.redis_connection as c; c.MAX_IDLE_SECONDS = {ours}"
    (tmp_path / "sitecustomize.py").write_text(shorten)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    worker = start_worker("--cheat", "slow:seconds=3.5")
    deployment[1].config_set("timeout", redis)
    try:
        jobs = [client.submit(small_job(seed)) for seed in range(2)]
        assert [history(client.wait(job)) for job in jobs] == [[("a", "accepted")]] * 2
    finally:
        deployment[1].config_set("timeout", 60)
    assert "warning" not in worker.log.read_text()


def test_a_worker_that_loses_its_broker_logs_no_password(deployment, start_worker):
    stack, admin, _ = deployment
    worker = start_worker()

    def noticed_a_cut():
        admin.client_kill_filter(user="pool:a")  # The first may come before Celery has connected.
        return "celery" in worker.log.read_text()

    eventually(noticed_a_cut)
    admin.execute_command("ACL SETUSER pool:a off")
    try:
        admin.client_kill_filter(user="pool:a")
        eventually(lambda: "Cannot connect" in worker.log.read_text())
    finally:
        admin.execute_command("ACL SETUSER pool:a on")
    assert Credential.load(stack.layout.pool("a"), "pool").password not in worker.log.read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_to_the_whole_group_lets_a_running_job_finish(client, start_worker, number):
    worker = start_worker("--cheat", "slow:seconds=2")
    job = client.submit(small_job())
    wait_for_event(client, job, "task.started")
    worker.signal_all(number)
    assert worker.process.wait(60) == 0
    eventually(lambda: client.status(job).state == "accepted", seconds=20)
    assert history(client.status(job)) == [("a", "accepted")]


def test_a_worker_can_still_stop_its_own_idle_processes(client, start_worker, monkeypatch):
    monkeypatch.setenv("AUTOSCALE_KEEPALIVE", "1")
    worker = start_worker("--slots", "2", "--min-slots", "1", "--cheat", "slow:seconds=2")
    main = psutil.Process(worker.process.pid)
    idle = len(main.children())
    jobs = [client.submit(small_job(seed)) for seed in range(2)]
    eventually(lambda: len(main.children()) == idle + 1)
    assert [history(client.wait(job)) for job in jobs] == [[("a", "accepted")]] * 2
    eventually(lambda: len(main.children()) == idle, seconds=20)


@pytest.mark.parametrize("busy", [False, True], ids=["starting", "busy"])
def test_a_workers_children_end_when_it_is_killed(client, start_worker, busy):
    main = psutil.Process(start_worker("--slots", "2", "--cheat", "hang", wait=busy).process.pid)
    if busy:
        wait_for_event(client, client.submit(small_job()), "task.started")
    eventually(lambda: len(main.children()) == 3)
    children = main.children()
    main.kill()
    eventually(lambda: not any(map(is_alive, children)), seconds=30)


def test_everything_that_up_started_ends_when_it_is_killed(tmp_path):
    create_deployment(tmp_path, Blueprint(pools=["a"], port=any_free_port()))
    command = [sys.executable, "-m", "vericlust", "up", str(tmp_path), "--slots", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as up:
        ready = up.stdout.readline()
        family = psutil.Process(up.pid).children(recursive=True)
        try:
            next(each for each in family if "worker" in each.cmdline()).suspend()
            os.killpg(up.pid, signal.SIGKILL)
            assert ready == b"ready\n"
            assert "redis-server" in [each.name() for each in family]
            eventually(lambda: not any(map(is_alive, family)), seconds=20)
        finally:
            up.kill()
            for process in filter(is_alive, family):
                process.kill()
