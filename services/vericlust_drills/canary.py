"""Known-answer jobs for the pools of a running deployment.

They are ordinary k-means jobs from an ordinary client. Nothing here changes a pool's state,
but the owner quarantines a pool whose result its verifier rejects, as it would for any job.
"""

import statistics
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import ArrayLike

from vericlust.arrays import as_rows
from vericlust.client import Client
from vericlust.jobs import Job, Outcome, checked
from vericlust.wording import listed
from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import (
    JobOptions,
    JobState,
    JobStatus,
    PoolState,
    PoolStatus,
    Priority,
)
from vericlust_drills.drills import reference, workload

JOB_NAME = "canary"
MAX_JOBS = 1000
_POOLS_AT_ONCE = 8
_PATIENCE_SECONDS = 10.0
_LOOK_SECONDS = 0.5
_ROWS, _COLUMNS, _CLUSTERS = (2000, 10_000), (2, 12), (3, 12)
_MAX_CELLS = 1_000_000
_FEWEST_OWN_ROWS = 100

Verdict = Literal["right", "wrong", "unanswered", "skipped"]


@dataclass(kw_only=True)
class PoolReport:
    """How one pool did. Times are medians over its right answers, in seconds."""

    pool: str
    verdict: Verdict = "right"
    detail: str = ""
    jobs: list[str] = field(default_factory=list)
    """The ids of the jobs that it was sent."""
    right: int = 0
    workers: int = 0
    workers_tested: list[str] = field(default_factory=list)
    """Those that gave a right answer, by the pool's own word."""
    turnaround: float | None = None
    """From the start of an attempt until its result was back, on the owner's clock."""
    compute: float | None = None
    """As the pool reports it."""


@dataclass(frozen=True)
class CanaryReport:
    """What each pool did with its known-answer jobs."""

    passed: bool
    """Whether some pool was tested, and each tested pool answered every job rightly."""
    detectable_share: float
    """A pool that is wrong on this share of such jobs fails 19 runs in 20."""
    pools: list[PoolReport]


def run_canary(
    deployment: str | Path,
    *,
    jobs: int = 10,
    pools: Sequence[str] | None = None,
    data: ArrayLike | None = None,
    timeout: float = 60,
    on_progress: Callable[[int, int], None] = lambda right, planned: None,
) -> CanaryReport:
    """Send so many jobs to each pool, one at a time, until one is not answered rightly.

    The jobs' rows are generated, or else samples of `data`, which each tested pool then sees. A job
    that has not ended after `timeout` seconds is given up. Raises InputError or UnfinishedError.
    """
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"each pool can get from 1 to {MAX_JOBS:,} jobs, not {jobs:,}")
    own_rows = None if data is None else _usable(as_rows(data))
    # With a deadline, a job ends by itself even if this process is killed.
    options = JobOptions(deadline=timeout, max_attempts=1, priority=Priority.HIGH, name=JOB_NAME)
    options = checked(asdict(options) | {"pools": pools}, JobOptions, "argument")
    with Client(deployment, patience=_PATIENCE_SECONDS) as client:
        try:
            fleet = client.fleet()
        except InputError as error:
            raise InputError(f"the canary needs the operator's login: {error}") from error
        chosen = _chosen(fleet.pools, options.pools)
        if not fleet.verifiers:
            raise UnfinishedError("no verifier is running, so no job could end")
        reports = [_first_report(pool) for pool in chosen]
        tested = [each for each in reports if each.verdict != "skipped"]
        _Run(client, options, jobs, own_rows).test(tested, on_progress)
    verdicts = {each.verdict for each in reports} - {"skipped"}
    return CanaryReport(verdicts == {"right"}, 1 - 0.05 ** (1 / jobs), reports)


def _usable(rows: Array) -> Array:
    if len(rows) < _FEWEST_OWN_ROWS:
        raise InputError(f"the data needs at least {_FEWEST_OWN_ROWS} rows, and has {len(rows)}")
    if not all(np.isfinite(rows[chunk]).all() for chunk in row_chunks(*rows.shape)):
        raise InputError("the data has a missing or infinite value")
    return rows


def _chosen(pools: list[PoolStatus], names: Sequence[str] | None) -> list[PoolStatus]:
    if names is None:
        return [each for each in pools if each.state is not PoolState.EJECTED]
    known = [each.pool for each in pools]
    if unknown := set(names) - set(known):
        raise InputError(f"there is no pool named {min(unknown)!r}; there are {listed(known, 20)}")
    return [each for each in pools if each.pool in names]


def _first_report(pool: PoolStatus) -> PoolReport:
    """A job for an empty pool would only wait, and ask an autoscaler for a machine."""
    report = PoolReport(pool=pool.pool, workers=len(pool.workers))
    if pool.state is not PoolState.ACTIVE:
        report.detail = f"it is {pool.state}" + f": {pool.reason}" * bool(pool.reason)
    elif not pool.workers:
        report.detail = "it has no workers"
    elif not pool.slots:
        report.detail = "its workers are draining or too old"
    report.verdict = "skipped" if report.detail else "right"
    return report


class _Run:
    """Sends the jobs, and fills in the pools' reports."""

    def __init__(self, client: Client, options: JobOptions, jobs: int, data: Array | None) -> None:
        self._client = client
        self._options = options
        self._data = data
        self._stop = threading.Event()
        # No seed: a pool that knew it could tell these jobs from others. Each pool gets the same
        # sizes, so that their times compare, and rows of its own.
        rng = np.random.default_rng()
        self._sizes = [
            [int(rng.integers(*limits, endpoint=True)) for limits in (_ROWS, _COLUMNS, _CLUSTERS)]
            for _ in range(jobs)
        ]

    def test(self, reports: list[PoolReport], on_progress: Callable[[int, int], None]) -> None:
        with ThreadPoolExecutor(_POOLS_AT_ONCE, "canary") as threads:
            try:
                tests = [threads.submit(self._test_pool, report) for report in reports]
                while wait(tests, _LOOK_SECONDS).not_done:
                    on_progress(
                        sum(each.right for each in reports), len(reports) * len(self._sizes)
                    )
            finally:
                self._stop.set()
        for test in tests:
            test.result()

    def _test_pool(self, report: PoolReport) -> None:
        """Stop at the first miss, since three losses in a row would send the pool to rest."""
        times: list[tuple[float, float]] = []
        for sizes in self._sizes:
            if self._stop.is_set() or report.verdict != "right":
                break
            try:
                if status := self._try(report, self._make_job(*sizes)):
                    times.append(self._note_right(report, status))
            except UnfinishedError as error:
                report.verdict, report.detail = "unanswered", str(error)
        if times:
            report.turnaround, report.compute = map(statistics.median, zip(*times, strict=True))

    def _make_job(self, count: int, columns: int, k: int) -> Job:
        rng = np.random.default_rng()
        if self._data is None:
            rows = workload.overlapping_blobs(count, columns, k, rng)
        else:
            most = max(_FEWEST_OWN_ROWS, _MAX_CELLS // self._data.shape[1])
            rows = workload.sample(self._data, min(count, most), rng)
        return Job(KMeansSpec(k=k, shards=1), rows, workload.distinct_rows(rows, k, rng))

    def _try(self, report: PoolReport, job: Job) -> JobStatus | None:
        """The job's status if the answer was right. Otherwise the report says what happened."""
        report.jobs.append(self._client.submit(job, replace(self._options, pools=(report.pool,))))
        status = self._see_through(report.jobs[-1])
        if status.state is JobState.REJECTED:
            reason = status.attempts[-1].reason.rstrip(".")
            report.verdict = "wrong"
            report.detail = f"the verifier rejected its result, so it is now quarantined: {reason}"
        elif status.state is not JobState.ACCEPTED:
            report.verdict, report.detail = "unanswered", status.reason
        elif flaw := _flaw(job, self._client.result(status.job, wait=False)):
            report.verdict = "wrong"
            report.detail = (
                f"its result passed the verifier's check, but {flaw}. It is still in service: "
                f"see `vericlust pool quarantine {report.pool}`"
            )
        return status if report.verdict == "right" else None

    def _see_through(self, job: str) -> JobStatus:
        """Wait for the job to end, or cancel it once told to stop."""
        while not self._stop.is_set():
            with suppress(UnfinishedError):
                return self._client.wait(job, _LOOK_SECONDS)
            self._client.status(job)  # Raises if the owner is gone, and not merely slow.
        return self._client.cancel(job)

    def _note_right(self, report: PoolReport, status: JobStatus) -> tuple[float, float]:
        """Count a right answer, and return its turnaround and its computing time."""
        attempt = status.attempts[-1]
        *_, back = (e for e in self._client.events(status.job) if e.action == Action.TASK_FINISHED)
        report.right += 1
        report.workers_tested = sorted({*report.workers_tested, back.worker})
        return back.time - attempt.started, attempt.compute_seconds


def _flaw(job: Job, outcome: Outcome) -> str:
    """The job had the default check, but only the result that its start leads to is right."""
    assert isinstance(job.spec, KMeansSpec)
    rows, start, spec = (
        np.asarray(job.rows),
        np.asarray(job.start),
        replace(job.spec, check="replay"),
    )
    return reference.kmeans_flaw(spec, rows, start, outcome.labels, outcome.centers)
