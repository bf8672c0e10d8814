"""Runs one job as embedded mode does, but with seeded randomness, and times its parts."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from vericlust.embedded import Embedded
from vericlust.jobs import Job
from vericlust_common.kinds import CheckContext, TaskContext
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Payload
from vericlust_common.runtime.handlers import Handler
from vericlust_drills.experiments.samples import Sample
from vericlust_owner import kmeans as owner
from vericlust_owner.kmeans.exchange import Exchange
from vericlust_verifier.handler import Verifier
from vericlust_verifier.kmeans import check

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class _SeededVerifier(Verifier):
    rng: Generator
    times_ms: list[float] = field(default_factory=list)

    def check(self, kind: str, claim: Payload, context: CheckContext) -> CheckOutput:
        output, milliseconds = timed(check, claim, context, self.rng)
        self.times_ms.append(milliseconds)
        return output


class SeededEmbedded(Embedded):
    """Embedded mode for k-means on one thread, whose samples and traps follow from `rng`."""

    verifier: _SeededVerifier

    def __init__(self, pools: Mapping[str, Handler], rng: Generator) -> None:
        super().__init__(pools, threads=1)
        self.verifier = _SeededVerifier(self.verifier.signing_key, rng.bytes(32), rng)

    def _new_job_id(self) -> str:
        return self.verifier.rng.bytes(8).hex()


class Ending(NamedTuple):
    """What a trial released, if anything, and the processor time of each service."""

    released: Payload | None
    compute_ms: float
    check_ms: float
    owner_ms: float


@dataclass(frozen=True, kw_only=True)
class _ReadyJob(Job):
    ready: Payload

    def request(self, *, sharded: bool = False) -> Payload:
        return self.ready


@dataclass(frozen=True)
class Trial:
    """One job, which can be given to one pool after another."""

    spec: KMeansSpec
    sample: Sample

    def run(self, pool: Handler, rng: Generator) -> Ending:
        """Raises InputError if the owner refuses the job."""
        job, compute_ms = self._job, 0.0

        def timed_pool(message: TaskMessage, task: Payload, context: TaskContext) -> Payload:
            def report(part: Payload) -> None:
                nonlocal compute_ms  # A part is checked while its task waits.
                assert context.report
                compute_ms -= timed(context.report, part)[1]

            nonlocal compute_ms
            result, milliseconds = timed(pool, message, task, TaskContext(context.threads, report))
            compute_ms += milliseconds
            return result

        embedded = SeededEmbedded({"pool": timed_pool}, rng)
        outcome, total_ms = timed(embedded.run, job)
        check_ms = sum(embedded.verifier.times_ms)
        return Ending(outcome.result, compute_ms, check_ms, total_ms - compute_ms - check_ms)

    @cached_property
    def _job(self) -> Job:
        """The rows are hashed and a lone start is chosen once, however many pools get the job."""
        spec, sample = self.spec, self.sample
        if spec.n_init == 1 and sample.start is None:
            sample = sample._replace(start=_prepared(spec, sample).array("start"))
        return _ReadyJob(spec, sample.rows.read(), ready=_request(spec, sample))


class ManualAttempt:
    """The task of a job with one start, and the check of any number of results for it.

    It serves the checks that see only a finished run, where an experiment repeats one step.
    """

    def __init__(self, spec: KMeansSpec, sample: Sample, rng: Generator) -> None:
        """Raises InputError."""
        self.job, self.secret = _prepared(spec, sample), rng.bytes(32)
        self._exchange = Exchange(self.job, self.secret)
        (self.task,) = self._exchange.send.tasks

    def claim(self, result: Payload) -> Payload:
        """Raises MalformedError."""
        return self._exchange.claim([result])

    def check(self, claim: Payload, rng: Generator) -> Finding:
        """Raises MalformedError."""
        return check(claim, CheckContext(self.secret), rng).finding


def seeded(*path: int | float | str) -> Generator:
    """Randomness of one place in a grid, which stays the same when others come or go."""
    return np.random.default_rng(list(repr(path).encode()))


def timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The outcome, and the processor's milliseconds."""
    begin = time.process_time()
    return work(*arguments), 1000 * (time.process_time() - begin)


def _request(spec: KMeansSpec, sample: Sample) -> Payload:
    return Payload.of(spec, rows=sample.rows, start=sample.start, weights=sample.weights)


def _prepared(spec: KMeansSpec, sample: Sample) -> Payload:
    return owner.prepare(owner.admit(_request(spec, sample)).job, lambda: None)
