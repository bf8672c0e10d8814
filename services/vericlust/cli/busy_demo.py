"""`vericlust demo --http`: a small deployment that stays busy, with a cheater in it."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count, cycle

import numpy as np
import typer

from vericlust.client import Client
from vericlust.deployment.creation import LOOPBACK
from vericlust.deployment.stack import Stack, require_free_port
from vericlust.deployment.temporary import temporary_stack
from vericlust.jobs import Job
from vericlust.running import run
from vericlust_common.errors import UnfinishedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.records import JobOptions, PoolState

_CHEATER = "bargain"
# These jobs take milliseconds, so each task also sleeps. The cheater picks one entry at random.
_WORKERS = {
    "in-house-1": ["slow:seconds=1.5"],
    "in-house-2": ["slow:seconds=2"],
    "cloud-1": ["slow:seconds=3"],
    f"{_CHEATER}-1": [*["slow:seconds=2.5"] * 5, "stop-early:iterations=2"],
}
_CLIENTS = {
    "marketing": ["customer segments", "store catchments", "campaign audiences"],
    "research": ["cell types", "sensor states", "topic embeddings"],
}
_MOST_JOBS_A_SECOND, _WAVE_SECONDS, _MAX_QUEUED = 1.8, 90, 15
_DIVIDED_EVERY = 40
_QUARANTINE_SECONDS = 40
_KEPT_SECONDS = 3600


def keep_busy(port: int) -> None:
    """Run until Ctrl-C. Raises InputError or UnfinishedError."""
    require_free_port(port)
    pools = {worker: worker.rpartition("-")[0] for worker in _WORKERS}
    typer.echo("Trying one job here first (the first run compiles its kernels).")
    run(next(_jobs())[2])  # Or each worker would compile them, while the queue stands still.
    typer.echo("Starting Redis, an owner, a verifier, three pools and the gateway on this machine.")
    with (
        suppress(KeyboardInterrupt),
        temporary_stack(list(dict.fromkeys(pools.values()))) as (stack, operator),
    ):
        for worker, cheats in _WORKERS.items():
            options = [word for cheat in cheats for word in ("--cheat", cheat)]
            stack.start_worker(pools[worker], "--slots", "1", *options, name=worker)
        stack.wait_until_ready()
        stack.start_gateway(port)
        token = operator.add_token("operator").secret
        typer.echo(
            f"\nOpen this, and press Sign in:\n\n  http://{LOOPBACK}:{port}/#token={token}\n"
        )
        typer.echo(
            f"Tasks are slowed so that you can follow them. The pool '{_CHEATER}' sometimes stops "
            f"early,\nand is readmitted {_QUARANTINE_SECONDS} s after it is caught. "
            "Ctrl-C ends the demo, and deletes its files."
        )
        _run(stack, operator)


def _run(stack: Stack, operator: Client) -> None:
    """Submit jobs in waves, so that the queue grows and drains."""
    with ExitStack() as cleanup:
        clients = {}
        for name in _CLIENTS:
            credential = stack.layout.root / f"{name}.toml"
            operator.add_submitter(name, credential, max_queued=_MAX_QUEUED)
            clients[name] = cleanup.enter_context(Client(credential))
        began, caught = time.monotonic(), math.inf
        for number, client, job, options in _jobs():
            for name, service in stack.services.items():
                if not service.running:
                    raise UnfinishedError(f"{name} stopped: {service.last_words()}")
            # The queue may be full, or the user may have quarantined every pool.
            with suppress(UnfinishedError):
                clients[client].submit(job, options)
            if not _is_caught(operator):
                caught = math.inf
            elif time.monotonic() > (caught := min(caught, time.monotonic())) + _QUARANTINE_SECONDS:
                operator.set_pool_state(_CHEATER, PoolState.ACTIVE)
            if number % 100 == 0:
                operator.prune(_KEPT_SECONDS)
            wave = 0.65 + 0.35 * math.cos(math.tau * (time.monotonic() - began) / _WAVE_SECONDS)
            time.sleep(1 / (wave * _MOST_JOBS_A_SECOND))


def _jobs() -> Iterator[tuple[int, str, Job, JobOptions]]:
    """Numbered jobs on generated rows, without end, each with the client that submits it."""
    random = np.random.default_rng(0)
    names = [(client, name) for client, own in _CLIENTS.items() for name in own]
    for number, (client, name) in zip(count(1), cycle(random.permutation(names).tolist())):
        k, size = int(random.integers(4, 9)), 100 * int(random.integers(10, 60))
        centers = 1.5 * random.normal(size=(k, 4))
        rows = centers[random.integers(k, size=size)] + random.normal(size=(size, 4))
        spec = KMeansSpec(k=k, n_init=1)
        if number % _DIVIDED_EVERY == _DIVIDED_EVERY // 4:
            spec, name = KMeansSpec(k=k, n_init=1, shards=6, max_iter=3), f"{name}, divided"
        yield number, client, Job(spec, rows), JobOptions(name=f"{name} #{number}")


def _is_caught(operator: Client) -> bool:
    """Whether the cheater is quarantined for a result. One that the user ordered stays."""
    return any(
        pool.pool == _CHEATER
        and pool.state is PoolState.QUARANTINED
        and not pool.reason.startswith("by ")
        for pool in operator.pools()
    )
