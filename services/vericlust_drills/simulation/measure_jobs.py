"""Measures a batch's jobs by running a few, with the real kernels, cheats and checks."""

from itertools import count
from statistics import mean, median, stdev
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.kinds import TaskContext
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_common.runtime.handlers import Handler
from vericlust_drills.drills.scenario import Batch
from vericlust_drills.drills.workload import make_exercise
from vericlust_drills.experiments.samples import Sample
from vericlust_drills.experiments.trials import Ending, Trial, seeded, timed
from vericlust_drills.simulation.costs import Detection, Timings
from vericlust_drills.simulation.scenario import SimulatedBatch
from vericlust_worker.cheating import Cheater
from vericlust_worker.handler import handle_honestly

_TIMED_JOBS = 9
_TINY = Batch(rows=20, spec=KMeansSpec(k=2))


class _Run(NamedTuple):
    ending: Ending
    flaw: str
    client_ms: float


def measure_timings(batch: SimulatedBatch) -> Timings:
    """In processor time on one thread, which a busy machine changes little."""
    with threadpool_limits(1):
        runs = [_run(batch, trial) for trial in range(1 + _TIMED_JOBS)][1:]  # One loads kernels.
        # This much of the owner's time is in the overheads already.
        routine_ms = median(_run(_TINY, trial).ending.owner_ms for trial in range(5))
    endings = [run.ending for run in runs]
    computing = [each.compute_ms for each in endings]
    summaries = [each.released.params_as(KMeansSummary) for each in endings if each.released]
    return Timings(
        compute=mean(computing) / 1000,
        check=mean(each.check_ms for each in endings) / 1000,
        plan=max(0.0, median(each.owner_ms for each in endings) - routine_ms) / 1000,
        passes=round(mean(each.iterations + (not each.converged) for each in summaries)),
        variation=stdev(computing) / mean(computing),
        client=median(run.client_ms for run in runs) / 1000,
    )


def measure_detection(batch: SimulatedBatch, cheat: str) -> Detection:
    """Cheat on one task of each of several jobs, and see what the real check makes of it."""
    cheater, rng = Cheater([cheat]), seeded("tasks", cheat)
    with threadpool_limits(1):
        # One run of each loads their kernels, and gives `replay` a result to repeat.
        _run(batch, 0, judged=False)
        _cheat(batch, 0, _Pool(cheater, on_task=0))
        runs, efforts = [], []
        for trial in range(1, batch.costs.trials + 1):
            _run(batch, trial, honest := _Pool(cheater), judged=False)
            pool = _Pool(cheater, on_task=int(rng.integers(len(honest.times_ms))))
            runs.append(_cheat(batch, trial, pool))
            efforts.append(pool.times_ms[pool.on_task] / honest.times_ms[pool.on_task])
    return Detection(
        caught=mean(run.ending.released is None for run in runs),
        wrong=mean(bool(run.flaw) for run in runs),
        effort=median(efforts),
        trials=len(runs),
    )


class _Pool:
    """Cheats on one of its tasks at most, and times each."""

    def __init__(self, cheater: Cheater, on_task: int = -1) -> None:
        self.on_task = on_task
        self.times_ms: list[float] = []
        self._cheater, self._tasks = cheater, count()

    def __call__(self, message: TaskMessage, task: Payload, context: TaskContext) -> Payload:
        handler = self._cheater if next(self._tasks) == self.on_task else handle_honestly
        result, milliseconds = timed(handler, message, task, context)
        self.times_ms.append(milliseconds)
        return result


def _cheat(batch: Batch, trial: int, pool: _Pool) -> _Run:
    try:
        return _run(batch, trial, pool)
    except UnfinishedError as error:
        raise InputError(f"a cheat failed while it was being measured: {error}") from error


def _run(batch: Batch, trial: int, pool: Handler = handle_honestly, *, judged: bool = True) -> _Run:
    exercise, making_ms = timed(make_exercise, batch, seeded("rows", trial))
    job, flaw, checking_ms = exercise.job, "", 0.0
    assert isinstance(job.spec, KMeansSpec)
    sample = Sample(Blob(np.asarray(job.rows)), job.spec.k, np.asarray(job.start))
    ending = Trial(job.spec, sample).run(pool, seeded("checks", trial))
    if judged and (result := ending.released):
        flaw, checking_ms = timed(exercise.flaw, result.array("labels"), result.array("centers"))
    return _Run(ending, flaw, making_ms + checking_ms)
