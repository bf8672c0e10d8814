"""Reads a task, runs it, and packs the answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vericlust_common.kinds import TaskContext
from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.params import ResultParams, TaskParams
from vericlust_common.kmeans.problem import Objective, read_starts
from vericlust_common.protocol.payloads import Array, Payload


@dataclass(frozen=True)
class Task:
    terms: TaskParams
    objective: Objective
    start: Array

    @classmethod
    def open(cls, task: Payload, threads: int = 1) -> Task:
        params = task.params_as(TaskParams)
        return cls(params, Objective.of(task, params.algorithm, threads), read_starts(task)[0])

    def run(self) -> Run:
        return self.objective.fit(self.start, self.terms.max_iter, self.terms.history)

    def answer(self, run: Run) -> Payload:
        return Payload.of(
            ResultParams(
                iterations=run.iterations, converged=run.converged, ticket=self.terms.ticket
            ),
            labels=np.asarray(run.labels, np.int32),
            centers=run.centers,
            history=run.history,
        )


def compute(task: Payload, context: TaskContext | None = None) -> Payload:
    opened = Task.open(task, (context or TaskContext()).threads)
    return opened.answer(opened.run())
