"""Measures what the services take beside computing, on a private stack that is otherwise idle."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from vericlust.client import Client
from vericlust.deployment.stack import OWNER, find_redis_server
from vericlust.jobs import Job
from vericlust.running import run
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.messages import Presence
from vericlust_common.protocol.records import JobOptions
from vericlust_drills.drills.deployment import DrillDeployment, open_deployment
from vericlust_drills.drills.scenario import Batch, Fault, Pool, Scenario
from vericlust_drills.simulation.costs import Overheads

_STACK = Scenario(
    pools=[Pool(name="first"), Pool(name="late", workers=0)],
    jobs=[Batch()],
    faults=[Fault(do="join", target="late")],
)
_JOBS, _CLIENTS, _IN_TURN = 200, 8, 25
_SHARDS, _LARGE_ROWS = 100, 2_000_000
_MESSAGES = 4000
"""Fewer than a pool may send at once."""
_POLL_SECONDS = 0.02


def measure_overheads() -> Overheads:
    """Raises InputError or UnfinishedError."""
    if not find_redis_server():
        raise InputError(
            "measuring the services' costs needs redis-server 7 or later on the PATH; "
            "without it, give every key of [costs] in the scenario"
        )
    run(_job(3000), threads=1)  # Or the stack would be timed on compiling the kernels.
    with (
        tempfile.TemporaryDirectory(prefix="vericlust-costs-") as folder,
        open_deployment(_STACK, Path(folder)) as deployment,
        Client(folder) as client,
    ):
        return _Bench(deployment, client).measure()


def _job(rows: int, max_iter: int = 2, shards: int | None = None) -> Job:
    table = np.random.default_rng(rows).random((rows, 2))
    return Job(KMeansSpec(k=2, max_iter=max_iter, shards=shards), table, table[:2])


class _Bench:
    def __init__(self, deployment: DrillDeployment, client: Client) -> None:
        self._deployment, self._client = deployment, client
        process = deployment.stack.services[OWNER].process
        assert process
        self._owner = psutil.Process(process.pid)

    def measure(self) -> Overheads:
        small, usual, large = _job(200), _job(3000), _job(_LARGE_ROWS)
        divided, tasks = _job(2000, shards=_SHARDS, max_iter=5), 6 * (_SHARDS + 1)
        for first in (usual, divided):  # These load the kernels.
            self._finish(first)
        task = self._owner_seconds(lambda: self._finish(divided)) / tasks
        small_job, job = (self._owner_seconds_a_job(each) - 2 * task for each in (small, usual))
        waits = [median(self._waiting(each) for _ in range(_IN_TURN)) for each in (small, usual)]
        # The rows go to a worker and to a verifier, and the labels go both ways.
        megabytes = _LARGE_ROWS * (2 * 16 + 2 * 4) / 1e6
        transferring = median(self._transferring(large) for _ in range(3))
        startup, warm_up = self._start_a_worker(usual)
        return Overheads(
            owner_job=max(0.0, job),
            owner_small_job=max(0.0, small_job),
            owner_task=task,
            owner_message=self._owner_seconds(self._announce) / _MESSAGES,
            task_delay=max(0.0, waits[0] / 2 - task),
            transfer_delay=max(0.0, waits[1] - waits[0]) / 2,
            bandwidth=megabytes / transferring,
            startup=startup,
            warm_up=warm_up,
        )

    def _finish(self, job: Job, pool: str = "first") -> str:
        name = self._client.submit(job, JobOptions(pools=(pool,)))
        self._client.result(name)
        return name

    def _owner_seconds(self, work: Callable[[], object]) -> float:
        before = sum(self._owner.cpu_times()[:2])
        work()
        return float(sum(self._owner.cpu_times()[:2]) - before)

    def _owner_seconds_a_job(self, job: Job) -> float:
        with ThreadPoolExecutor(_CLIENTS) as clients:
            spent = self._owner_seconds(lambda: list(clients.map(self._finish, [job] * _JOBS)))
        return spent / _JOBS

    def _waiting(self, job: Job, pool: str = "first") -> float:
        """From a job's submission to its end. These jobs compute for well under a millisecond."""
        times = {each.action: each.time for each in self._client.events(self._finish(job, pool))}
        return times[Action.JOB_ACCEPTED] - times[Action.JOB_SUBMITTED]

    def _transferring(self, job: Job) -> float:
        began = time.perf_counter()
        run(job, threads=1)
        here = time.perf_counter() - began
        return max(self._waiting(job) - here, here / 10)

    def _announce(self) -> None:
        credential = Credential.load(self._deployment.stack.layout.pool("first"), "pool")
        message = credential.channel().pack(Presence(worker="idle", slots=0, kinds=frozenset()))
        outbox = keyspace.outbox(credential.namespace)
        with closing(credential.connect()) as redis:
            redis.lpush(outbox, *[message] * _MESSAGES)
        while self._deployment.redis.llen(outbox):
            time.sleep(_POLL_SECONDS)

    def _start_a_worker(self, job: Job) -> tuple[float, float]:
        """How long until the owner hears of it, and how much longer its first job takes."""
        began = time.perf_counter()
        self._deployment.add_runtime("late")
        self._deployment.stack.wait_until_ready()
        startup = time.perf_counter() - began
        return startup, max(0.0, self._waiting(job, "late") - self._waiting(job, "late"))
