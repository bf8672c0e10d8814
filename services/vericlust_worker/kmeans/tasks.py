"""Reads a task, runs it, and packs the answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.problem import Objective, read_starts
from vericlust_common.kmeans.terms import ResultTerms, TaskTerms
from vericlust_common.parcels import Array, Parcel


@dataclass(frozen=True)
class Task:
    terms: TaskTerms
    objective: Objective
    start: Array

    @classmethod
    def open(cls, task: Parcel, threads: int = 1) -> Task:
        terms = task.terms_as(TaskTerms)
        return cls(terms, Objective.of(task, terms.algorithm, threads), read_starts(task)[0])

    def run(self) -> Run:
        return self.objective.fit(self.start, self.terms.max_iter, self.terms.history)

    def answer(self, run: Run) -> Parcel:
        return Parcel.of(
            ResultTerms(
                iterations=run.iterations, converged=run.converged, ticket=self.terms.ticket
            ),
            labels=np.asarray(run.labels, np.int32),
            centers=run.centers,
            history=run.history,
        )


def compute(task: Parcel, threads: int = 1) -> Parcel:
    opened = Task.open(task, threads)
    return opened.answer(opened.run())
