"""Workers that come, go and stall, on one deployment whose pool starts with none."""

import json
import signal
import time
import urllib.request

import numpy as np
import psutil
import pytest

from tests.integration.support import (
    eventually,
    history,
    is_alive,
    running_stack,
    small_job,
    wait_for_event,
)
from vericlust import InputError, Job, JobOptions, KMeansSpec, UnfinishedError
from vericlust.cli import main
from vericlust.deployment.creation import any_free_port
from vericlust_common.protocol.records import PoolState


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("d"), {"a": None}, redis_megabytes=64) as running:
        yield running


@pytest.fixture
def client(deployment):
    return deployment[1]


def start_running(client, **options):
    job = client.submit(small_job(), JobOptions(**options))
    wait_for_event(client, job, "task.started")
    return job


def test_a_job_waits_for_a_worker_until_its_deadline(client):
    job = client.submit(small_job(), JobOptions(deadline=2))
    with pytest.raises(UnfinishedError, match="still queued"):
        client.result(job, timeout=0.1)
    with pytest.raises(UnfinishedError, match="deadline"):
        client.result(job)
    assert [event.action for event in client.events(job)][1:] == ["job.waiting", "job.failed"]


def test_a_job_that_can_never_fit_in_redis_is_refused_at_once_unless_staged(client, monkeypatch):
    monkeypatch.setattr(client._connection, "can_hold", lambda size: True)
    with pytest.raises(InputError, match="maxmemory"):
        client.submit(Job(KMeansSpec(k=2), np.zeros((8_000_000, 1))))


def test_jobs_that_fit_only_one_at_a_time_take_turns(client, start_worker):
    start_worker("--slots", "3")
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60_000, 50)) + 9 * rng.integers(2, size=(60_000, 1))
    jobs = [client.submit(Job(KMeansSpec(k=2, seed=seed), rows)) for seed in range(3)]
    assert [client.wait(job).state for job in jobs] == ["accepted"] * 3
    assert client.pools()[0].lost == 0


def test_sigterm_lets_a_running_job_finish(client, start_worker):
    worker = start_worker("--cheat", "slow:seconds=2")
    job = start_running(client)
    worker.terminate()
    assert history(client.wait(job)) == [("a", "accepted")]
    assert worker.process.wait(60) == 0


def test_after_the_grace_period_the_job_is_handed_back_at_no_cost(client, start_worker):
    worker = start_worker("--cheat", "hang", "--grace", "1")
    job = start_running(client, max_attempts=1)
    children = psutil.Process(worker.process.pid).children()
    worker.terminate()
    assert worker.process.wait(60) == 0
    eventually(lambda: not any(map(is_alive, children)))
    start_worker()
    assert history(client.wait(job)) == [("a", "returned"), ("a", "accepted")]


def test_short_jobs_pass_a_long_one_and_cancelling_frees_its_slot(client, start_worker):
    start_worker("--cheat", "hang")
    stuck = start_running(client)
    honest = start_worker()
    assert all(client.result(client.submit(small_job(seed))).accepted for seed in range(4))
    honest.terminate()
    honest.wait(60)
    assert client.cancel(stuck).state == "cancelled"
    assert client.status(start_running(client)).state == "running"


def test_a_jobs_tasks_spread_over_workers_and_a_lost_one_is_rerun_alone(client, start_worker):
    doomed = start_worker("--cheat", "hang")
    job = client.submit(small_job(n_init=3))
    wait_for_event(client, job, "task.started")
    start_worker()
    doomed.kill()
    assert history(client.wait(job)) == [("a", "accepted")]
    tasks = [(each.action, each.worker) for each in client.events(job) if "task" in each.action]
    assert tasks.count(("task.lost", "w0")) == 1
    assert tasks.count(("task.started", "w1")) == tasks.count(("task.finished", "w1")) == 3


def test_a_worker_autoscales_with_its_load(client, start_worker):
    worker = start_worker("--slots", "3", "--min-slots", "1", "--cheat", "hang")
    main_process = psutil.Process(worker.process.pid)
    idle = len(main_process.children())
    for _ in range(3):
        start_running(client)
    assert len(main_process.children()) == idle + 2


def test_a_pool_can_be_added_quarantined_readmitted_and_ejected(
    deployment, client, start_worker, capsys
):
    def pool(*arguments):
        assert (
            main(["pool", *arguments, "--deployment", str(deployment[0].layout.root), "--json"])
            == 0
        )
        return json.loads(capsys.readouterr().out)

    pool("add", "spot")
    start_worker(pool="spot")
    pool("quarantine", "spot")
    job = client.submit(small_job())
    with pytest.raises(UnfinishedError, match="still queued"):
        client.wait(job, timeout=1)
    pool("readmit", "spot")
    assert history(client.wait(job)) == [("spot", "accepted")]
    listed = pool("list")["pools"][1]
    assert (listed["workers"], listed["slots"], listed["accepted"]) == (["w0"], 1, 1)
    pool("eject", "spot")
    with pytest.raises(InputError, match="add it again"):
        client.set_pool_state("spot", PoolState.ACTIVE)
    pool("add", "spot")
    assert pool("list")["pools"][1]["state"] == "active"


def test_a_task_that_kills_its_process_at_once_is_lost_and_says_why(client, start_worker):
    start_worker("--cheat", "crash:rows=77")
    for _ in range(2):
        assert client.wait(client.submit(small_job())).state == "accepted"
        status = client.wait(client.submit(small_job(rows=77), JobOptions(max_attempts=1)))
        assert history(status) == [("a", "lost")]
        assert "SIGKILL" in status.reason
        steps = [each.action for each in client.events(status.job) if each.worker == "w0"]
        assert steps == ["task.started", "task.lost"]


def test_heartbeats_do_not_pile_up_while_the_owner_is_away(deployment, client, start_worker):
    start_worker("--cheat", "hang")
    job = start_running(client)
    owner, redis = deployment[0].services["owner"], deployment[0].credential.connect()
    owner.signal_all(signal.SIGSTOP)
    try:
        eventually(lambda: not redis.exists("owner:alive"))
        time.sleep(0.5)
        waiting = redis.llen("pool:a:outbox")
        time.sleep(4.5)
        assert redis.llen("pool:a:outbox") == waiting
    finally:
        owner.signal_all(signal.SIGCONT)
    assert history(client.status(job)) == [("a", "running")]


def test_the_owner_restarts_on_its_ledger_with_metrics_and_json_logs(
    deployment, client, start_worker
):
    stack, port = deployment[0], any_free_port()
    job = client.submit(small_job())
    assert main(["owner", str(stack.layout.root)]) == 2
    owner = stack.services["owner"]
    owner.process.send_signal(signal.SIGINT)
    assert owner.process.wait(60) == 0
    assert main(["jobs", "--deployment", str(stack.layout.root)]) == 3
    stack.start_owner("--metrics-port", str(port))
    start_worker()
    assert client.result(job).accepted
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'vericlust_events_total{action="attempt.accepted",pool="a"} 1.0' in metrics
    logged = [json.loads(line) for line in owner.log.read_text().splitlines()]
    assert ("job.accepted", job) in [(line["action"], line.get("job")) for line in logged]
