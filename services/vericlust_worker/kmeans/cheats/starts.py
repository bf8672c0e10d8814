"""Cheats that return a true local optimum, but not the one that the task's start leads to."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.random import Generator

from vericlust_common.protocol.payloads import Array, Payload
from vericlust_worker.kmeans.cheats.forgery import Forgery, notes_on

_SPITEFUL_TRIES = 4


def fake_starts(
    task: Payload, rng: Generator, *, scale: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.1
) -> Payload:
    """Run a job's first start. For the others, shake its centers by a share of their spread."""
    forgery = Forgery(task)
    terms = forgery.task.terms
    notes = notes_on(terms.ticket)
    if forgery.is_round and forgery.number == 1:
        first = notes.setdefault("start", forgery.centers)
        notes["finished"] = not np.array_equal(first, forgery.centers)
    if not notes.get("finished"):
        forgery.go_on()
        notes.update(centers=forgery.centers, finished=not forgery.is_round)
        return forgery.answer()
    centers = notes["centers"]
    shaken = centers + scale * centers.std(axis=0) * rng.standard_normal(centers.shape)
    if not forgery.is_round:
        shaken = forgery.objective.fit(shaken, terms.max_iter).centers
    return _steered(forgery, shaken)


def ignore_start(
    task: Payload,
    rng: Generator,
    *,
    choose: Literal["random", "spiteful"] = "random",
    first: Literal["honest", "faked"] = "honest",
) -> Payload:
    """Run from random rows, or take the worst of several such runs. The first pass may be real."""
    forgery = Forgery(task)
    objective, k = forgery.objective, len(forgery.centers)
    notes = notes_on(forgery.task.terms.ticket) if forgery.is_round else {}
    if "target" not in notes:
        runs = [
            objective.fit(
                np.array(objective.rows[rng.integers(len(objective.rows), size=k)], np.float64),
                forgery.task.terms.max_iter,
            )
            for _ in range(_SPITEFUL_TRIES if choose == "spiteful" else 1)
        ]
        worst = max(runs, key=lambda run: objective.inertia(run.labels, run.centers))
        notes["target"] = worst.centers
    return _steered(forgery, notes["target"], honest_first=first == "honest")


def _steered(forgery: Forgery, target: Array, *, honest_first: bool = True) -> Payload:
    """Move rows to the target's clusters for as long as some come nearer, then finish honestly."""
    wanted = forgery.objective.assign(_matched(target, forgery.centers))
    if honest_first:
        forgery.go_on(until=1)
    while not (forgery.ended or forgery.counter.at_cap) and forgery.would_move(wanted):
        forgery.step(wanted)
    forgery.go_on()
    return forgery.answer()


def _matched(target: Array, centers: Array) -> Array:
    """The target's centers, each in the place of a near one of `centers`."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    return np.asarray(target[linear_sum_assignment(cdist(centers, target, "sqeuclidean"))[1]])
