"""Cheats that spoil labels or centers on purpose."""

import math
from typing import Literal

import numpy as np
from numpy.random import Generator

from vericlust_common.protocol.payloads import Array, Payload
from vericlust_worker.kmeans.cheats.forgery import Count, Forgery, Share


def flip_labels(task: Payload, rng: Generator, *, share: Share = 0.05) -> Payload:
    """Put a share of the rows into other clusters at random, and keep them there."""
    forgery = Forgery(task)
    honest = forgery.task.run().labels
    wrong = flipped(honest, len(forgery.centers), share, rng)
    victims = np.flatnonzero(wrong != honest)
    for labels in forgery.labellings(forgery.centers.copy(), forgery.task.terms.max_iter):
        labels[victims] = wrong[victims]
        forgery.step(labels)
    return forgery.answer()


def flipped(labels: Array, k: int, share: float, rng: Generator) -> Array:
    """A copy of the labels, with a share of them changed at random."""
    victims = rng.choice(len(labels), math.ceil(share * len(labels)), replace=False, shuffle=False)
    labels = labels.copy()
    labels[victims] = (labels[victims] + rng.integers(1, max(k, 2), len(victims))) % k
    return labels


def few_labels(
    task: Payload,
    rng: Generator,
    *,
    rows: Count = 4,
    by: Literal["mislabelling", "omitting"] = "mislabelling",
) -> Payload:
    """Get a few rows wrong in one pass, where that matters most, and be honest otherwise.

    `mislabelling` takes the smallest cluster's center away from its rows, in the first pass.
    `omitting` leaves out the later moves that would lower the inertia most.
    """
    forgery = Forgery(task)
    if by == "omitting":
        forgery.go_on(until=1)
        if forgery.labels is not None and (forgery.number == 2 or not forgery.is_round):
            forgery.step(_without_best_moves(forgery, forgery.labels, rows))
    elif forgery.labels is None:
        forgery.step(_without_smallest_cluster(forgery, rows, rng))
    forgery.go_on()
    return forgery.answer()


def forge_centers(task: Payload, rng: Generator, *, scale: Share = 0.01) -> Payload:
    """Shift the centers by a share of the data's spread. A round has only labels to go by them."""
    forgery = Forgery(task)
    spread = forgery.objective.rows.std(axis=0, dtype=np.float64)
    noise = scale * np.where(spread > 0, spread, 1) * rng.standard_normal(forgery.centers.shape)
    if forgery.is_round:
        forgery.step(forgery.objective.assign(forgery.centers + noise))
    forgery.go_on()
    return forgery.answer(centers=forgery.centers + noise)


def collapse(
    task: Payload, rng: Generator, *, into: Literal["one", "singletons"] = "one"
) -> Payload:
    """Return one large cluster, and leave the others empty or give each an outlying row."""
    forgery = Forgery(task)
    objective, k = forgery.objective, len(forgery.centers)
    labels = np.zeros(len(objective.rows), np.int32)
    centers = np.repeat(objective.update(labels, forgery.centers)[:1], k, axis=0)
    if into == "singletons":
        outliers = np.argsort(-objective.distances(labels, centers))[: k - 1]
        labels[outliers] = np.arange(1, len(outliers) + 1)
    forgery.step(labels)
    # One cluster is a fixed point only if the empty ones' centers are out of the way.
    return forgery.answer(centers=centers) if into == "one" else forgery.answer()


def _without_smallest_cluster(forgery: Forgery, count: int, rng: Generator) -> Array:
    """The nearest labels, but the smallest cluster trades its heaviest rows for one other."""
    objective, centers, labels = forgery.objective, forgery.centers, forgery.nearest()
    sizes = np.bincount(labels, minlength=len(centers))
    smallest = np.where(sizes > 0, sizes, len(labels) + 1).argmin()
    members, others = np.flatnonzero(labels == smallest), np.flatnonzero(labels != smallest)
    if not len(others):
        return labels
    if objective.weights is not None:
        members = members[np.argsort(-objective.weights[members])]
    if len(evicted := members[: count - 1]):
        rest = np.delete(np.arange(len(centers)), smallest)
        labels[evicted] = rest[objective.restricted_to(evicted).assign(centers[rest])]
    labels[rng.choice(others)] = smallest
    return labels


def _without_best_moves(forgery: Forgery, before: Array, count: int) -> Array:
    labels = forgery.nearest()
    if len(movers := np.flatnonzero(labels != before)):
        moving = forgery.objective.restricted_to(movers)
        old, new = (moving.distances(each[movers], forgery.centers) for each in (before, labels))
        gains = (old**2 - new**2) * (1 if moving.weights is None else moving.weights)
        held = movers[np.argsort(-gains)[:count]]
        labels[held] = before[held]
    return labels
