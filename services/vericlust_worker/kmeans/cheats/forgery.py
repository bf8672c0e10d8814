"""A run that a cheat makes pass by pass, with a path that is consistent in itself."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.cluster_sums import ClusterSums
from vericlust_common.kmeans.kernels.arrays import Doubles, Indices, Rows, as_weights
from vericlust_common.kmeans.kernels.compiling import kernel
from vericlust_common.kmeans.kernels.screening import is_nearer, quick_square
from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.paths import Moves, PassCounter, Path, moves_between, routes_of
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_common.shards import Shards
from vericlust_worker.kmeans.tasks import Task

Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]


@lru_cache(maxsize=8)
def notes_on(ticket: bytes) -> dict[Hashable, Any]:
    """What this worker remembers between the tasks of the job with this ticket."""
    return {}


class Forgery:
    """The passes that a cheat reports for one task.

    It begins where the task does. One shard's round ends after one pass, and its earlier labels
    are those that this worker last returned for the shard, if it has had it before.
    """

    def __init__(self, task: Payload) -> None:
        self.task = opened = Task.open(task)
        self.objective, terms = opened.objective, opened.terms
        self.is_round = terms.round is not None
        self.shard = tuple(blob.ref for blob in Shards.of(task).blobs.values())
        self.counter = (
            terms.resumes or PassCounter(max_iter=terms.max_iter, tolerance=terms.tolerance)
        ).copy()
        self.labels: Array | None = opened.labels
        self.centers: Array = np.array(opened.start)
        self.passes: list[Moves] = []
        if terms.round is not None:
            self.counter.passes = terms.round - 1
            self.labels = notes_on(terms.ticket).get(self.shard) if terms.round > 1 else None
        self._sums: ClusterSums | None = None
        rows = self.objective.rows
        self._weights = as_weights(self.objective.weights, rows)
        if terms.algorithm == "kmeans" and not self.is_round:
            tops = np.maximum(rows.max(axis=0), -rows.min(axis=0)).astype(np.float64)
            self._sums = ClusterSums(self.centers, tops, self._weights, len(rows), terms.metric)
            self.centers = self._sums.centers
            if self.labels is not None:
                self._add_to_sums(self._routes(None, self.labels))

    @property
    def number(self) -> int:
        """That of the next pass, counted from the job's start."""
        return self.counter.passes + 1

    @property
    def ended(self) -> bool:
        return bool(self.passes) if self.is_round else self.counter.ended

    def nearest(self) -> Array:
        return self.objective.assign(self.centers)

    def would_move(self, wanted: Array) -> bool:
        """Whether a pass towards these labels would move a row."""
        return len(self._nearer_routes(wanted)) > 0

    def step(self, wanted: Array, *, only_nearer: bool = True) -> None:
        """Make one pass towards these labels, unless the run has ended."""
        if self.ended:
            return
        routes = self._nearer_routes(wanted) if only_nearer else self._routes(self.labels, wanted)
        self.labels = np.array(wanted if self.labels is None else self.labels, np.int32)
        self.labels[routes[:, 0]] = routes[:, 2]
        self.passes.append(routes[:, ::2])
        if self.is_round:
            notes_on(self.task.terms.ticket)[self.shard] = self.labels
            return
        self._add_to_sums(routes)
        self.counter.count(len(routes), self.centers, self._update)

    def idle(self) -> None:
        """Make a pass that moves no row, and so claims convergence."""
        self.step(self.nearest() if self.labels is None else self.labels)

    def go_on(self, until: float = math.inf) -> None:
        """Make honest passes, to the end or up to the one with this number."""
        limit = min(until, self.counter.max_iter or math.inf) - self.counter.passes
        if self._sums and not self.ended and limit > 1:
            for labels in self.labellings(self.centers, None if limit == math.inf else int(limit)):
                if self.number <= until:
                    self.step(labels)
        while not self.ended and self.number <= until:
            self.step(self.nearest())

    def labellings(self, start: Array, max_iter: int | None) -> Iterator[Array]:
        """The labels after each pass of an honest run, or after its last if it has no path."""
        objective, passes = self.objective, list[Moves]()
        if not self._sums:
            yield (
                objective.assign(start) if self.is_round else objective.fit(start, max_iter).labels
            )
            return
        lloyd.fit(
            objective.rows,
            start,
            weights=objective.weights,
            max_iter=max_iter,
            metric=objective.metric,
            on_pass=lambda moves, last: passes.append(moves),
        )
        labels = np.empty(len(objective.rows), np.int32)
        for moves in passes:
            labels[moves[:, 0]] = moves[:, 1]
            yield labels.copy()

    def answer(self, **lies: Any) -> Payload:
        """The result, with these fields of its `Run` replaced. An open run claims to converge."""
        while not self.ended:
            self.idle()
        assert self.labels is not None
        counter, path = self.counter, Path.of(self.passes) if self._sums else None
        run = Run(self.labels, self.centers, max(counter.iterations, 1), counter.converged, path)
        return self.task.answer(replace(run, **lies))

    def _update(self) -> None:
        assert self.labels is not None
        if self._sums:
            self._sums.take_means()
        else:
            self.centers[:] = self.objective.update(self.labels, self.centers)

    def _routes(self, before: Array | None, after: Array) -> Indices:
        return routes_of(moves_between(before, after), before, len(self.centers))

    def _nearer_routes(self, wanted: Array) -> Indices:
        routes = self._routes(self.labels, wanted)
        if self.labels is None or self.objective.algorithm != "kmeans":
            return routes
        return routes[: _keep_nearer(self.objective.rows, self.centers, routes)]

    def _add_to_sums(self, routes: Indices) -> None:
        if self._sums:
            self._sums.move(self.objective.rows, self._weights, routes)


@kernel
def _keep_nearer(rows: Rows, centers: Doubles, routes: Indices) -> int:
    """Gather at the front the routes that the path check allows, and return their number."""
    kept = 0
    for slot in range(len(routes)):
        row, source, target = routes[slot, 0], routes[slot, 1], routes[slot, 2]
        squares = quick_square(rows, row, centers, source), quick_square(rows, row, centers, target)
        if is_nearer(rows, row, centers, (source, target), squares):
            routes[kept, 0], routes[kept, 1], routes[kept, 2] = row, source, target
            kept += 1
    return kept
