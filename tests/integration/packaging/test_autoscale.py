"""infra/autoscale.py, which knows a deployment only by its metrics."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infra.autoscale import RecentPeak
from tests.integration.support import eventually, is_alive, small_job
from tests.paths import ROOT
from vericlust import Client
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack

SCRIPT = [sys.executable, "-S", ROOT / "infra/autoscale.py"]  # -S hides every installed package.
IDLER = ["sh", "-c", "exec sleep 60"]


@contextmanager
def autoscaler(port, *arguments, **streams):
    options = ["--metrics", f"http://{LOOPBACK}:{port}/metrics", "--pool", "a", "--interval", ".05"]
    with subprocess.Popen([*SCRIPT, *options, *arguments], **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def metrics():
    """A server of one metric, `metrics.wanted`. While that is None, the server fails."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            wanted = server.wanted
            server.readings += 1
            self.send_response(503 if wanted is None else 200)
            self.end_headers()
            for pool, value in ("ab", 99), ("a", wanted):
                self.wfile.write(f'vericlust_slots_wanted{{pool="{pool}"}} {value}\n'.encode())

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        server.wanted, server.readings = 0, 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def children(process):
    return psutil.Process(process.pid).children()


def after_three_readings(metrics, process):
    before = metrics.readings
    eventually(lambda: metrics.readings > before + 3)
    return children(process)


def test_real_workers_go_from_zero_to_three_and_back(tmp_path):
    create_deployment(tmp_path, Blueprint(pools=["a"], port=any_free_port()))
    with Stack(tmp_path) as stack, Client(tmp_path) as client:
        stack.start_redis()
        stack.start_owner("--metrics-port", str(port := any_free_port()))
        stack.start_verifier("--slots", "1")
        stack.wait_until_ready()
        worker = [sys.executable, "-P", "-m", "vericlust", "worker", stack.layout.pool("a")]
        options = ["--max-workers", "3", "--linger", "1", "--", *worker]
        with autoscaler(port, *options, "--cheat", "slow:seconds=0.5") as process:
            assert not client.pools()[0].workers
            jobs = [client.submit(small_job(seed)) for seed in range(12)]
            eventually(lambda: len(client.pools()[0].workers) == 3)
            assert all(client.result(job, timeout=60).accepted for job in jobs)
            eventually(lambda: not children(process) and not client.pools()[0].workers)
        events = list(client.events())
        assert len({event.worker for event in events if event.action == "task.finished"}) > 1
        assert not any(event.action.endswith(".lost") for event in events)


def test_it_rounds_up_keeps_its_limit_and_outlasts_an_outage_and_a_crash(metrics):
    options = ["--slots", "2", "--max-workers", "3", "--linger", "0", "--", *IDLER]
    with autoscaler(metrics.server_port, *options, stderr=subprocess.PIPE) as process:
        for metrics.wanted, count in (0, 0), (3, 2), (100, 3), (1, 1), (None, 1):
            workers = after_three_readings(metrics, process)
            assert len(workers) == count
        workers.pop().kill()
        (replacement,) = after_three_readings(metrics, process)
        assert is_alive(replacement)
        process.terminate()
        actions = [
            json.loads(line)["action"] for line in process.communicate(timeout=20)[1].splitlines()
        ]
    assert process.returncode == 0
    assert not is_alive(replacement)
    assert actions.count("metrics.unavailable") == actions.count("worker.ended") == 1


def test_a_command_that_does_not_exist_is_named(metrics):
    metrics.wanted = 1
    with autoscaler(metrics.server_port, "no-such-worker", stderr=subprocess.PIPE) as process:
        _, message = process.communicate(timeout=20)
    assert message == b"cannot run no-such-worker: No such file or directory\n"


@given(st.lists(st.integers(0, 9)), st.integers(0, 5))
def test_the_peak_is_the_largest_value_of_its_window(values, seconds):
    peak = RecentPeak(seconds)
    for now, value in enumerate(values):
        assert peak.add(value, now) == max(values[max(0, now - seconds) : now + 1])
