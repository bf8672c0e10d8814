"""Reads a task, runs it, and packs the result."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

import numpy as np

from vericlust_common.kinds import TaskContext
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.params import ResultParams, TaskParams
from vericlust_common.kmeans.paths import Moves, Path
from vericlust_common.kmeans.points import Points
from vericlust_common.kmeans.problem import Objective, read_starts
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_worker.kmeans.bounds import assign_with_bounds

_REPORT_SECONDS, _DRAINING_REPORT_SECONDS = 1.0, 0.1
_REPORT_SECONDS_PER_VALUE = 4e-8
"""Checking a part starts with a pass over all values, so a large table reports less often."""
_REPORT_MOVES_PER_ROW = 8


@dataclass(frozen=True)
class Task:
    """One run from a start or, in a sharded job, one assignment pass on some of the rows."""

    terms: TaskParams
    objective: Objective
    start: Array
    labels: Array | None = None
    """The labels that the moves of a resumed run start from."""
    context: TaskContext = field(default_factory=TaskContext)

    @classmethod
    def open(cls, task: Payload, context: TaskContext | None = None) -> Task:
        params, context = task.params_as(TaskParams), context or TaskContext()
        objective = Objective.of(task, params, context.threads)
        labels = task.array("labels") if params.resumes else None
        return cls(params, objective, read_starts(task)[0], labels, context)

    def run(self) -> Run:
        objective, params = self.objective, self.terms
        if params.round is not None:
            return Run(objective.assign(self.start), self.start, 1, converged=False)
        if objective.algorithm != "kmeans":
            return objective.fit(self.start, params.max_iter)
        reporter = _Reporter(self.context, objective.rows, resumed=params.resumes is not None)
        run = lloyd.fit(
            objective.rows,
            self.start,
            weights=objective.weights,
            max_iter=params.max_iter,
            tolerance=params.tolerance,
            metric=params.metric,
            threads=objective.threads,
            resumes=(params.resumes, self.labels)
            if params.resumes and self.labels is not None
            else None,
            on_pass=reporter.add,
        )
        return replace(run, path=Path.of(reporter.passes))

    def answer(self, run: Run) -> Payload:
        return _result(self.terms, run)


class _Reporter:
    """Collects a run's passes, and sends them off as a part of the result now and then."""

    def __init__(self, context: TaskContext, rows: Array, *, resumed: bool) -> None:
        self.passes: list[Moves] = []
        self._context = context
        self._interval = max(_REPORT_SECONDS, _REPORT_SECONDS_PER_VALUE * rows.size)
        if resumed:  # A run that has lost one worker may soon lose this one too.
            self._interval = _REPORT_SECONDS / 2
        self._most_moves = _REPORT_MOVES_PER_ROW * len(rows) + 2**16
        self._moves = 0
        self._since = time.monotonic()

    def add(self, moves: Moves, last: bool) -> None:
        self.passes.append(moves)
        self._moves += len(moves)
        if last or not self._context.report:
            return
        interval = _DRAINING_REPORT_SECONDS if self._context.draining() else self._interval
        if time.monotonic() - self._since >= interval or self._moves >= self._most_moves:
            self._context.report(Payload.of(None, **Path.of(self.passes).blobs))
            self.passes, self._moves, self._since = [], 0, time.monotonic()


def compute(task: Payload, context: TaskContext | None = None) -> Payload:
    params, context = task.params_as(TaskParams), context or TaskContext()
    if params.round is None:
        opened = Task.open(task, context)
        return opened.answer(opened.run())
    centers = read_starts(task)[0]
    labels = assign_with_bounds(Points(task.blobs, params.metric), centers, context.threads)
    return _result(params, Run(labels, centers, 1, converged=False))


def _result(task: TaskParams, run: Run) -> Payload:
    params = ResultParams(iterations=run.iterations, converged=run.converged, ticket=task.ticket)
    labels = np.asarray(run.labels, np.int32)
    if task.round is not None:
        return Payload.of(params, labels=labels)
    return Payload.of(
        params, labels=labels, centers=run.centers, **(run.path.blobs if run.path else {})
    )
