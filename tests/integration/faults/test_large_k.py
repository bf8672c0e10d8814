"""Choosing a start for a very large k can be seen and stopped, and holds nobody else up."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import numpy as np
import psutil

from tests.integration.support import eventually, is_alive, running_stack, small_job
from vericlust import Client, Job, KMeansSpec, run

# Choosing this start with k-means++ must take far longer than any wait below.
K, ROWS = 250_000, np.random.default_rng(0).random((600_000, 2))
JOBS = 8


def family(pid):
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]


def cpu_seconds(pid):
    """Of a process and its descendants, by process id."""
    seconds = {}
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def cpu_seconds_in_one_second(pid):
    before = cpu_seconds(pid)
    time.sleep(1)
    return sum(seconds - before.get(each, 0) for each, seconds in cpu_seconds(pid).items())


def test_jobs_with_a_huge_k_can_be_listed_and_cancelled_and_let_a_small_one_pass(tmp_path):
    with (
        ThreadPoolExecutor(JOBS) as threads,
        running_stack(tmp_path, {"a": []}) as (stack, client),
        Client(tmp_path, patience=5) as submitter,
    ):
        assert client.result(first := client.submit(small_job())).accepted  # Compiles the kernels.
        submissions = [
            threads.submit(
                submitter.submit, Job(KMeansSpec(k=K, init="k-means++", seed=seed), ROWS)
            )
            for seed in range(JOBS)
        ]
        assert not wait(submissions, timeout=20).not_done
        jobs = {submission.result() for submission in submissions}
        assert {each.job for each in client.jobs()} == {first, *jobs}

        assert client.result(client.submit(small_job(rows=20_000)), timeout=20).accepted
        assert [client.cancel(job).state for job in jobs] == ["cancelled"] * JOBS
        owner = stack.services["owner"].process.pid
        eventually(lambda: cpu_seconds_in_one_second(owner) < 0.1, seconds=10)


def test_embedded_ctrl_c_ends_the_choice_of_a_start(tmp_path):
    run(Job(KMeansSpec(k=50, max_iter=1), ROWS))  # So that Ctrl-C does not fall into compiling.
    np.save(tmp_path / "rows.npy", ROWS)
    with subprocess.Popen(
        [sys.executable, "-m", "vericlust", "kmeans", "rows.npy", "-k", str(K), "--init=k-means++"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell makes a background job ignore SIGINT, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            # It says that nothing is isolated when it has read the file, just before the job.
            next(line for line in command.stderr if "isolat" in line)
            ready = sum(cpu_seconds(command.pid).values())
            eventually(lambda: sum(cpu_seconds(command.pid).values()) > ready + 2)
            processes = family(command.pid)
            os.killpg(command.pid, signal.SIGINT)
            assert command.wait(6) == 130
            eventually(lambda: not any(map(is_alive, processes)), seconds=5)
            assert "Traceback" not in command.stderr.read()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)
