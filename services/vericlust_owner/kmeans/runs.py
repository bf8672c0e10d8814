"""The checked progress of a job's runs, one for each start: what a checkpoint holds."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import PlanContext
from vericlust_common.kmeans.params import ResultParams, TaskParams
from vericlust_common.kmeans.paths import PassCounter
from vericlust_common.kmeans.problem import read_starts
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.kmeans.tickets import SEALED_BYTES
from vericlust_common.kmeans.validation import check_values
from vericlust_common.plans import Checkpoint, Done
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_common.protocol.verdicts import Verdict
from vericlust_common.shards import Shards
from vericlust_owner.kmeans.pace import Pace
from vericlust_owner.kmeans.tasks import first_centers, task_params


@dataclass
class OpenRun:
    """Where one start's run stands after its last checked pass."""

    start: Blob
    counter: PassCounter
    centers: Blob
    labels: Blob | None = None
    digest: str = ""
    """A running hash of the claims that it has passed. The last verdict signs it."""

    def passed(self, claims: Iterable[Payload]) -> None:
        hashes = "".join([self.digest, *(claim.wire.sha256 for claim in claims)])
        self.digest = hashlib.sha256(hashes.encode()).hexdigest()


class _Best(msgspec.Struct, frozen=True):
    inertia: float
    start: int
    ending: PassCounter
    verdicts: Sequence[Verdict]


class _Saved(msgspec.Struct, frozen=True):
    """A checkpoint's params. Its blobs are each open run's, and the best finished run's."""

    open: dict[int, tuple[PassCounter, str]]
    best: _Best | None
    attempts: set[int]


class Runs:
    """A job's open runs and the best of its finished ones, from the start or a checkpoint."""

    def __init__(self, job: Payload, spec: KMeansSpec, context: PlanContext) -> None:
        self.spec, self.context, self.rows = spec, context, Shards.of(job)
        self.weights = job.blobs.get("weights")
        # A job that release 0.1.0 admitted has no tops.
        self.tops = job.blobs.get("tops") or Blob(check_values(self.rows))
        self.attempts: set[int] = set()
        """Those whose work has passed a check."""
        self._ticket = os.urandom(SEALED_BYTES)
        self._pace = Pace(spec, len(self.rows))
        self._best: _Best | None = None
        self._best_blobs: dict[str, Blob] = {}
        starts = [job.blobs["start"]] if spec.n_init == 1 else map(Blob, read_starts(job))
        self._params = task_params(job, spec, self._ticket)
        counter = PassCounter(max_iter=spec.max_iter, tolerance=self._params.tolerance)
        self.open = {
            index: OpenRun(start, counter.copy(), first_centers(start, spec))
            for index, start in enumerate(starts)
        }
        if context.checkpoint:
            self._restore(context.checkpoint)

    def task_params(self, **fields: PassCounter | int | None) -> TaskParams:
        return msgspec.structs.replace(self._params, **fields)

    def result_params(self, result: Payload, blobs: set[str]) -> ResultParams:
        """What a pool says of a result that may have these blobs. Raises MalformedError."""
        if extra := result.blobs.keys() - blobs:
            raise MalformedError(f"it has an array {min(extra)!r}, which was not asked for")
        params = result.params_as(ResultParams)
        if params.ticket != self._ticket:
            raise MalformedError("it carries the ticket of another job")
        return params

    def finish(self, index: int, run: OpenRun, inertia: float, verdicts: Sequence[Verdict]) -> None:
        """Close a run whose end has been checked. Of two as good, the earlier start is kept."""
        del self.open[index]
        assert run.labels
        if self._best is None or (inertia, index) < (self._best.inertia, self._best.start):
            self._best = _Best(inertia, index, run.counter, verdicts)
            self._best_blobs = {"labels": run.labels, "centers": run.centers}

    def checkpoint(self, iteration: int, moved: int) -> Checkpoint:
        """All progress so far. The arguments describe the latest checked pass."""
        blobs = dict(self._best_blobs)
        for index, run in self.open.items():
            if run.labels:
                blobs |= {f"labels_{index}": run.labels, f"centers_{index}": run.centers}
        states = {index: (run.counter, run.digest) for index, run in self.open.items()}
        progress = self._pace.after(iteration, moved, [run.counter for run in self.open.values()])
        return Checkpoint(Payload.of(_Saved(states, self._best, self.attempts), **blobs), progress)

    def done(self) -> Done:
        best, caught = self._best, self.context.caught
        assert best
        summary = KMeansSummary(
            inertia=best.inertia,
            iterations=best.ending.iterations,
            converged=best.ending.converged,
            occupied=int(np.count_nonzero(np.bincount(self._best_blobs["labels"].read()))),
            warnings=[
                f"The pool {pool} was caught during this job. Its work before that had passed "
                "the check, and stands."
                for pool in sorted({caught[each] for each in self.attempts & caught.keys()})
            ],
        )
        return Done(Payload.of(summary, **self._best_blobs), best.verdicts)

    def _restore(self, checkpoint: Payload) -> None:
        saved, blobs = checkpoint.params_as(_Saved), checkpoint.blobs
        self.attempts, self._best = saved.attempts, saved.best
        if saved.best:
            self._best_blobs = {name: blobs[name] for name in ("labels", "centers")}
        self.open = {
            index: OpenRun(
                self.open[index].start,
                counter,
                blobs.get(f"centers_{index}", self.open[index].centers),
                blobs.get(f"labels_{index}"),
                digest,
            )
            for index, (counter, digest) in saved.open.items()
        }
        self._pace.measure_from([run.counter for run in self.open.values()])
