"""A job in rounds: each pass is divided among the workers of all pools, and its check among the
verifiers. The owner keeps the clusters' sums, and so makes the next centers itself."""

import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vericlust_common.errors import MalformedError, UnfinishedError
from vericlust_common.kmeans.cluster_sums import ClusterSums
from vericlust_common.kmeans.params import RoundClaim, Segment
from vericlust_common.kmeans.paths import Moves, PassCounter, moves_between, routes_of
from vericlust_common.kmeans.points import Points
from vericlust_common.kmeans.problem import read_labels
from vericlust_common.plans import Check, CheckOutput, Plan, Reject, Send, Step, TaskOutput
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_common.shards import Shards, shard_name
from vericlust_owner.kmeans.parameters import MAX_TASKS
from vericlust_owner.kmeans.runs import OpenRun, Runs

T = TypeVar("T")
_Steps = Generator[Step, Any, T]
_CHECKPOINT_SECONDS = 2.0
_MAX_CLAIMS = 16
"""Each claim of the last round adds a verdict to the receipt."""
_OWN_MOVES_PER_SUM = 12
"""Sending one cluster's sums costs as much as moving this many rows, so the owner moves fewer
rows itself. That bounds its work by the centers, however many rows the job has."""
_BATCH_ROWS = 512
_TASK_BYTES = 256 * 2**20


class _Pass(NamedTuple):
    """A pass whose labels have been checked."""

    labels: Blob
    moves: Moves
    claims: list[Payload]
    checked: list[CheckOutput]
    ending: PassCounter | None


def plan(runs: Runs) -> Plan:
    rounds = _Rounds(runs)
    for start, run in list(runs.open.items()):
        yield from rounds.run(start, run)
        if runs.open:
            yield runs.checkpoint(run.counter.passes, 0)
    return runs.done()


def tasks_per_round(rows: Shards, slots: int) -> int:
    """Several for each slot even out the workers' speeds, and a lost one costs little."""
    return min(max(math.ceil(rows.nbytes / _TASK_BYTES), 4 * slots, 2), MAX_TASKS)


class _Rounds:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._spec, rows = runs, runs.spec, runs.rows
        self._spans: list[tuple[int, int]] = []
        self._shards: list[list[Blob]] = []
        """Each task's rows, and their blobs."""
        self._weights = runs.weights.read().astype(np.float64) if runs.weights else np.empty(0)
        self._points = Points(rows.blobs, runs.spec.metric, self._weights)
        self._saved = time.monotonic()

    def run(self, start: int, run: OpenRun) -> _Steps[None]:
        runs = self._runs
        sums = ClusterSums(
            run.centers.read(), runs.tops.read(), self._weights, len(runs.rows), self._spec.metric
        )
        whole_sums = run.labels is not None
        while not (done := (yield from self._pass(run, whole_sums))).ending:
            self._update(sums, run, done)
            run.counter.count(len(done.moves), sums.centers, sums.take_means)
            run.labels, run.centers = done.labels, Blob(sums.centers.copy())
            run.passed(done.claims)
            whole_sums = False
            if time.monotonic() - self._saved >= _CHECKPOINT_SECONDS:
                yield runs.checkpoint(run.counter.passes, len(done.moves))
                self._saved = time.monotonic()
        run.counter, run.labels = done.ending, done.labels
        inertia = sum(float(each.finding.figures["part_inertia"]) for each in done.checked)
        runs.finish(start, run, inertia, [each.verdict for each in done.checked if each.verdict])

    def _update(self, sums: ClusterSums, run: OpenRun, done: _Pass) -> None:
        """Bring the sums up to a checked pass: by the verifiers' sums, or else by its moves."""
        if "sums" in done.checked[0].payload.blobs:
            for each in done.checked:
                sums.add(each.payload.array("clusters"), each.payload.array("sums"))
            return
        assert run.labels
        routes = routes_of(done.moves, run.labels.read(), self._spec.k)
        for batch in np.split(routes, range(_BATCH_ROWS, len(routes), _BATCH_ROWS)):
            points, weights = self._points.weighted(batch[:, 0])
            batch[:, 0] = np.arange(len(batch))  # Its rows' places among these points.
            sums.move(points, weights, batch)

    def _pass(self, run: OpenRun, whole_sums: bool) -> _Steps[_Pass]:
        """Have all rows labelled and checked. A caught pool's tasks are done again by others."""
        self._divide()
        labels = np.empty(len(self._runs.rows), np.int32)
        attempts: dict[int, int] = {}
        """The attempt that labelled each task's rows."""
        while True:
            missing = [task for task in range(len(self._spans)) if task not in attempts]
            outputs: list[TaskOutput] = yield self._send(run, missing)
            caught = {}
            for task, output in zip(missing, outputs, strict=True):
                attempts[task] = output.attempt
                try:
                    labels[slice(*self._spans[task])] = self._read(task, output.payload)
                except MalformedError as error:
                    caught[output.attempt] = Finding.malformed(error).statement
            if not caught:
                done = yield from self._check(run, labels, attempts, whole_sums)
                caught = _caught(done.checked)
                if not caught:
                    self._runs.attempts.update(attempts.values())
                    return done
            for attempt, reason in caught.items():
                yield Reject(attempt, reason)
            attempts = {task: each for task, each in attempts.items() if each not in caught}

    def _divide(self) -> None:
        """Cut the rows into tasks, anew if workers have come or gone."""
        rows = self._runs.rows
        tasks = self._spec.shards or tasks_per_round(rows, self._runs.context.worker_slots)
        if (tasks := min(tasks, len(rows))) != len(self._spans):
            self._spans = _spans(rows.edges, tasks)
            self._shards = [list(rows.between(*span)) for span in self._spans]

    def _send(self, run: OpenRun, tasks: Sequence[int]) -> Send:
        params = self._runs.task_params(round=run.counter.passes + 1)
        shards = [
            {shard_name(index, len(blobs)): blob for index, blob in enumerate(blobs)}
            for blobs in (self._shards[task] for task in tasks)
        ]
        return Send(
            [Payload.of(params, **each, start=run.centers) for each in shards],
            result_bytes=4 * max(end - begin for begin, end in self._spans),
            spread=True,
            cache_keys=[self._shards[task][0].ref.sha256 for task in tasks],
            cached_blobs={"start"}.union(*shards),
        )

    def _read(self, task: int, result: Payload) -> Array:
        begin, end = self._spans[task]
        self._runs.result_params(result, {"labels"})
        return read_labels(result, end - begin, self._spec.k)

    def _check(
        self, run: OpenRun, labels: Array, attempts: dict[int, int], whole_sums: bool
    ) -> _Steps[_Pass]:
        runs, rows = self._runs, self._runs.rows
        before = run.labels.read() if run.labels else None
        moves = moves_between(before, labels)
        moved, ending = len(moves), None
        if run.counter.at_cap or not moved:
            ending = run.counter.copy()
            ending.count(moved, run.centers.read(), lambda: None)  # No center has to move.
        after = Blob(labels)
        shared = {"weights": runs.weights, "tops": runs.tops, "centers": run.centers}
        if before is not None:
            shared["sizes"] = Blob(np.bincount(before, minlength=self._spec.k))
        if ending:
            shared |= {"start": run.start, "labels": after}
        count = min(max(runs.context.verifier_slots, 1), len(rows.blobs), _MAX_CLAIMS)
        few = before is not None and not whole_sums
        few = few and moved <= _OWN_MOVES_PER_SUM * self._spec.k * count
        names, claims, keys = list(rows.blobs), [], []
        for part, (begin, end) in enumerate(_spans(rows.edges, count)):
            own = names[bisect_left(rows.edges, begin) : bisect_left(rows.edges, end)]
            own_before = None if before is None else before[begin:end]
            params = RoundClaim(
                spec=self._spec,
                counter=run.counter,
                digest=run.digest,
                rows=len(rows),
                first_row=begin,
                segments=self._segments(attempts, begin, end),
                part=(part, count),
                sums="none" if ending or few else "all" if whole_sums else "moves",
                ending=ending,
            )
            own_moves = _moves_within(moves, begin, end)
            shards = {name: rows.blobs[name] for name in own}
            claims.append(
                Payload.of(params, **shards, **shared, labels_before=own_before, moves=own_moves)
            )
            keys.append(shards[own[0]].ref.sha256)
        checked = yield Check(claims, keys, [*names, "weights", "centers"], in_receipt=False)
        return _Pass(after, moves, claims, checked, ending)

    def _segments(self, attempts: dict[int, int], begin: int, end: int) -> list[Segment]:
        """Who labelled which of the rows from `begin` to `end`."""
        totals: Counter[int] = Counter()
        for task, (first, last) in enumerate(self._spans):
            totals[attempts[task]] += last - first
        clipped = ((max(first, begin), min(last, end)) for first, last in self._spans)
        return [
            Segment(
                begin=first - begin,
                end=last - begin,
                attempt=attempts[task],
                share=(last - first) / totals[attempts[task]],
            )
            for task, (first, last) in enumerate(clipped)
            if first < last
        ]


def _spans(edges: Sequence[int], count: int) -> list[tuple[int, int]]:
    """Divide the rows into so many ranges, along the edges of shards if there are enough."""
    shards = len(edges) - 1
    if count <= shards:
        return list(pairwise(edges[shards * part // count] for part in range(count + 1)))
    return list(pairwise(edges[-1] * part // count for part in range(count + 1)))


def _moves_within(moves: Moves, begin: int, end: int) -> Moves:
    """The moves of the rows from `begin` to `end`, with those rows counted from `begin`."""
    rows = moves[:, 0]
    own = moves[bisect_left(rows, begin) : bisect_left(rows, end)].copy()
    own[:, 0] -= begin
    return own


def _caught(checked: Sequence[CheckOutput]) -> dict[int, str]:
    """The reason against each attempt that a verifier names."""
    rejections = [each.finding for each in checked if not each.finding.accepted]
    for finding in rejections:
        if "wrong_attempt" not in finding.figures:
            raise UnfinishedError(f"a verifier refused the owner's own claim: {finding.statement}")
    return {int(each.figures["wrong_attempt"]): each.statement for each in rejections}
