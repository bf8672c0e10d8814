"""Runs scenarios from start to end, and returns what was observed."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from redis import RedisError

from vericlust.client import Client
from vericlust.running import run
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.ckks import require_pyfhel
from vericlust_drills.drills.deployment import DrillDeployment, open_deployment
from vericlust_drills.drills.history import POLL_SECONDS, History
from vericlust_drills.drills.network import Network
from vericlust_drills.drills.proofs import is_crash
from vericlust_drills.drills.record import Record
from vericlust_drills.drills.requirements import lacking_for
from vericlust_drills.drills.scenario import Scenario, StudySpec
from vericlust_drills.drills.scheduler import FaultScheduler
from vericlust_drills.drills.study import DrillStudy, open_study
from vericlust_drills.drills.traffic import Traffic
from vericlust_drills.drills.wiretap import values_seen
from vericlust_drills.drills.workload import make_exercise

_MAX_THREADS = 2000  # More than the clients and faults that a scenario may have.
_WARM_UP_ROWS = 20_000
_SAMPLE_SECONDS = 1.0
# After the last job: the least time for a late second ending to show, and the most for cleaning.
_LINGER_SECONDS, _CLEANING_SECONDS = 0.5, 15.0


OnProgress = Callable[[Scenario, int], None]
"""Is told, about once a second, how many of a running drill's jobs have ended."""


def _ignore_progress(scenario: Scenario, ended: int) -> None:
    pass


@dataclass(frozen=True)
class _Supervision:
    """What all the drills of one run share."""

    out: Path
    on_progress: OnProgress
    cancelled: threading.Event = field(default_factory=threading.Event)


def run_scenarios(
    scenarios: Sequence[Scenario],
    out: Path,
    parallel: int = 1,
    on_progress: OnProgress = _ignore_progress,
) -> Generator[Record, None, None]:
    """In order. Each drill's logs go to `out`/NAME-logs. Raises InputError or UnfinishedError."""
    for scenario in scenarios:
        if scenario.encrypted:
            require_pyfhel()
        if lacking := lacking_for(scenario):
            raise InputError(f"the drill {scenario.name} needs {lacking}")
    for scenario in scenarios:
        _warm_up(scenario)
    supervision = _Supervision(out, on_progress)
    threads = ThreadPoolExecutor(parallel, "drill")
    try:
        for drill in [threads.submit(_run_scenario, each, supervision) for each in scenarios]:
            # A signal may land on any thread, and then this one handles it only when it wakes.
            while wait([drill], POLL_SECONDS).not_done:
                pass
            yield drill.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        supervision.cancelled.set()
        threads.shutdown()


def _warm_up(scenario: Scenario) -> None:
    """Fill numba's cache, or a drill's first task would be timed on compiling its kernels."""
    for batch in scenario.jobs:
        if isinstance(batch.spec, KMeansSpec):
            brief = replace(batch, rows=min(batch.rows, max(_WARM_UP_ROWS, batch.spec.k)))
            run(make_exercise(brief, np.random.default_rng(0)).job, threads=1)


def _run_scenario(scenario: Scenario, supervision: _Supervision) -> Record:
    if not scenario.separate_hosts:
        return _run_on(None, scenario, supervision)
    with closing(Network()) as network:
        return network.call(partial(_run_on, network, scenario, supervision))


def _run_on(network: Network | None, scenario: Scenario, supervision: _Supervision) -> Record:
    with tempfile.TemporaryDirectory(prefix="vericlust-drill-") as folder:
        try:
            with (
                open_deployment(scenario, Path(folder), network) as deployment,
                Client(folder, patience=1) as client,
            ):
                return Drill(scenario, deployment, client).run(
                    supervision.cancelled, supervision.on_progress
                )
        finally:
            if (logs := Path(folder, "logs")).exists():
                shutil.copytree(logs, supervision.out / f"{scenario.name}-logs", dirs_exist_ok=True)


class Drill:
    """One scenario's jobs and faults, on a deployment that is ready."""

    def __init__(self, scenario: Scenario, deployment: DrillDeployment, client: Client) -> None:
        self._scenario = scenario
        self._deployment = deployment
        self._stop = threading.Event()
        # Sites contribute before the clock starts, so that no fault meets them.
        self._open_studies = ExitStack()
        studies = {
            index: self._open_studies.enter_context(self._open_study(index, client))
            for index, batch in enumerate(scenario.jobs)
            if isinstance(batch.spec, StudySpec)
        }
        self._record = record = Record(scenario=scenario, began=time.time())
        self._history = history = History(client, record.events)
        self._crashed = {
            pool.name: history.watch(partial(is_crash, pool)) for pool in scenario.pools
        }
        self._schedulers = [
            FaultScheduler(index, deployment, history, record, self._stop)
            for index in range(len(scenario.faults))
        ]
        self._traffic = Traffic(
            client=client,
            history=history,
            record=record,
            faults_over=self._faults_over,
            stop=self._stop,
            studies=studies,
        )

    def run(self, cancelled: threading.Event, on_progress: OnProgress = _ignore_progress) -> Record:
        with self._open_studies, ThreadPoolExecutor(_MAX_THREADS) as threads:
            try:
                chores = [threads.submit(*chore) for chore in self._chores()]
                clients = [
                    threads.submit(self._traffic.send_jobs, index)
                    for index, batch in enumerate(self._scenario.jobs)
                    for _ in range(batch.at_once)
                ]
                self._supervise(clients, chores, cancelled, on_progress)
            finally:
                self._stop.set()
        for future in (*chores, *clients):
            future.result()
        if not cancelled.is_set():
            self._wind_down()
        return self._record

    def _open_study(self, index: int, operator: Client) -> AbstractContextManager[DrillStudy]:
        name, rng = f"study-{index + 1}", np.random.default_rng([self._scenario.seed, index])
        folder = self._deployment.stack.layout.root / name
        return open_study(name, self._scenario.jobs[index], operator, folder, rng)

    def _faults_over(self) -> bool:
        """A cheat counts as a fault that is over once it has shown, caught or not, or crashed."""
        return all(scheduler.over.is_set() for scheduler in self._schedulers) and all(
            pool.name in self._history.caught
            or self._crashed[pool.name]()
            or self._record.wrong_results(pool.name)
            for pool in self._scenario.pools
            if pool.lies
        )

    def _chores(self) -> Iterator[tuple[Callable[..., None], *tuple[object, ...]]]:
        yield (self._keep_recording,)
        for scheduler, previous in zip(self._schedulers, [None, *self._schedulers], strict=False):
            yield scheduler.run, previous
        for pool in self._scenario.pools:
            if pool.readmit_after is not None:
                yield self._traffic.keep_readmitting, pool
        if self._scenario.prune:
            yield (self._traffic.keep_pruning,)

    def _keep_recording(self) -> None:
        while not self._stop.wait(POLL_SECONDS):
            self._history.catch_up()

    def _supervise(
        self,
        clients: list[Future[None]],
        chores: list[Future[None]],
        cancelled: threading.Event,
        on_progress: OnProgress,
    ) -> None:
        """Until the jobs are done, time is up, or there is no point in going on."""
        record = self._record
        while wait(clients, _SAMPLE_SECONDS).not_done and not cancelled.is_set():
            on_progress(self._scenario, len(self._history.endings))
            if self._scenario.expect.memory_growth:
                record.memory.extend(self._deployment.memory())
            record.deaths.update(self._deployment.deaths())
            record.timed_out = time.time() > record.began + self._scenario.time_limit
            crashed = any(each.done() and each.exception() for each in (*clients, *chores))
            if record.timed_out or record.deaths or crashed:
                return

    def _wind_down(self) -> None:
        record = self._record
        patient = not (record.timed_out or record.deaths)
        deadline = time.monotonic() + _CLEANING_SECONDS * patient
        settled = False
        while not settled:
            time.sleep(_LINGER_SECONDS)
            with suppress(RedisError):
                record.litter = self._deployment.litter()
                settled = self._history.catch_up() and not record.litter
            settled = settled or time.monotonic() > deadline
        record.deaths.update(self._deployment.deaths())
        record.warnings = list(self._deployment.warnings())
        record.ended = time.time()
        for pool in self._scenario.tapped:
            seen = values_seen(self._deployment.received_by(pool), self._traffic.watched)
            for number, count in seen.items():
                record.jobs[number - 1].reached[pool] = count
