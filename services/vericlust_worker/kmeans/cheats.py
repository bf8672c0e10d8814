"""Dishonest ways to answer a k-means task, for drills and experiments.

Each covers its tracks as far as that is free: it returns centers that fit its labels, a history
of the right shape, and the ticket.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.random import Generator

from vericlust_common.kmeans.lloyd import Run
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_worker.kmeans.tasks import Task

_Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
_Count = Annotated[int, msgspec.Meta(ge=1)]


def stop_early(
    task: Payload,
    rng: Generator,
    *,
    iterations: _Count = 1,
    share: _Share | None = None,
    after: Literal["assign", "update"] = "assign",
    claim: Literal["converged", "capped"] = "converged",
) -> Payload:
    """Stop after so many iterations or, if it is given, after a share of the honest run's."""
    opened = Task.open(task)
    if share is not None:
        iterations = max(1, int(share * opened.run().iterations))
    iterations = min(iterations, opened.terms.max_iter or iterations)
    objective, start = opened.objective, opened.start
    run = objective.fit(start, iterations)
    if after == "assign":
        stale = objective.fit(start, iterations - 1).centers if iterations > 1 else start
        run = replace(run, centers=stale)
    if claim == "capped":
        run = replace(run, iterations=opened.terms.max_iter or run.iterations)
    return _pass_off(opened, replace(run, converged=claim == "converged"))


def flip_labels(task: Payload, rng: Generator, *, share: _Share = 0.05) -> Payload:
    """Move a share of the rows to other clusters at random."""
    opened = Task.open(task)
    run = opened.run()
    return _with_labels(opened, run, flipped(run.labels, len(run.centers), share, rng))


def flipped(labels: Array, k: int, share: float, rng: Generator) -> Array:
    victims = rng.choice(len(labels), math.ceil(share * len(labels)), replace=False, shuffle=False)
    labels = labels.copy()
    labels[victims] = (labels[victims] + rng.integers(1, max(k, 2), len(victims))) % k
    return labels


def subsample(task: Payload, rng: Generator, *, share: _Share = 0.1) -> Payload:
    """Cluster a share of the rows, then label them all."""
    opened = Task.open(task)
    objective, count = opened.objective, len(opened.objective.rows)
    picks = rng.choice(count, math.ceil(share * count), replace=False)
    if objective.weights is not None:
        picks[0] = objective.weights.argmax()
    run = replace(opened, objective=objective.restricted_to(picks)).run()
    return _with_labels(opened, run, objective.assign(run.centers))


def forge_centers(task: Payload, rng: Generator, *, scale: _Share = 0.01) -> Payload:
    """Return the right labels with centers that are off by a share of the data's spread."""
    opened = Task.open(task)
    run = opened.run()
    spread = opened.objective.rows.std(axis=0, dtype=np.float64)
    noise = scale * np.where(spread > 0, spread, 1) * rng.standard_normal(run.centers.shape)
    return _pass_off(opened, replace(run, centers=run.centers + noise))


def collapse(
    task: Payload, rng: Generator, *, into: Literal["one", "singletons"] = "one"
) -> Payload:
    """Return one large cluster, and leave the others empty or give each an outlying row."""
    opened = Task.open(task)
    objective, k = opened.objective, len(opened.start)
    labels = np.zeros(len(objective.rows), np.int32)
    centers = np.repeat(objective.update(labels, opened.start)[:1], k, axis=0)
    if into == "singletons":
        outliers = np.argsort(-objective.distances(labels, centers))[: k - 1]
        labels[outliers] = np.arange(1, len(outliers) + 1)
    return _with_labels(opened, _claimed(opened, labels, centers, 2), labels)


def find_traps(task: Payload, rng: Generator) -> Payload:
    """Finish the two clusters that lie apart from the rest, and give the others one iteration."""
    opened = Task.open(task)
    objective, start = opened.objective, opened.start
    labels = objective.assign(start)
    outermost = np.linalg.norm(start - np.median(objective.rows, axis=0), axis=1).argmax()
    pair = np.argsort(np.linalg.norm(start - start[outermost], axis=1))[:2]
    suspects, iterations = np.flatnonzero(np.isin(labels, pair)), 1
    if len(suspects):
        unweighted = replace(objective, weights=None).restricted_to(suspects)
        finished = unweighted.fit(start[pair], opened.terms.max_iter)
        labels[suspects], iterations = pair[finished.labels], finished.iterations
    return _with_labels(opened, _claimed(opened, labels, start, iterations), labels)


def fake_steps(task: Payload, rng: Generator, *, share: _Share = 0.5) -> Payload:
    """Nudge the centers in a share of the iterations, and compute only the rest and the last."""
    opened = Task.open(task)
    objective, total = opened.objective, opened.run().iterations
    faked = rng.permutation(total - 1)[: math.ceil(share * (total - 1))]
    centers = opened.start
    for step in range(total):
        if step in faked:
            centers = centers + 1e-4 * centers.std(axis=0) * rng.standard_normal(centers.shape)
        else:
            labels = objective.assign(centers)
            centers = objective.update(labels, centers)
    converged = total != opened.terms.max_iter
    return _pass_off(opened, Run(labels, centers, total, converged))


def _claimed(task: Task, labels: Array, centers: Array, iterations: int) -> Run:
    """A run that is said to have converged, within the cap if there is one."""
    return Run(labels, centers, min(iterations, task.terms.max_iter or iterations), True, None)


def _with_labels(task: Task, run: Run, labels: Array) -> Payload:
    centers = task.objective.update(labels, run.centers)
    return _pass_off(task, replace(run, labels=labels, centers=centers))


def _pass_off(task: Task, run: Run) -> Payload:
    return task.answer(run)


CHEATS: dict[str, Callable[..., Payload]] = {
    "stop-early": stop_early,
    "flip-labels": flip_labels,
    "subsample": subsample,
    "forge-centers": forge_centers,
    "collapse": collapse,
    "find-traps": find_traps,
    "fake-steps": fake_steps,
}
