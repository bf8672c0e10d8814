"""Real deployments for tests: Redis and every service as processes on loopback."""

import time
from contextlib import contextmanager

import numpy as np
import psutil

from vericlust import Client, Job, KMeansSpec
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack


@contextmanager
def running_stack(folder, pools, **blueprint):
    """`pools` maps each name to its worker's options, or to None for a pool with no worker."""
    create_deployment(folder, Blueprint(pools=list(pools), port=any_free_port(), **blueprint))
    with Stack(folder) as stack, Client(folder) as client:
        stack.start_redis()
        stack.start_owner()
        stack.start_verifier("--slots", "1")
        for name, options in pools.items():
            if options is not None:
                stack.start_worker(name, "--slots", "1", *options)
        stack.wait_until_ready()
        yield stack, client


def small_job(seed=0, rows=600, **spec):
    """Uniform rows take Lloyd many iterations, so stopping early always shows."""
    return Job(KMeansSpec(k=6, seed=seed, **spec), np.random.default_rng(seed).random((rows, 3)))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def wait_for_event(client, job, action):
    return next(event for event in client.events(job, follow=True) if event.action == action)


def history(status):
    return [(attempt.pool, attempt.state) for attempt in status.attempts]


def is_alive(process):
    """An orphan that has died stays a zombie in a container whose first process does not reap."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
