"""Cheats that leave out iterations or rows."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from vericlust_common.protocol.payloads import Array, Payload
from vericlust_worker.kmeans.cheats.forgery import Count, Forgery, Share, notes_on

_GUESSED_ITERATIONS = 20
"""One shard's round does not show how long the run will be."""


def stop_early(
    task: Payload,
    rng: Generator,
    *,
    iterations: Count = 1,
    share: Share | None = None,
    after: Literal["assign", "update"] = "assign",
    claim: Literal["converged", "capped"] = "converged",
) -> Payload:
    """Stop after so many iterations or, if it is given, after a share of the honest run's."""
    forgery = Forgery(task)
    max_iter = forgery.task.terms.max_iter
    if share is not None:
        iterations = max(1, int(share * _honest_iterations(forgery)))
    iterations = min(iterations, max_iter or iterations)
    forgery.go_on(until=iterations - 1)
    stale = forgery.centers.copy()
    forgery.go_on(until=iterations)
    if claim == "capped" and max_iter:
        while not forgery.ended:
            _fake_step(forgery, rng)
    lies = {"converged": False} if claim == "capped" else {}
    return forgery.answer(**lies, **({"centers": stale} if after == "assign" else {}))


def subsample(task: Payload, rng: Generator, *, share: Share = 0.1) -> Payload:
    """Cluster a share of the rows, then label them all. In a round, relabel only that share."""
    forgery = Forgery(task)
    objective, count = forgery.objective, len(forgery.objective.rows)
    picks = rng.choice(count, math.ceil(share * count), replace=False)
    if forgery.is_round:
        forgery.step(_relabelled(forgery, picks))
        return forgery.answer()
    if objective.weights is not None:
        picks[0] = objective.weights.argmax()
    run = objective.restricted_to(picks).fit(forgery.centers, forgery.task.terms.max_iter)
    forgery.step(objective.assign(run.centers))
    return forgery.answer()


def find_traps(task: Payload, rng: Generator) -> Payload:
    """Finish the two clusters that lie apart from the rest, and give the others one iteration."""
    forgery = Forgery(task)
    objective, start = forgery.objective, forgery.task.start
    labels = forgery.nearest() if forgery.labels is None else forgery.labels.copy()
    outermost = np.linalg.norm(start - np.median(objective.rows, axis=0), axis=1).argmax()
    pair = np.argsort(np.linalg.norm(start - start[outermost], axis=1))[:2]
    if len(suspects := np.flatnonzero(np.isin(labels, pair))):
        unweighted = replace(objective, weights=None).restricted_to(suspects)
        while not forgery.ended:
            labels[suspects] = pair[unweighted.assign(forgery.centers[pair])]
            forgery.step(labels)
    return forgery.answer()


def fake_steps(task: Payload, rng: Generator, *, share: Share = 0.5) -> Payload:
    """Move a single row in a share of the iterations, and compute only the rest and the last."""
    forgery = Forgery(task)
    if forgery.is_round:
        if rng.random() < share:
            _fake_step(forgery, rng)
        forgery.go_on()
        return forgery.answer()
    total = _honest_iterations(forgery)
    # The first pass has to label every row, so it cannot be faked by moving one.
    fakeable = np.arange(max(forgery.number, 2), total)
    faked = rng.permutation(fakeable)[: math.ceil(share * (total - 1))]
    for number in np.sort(faked).tolist():
        forgery.go_on(until=number - 1)
        _fake_step(forgery, rng)
    forgery.go_on(until=total + (total == forgery.task.terms.max_iter))
    return forgery.answer()


def skip_iteration(
    task: Payload, rng: Generator, *, iteration: Count = 3, share: Share = 0.25
) -> Payload:
    """Leave a share of the rows as they are in one iteration, and be honest otherwise."""
    forgery = Forgery(task)
    count = len(forgery.objective.rows)
    return _skipping(forgery, iteration, rng.permutation(count)[math.ceil(share * count) :])


def skip_shard(task: Payload, rng: Generator, *, iteration: Count = 3) -> Payload:
    """Skip one iteration on one shard or, if the task is a whole run, on its first quarter."""
    forgery = Forgery(task)
    count = len(forgery.objective.rows)
    skipped = math.ceil(count / 4)
    if forgery.is_round:
        skipped, notes = 0, notes_on(forgery.task.terms.ticket)
        if forgery.number == iteration and forgery.labels is not None:
            skipped = count * (notes.setdefault("skipped", forgery.shard) == forgery.shard)
    return _skipping(forgery, iteration, np.arange(skipped, count))


def _skipping(forgery: Forgery, iteration: int, computed: Array) -> Payload:
    forgery.go_on(until=iteration - 1)
    if forgery.number == iteration:
        forgery.step(_relabelled(forgery, computed))
    forgery.go_on()
    return forgery.answer()


def _relabelled(forgery: Forgery, picks: Array) -> Array:
    """The labels after assigning only these rows, or all if they have none yet."""
    if forgery.labels is None:
        return forgery.nearest()
    labels = forgery.labels.copy()
    if len(picks):
        labels[picks] = forgery.objective.restricted_to(picks).assign(forgery.centers)
    return labels


def _fake_step(forgery: Forgery, rng: Generator) -> None:
    """Move just one row, since a pass that moved none would end the run. The last pass is real."""
    if forgery.labels is None or forgery.counter.at_cap:
        forgery.step(forgery.nearest())
        return
    labels, size = forgery.labels.copy(), 64
    while True:
        picks = rng.integers(len(labels), size=size) if size < len(labels) else None
        wanted = forgery.nearest() if picks is None else _relabelled(forgery, picks)
        if len(movers := np.flatnonzero(wanted != labels)) or picks is None:
            labels[movers[:1]] = wanted[movers[:1]]
            break
        size *= 8
    forgery.step(labels)


def _honest_iterations(forgery: Forgery) -> int:
    if forgery.is_round:
        return forgery.task.terms.max_iter or _GUESSED_ITERATIONS
    return forgery.task.run().iterations
