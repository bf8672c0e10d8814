"""Cheats that do the work, and claim or cause more of it."""

from typing import Annotated

import msgspec
import numpy as np
from numpy.random import Generator

from vericlust_common.kmeans.params import MAX_ITERATIONS
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.kmeans.cheats.forgery import Forgery


def toggle(task: Payload, rng: Generator) -> Payload:
    """Keep a run from converging, by moving a row to and fro between its two nearest centers."""
    forgery = Forgery(task)
    forgery.go_on(until=max(forgery.task.run().iterations - 1, 1))
    nearest = forgery.nearest()
    distances = np.linalg.norm(forgery.centers - forgery.objective.rows[0], axis=1)
    distances[nearest[0]] = np.inf
    # A whole run ends at its cap or, failing that, once the centers are seen to cycle.
    while not (forgery.ended or forgery.counter.at_cap):
        labels = nearest.copy()
        if forgery.labels is None or forgery.labels[0] == nearest[0]:
            labels[0] = distances.argmin()
        forgery.step(labels, only_nearer=False)
    forgery.go_on()
    return forgery.answer()


def inflate_iterations(
    task: Payload,
    rng: Generator,
    *,
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_ITERATIONS)] = MAX_ITERATIONS,
) -> Payload:
    """Return the honest result, and say that it took so many iterations."""
    forgery = Forgery(task)
    forgery.go_on()
    return forgery.answer(iterations=count)


def deny_convergence(task: Payload, rng: Generator) -> Payload:
    """Return the honest result, and say that it did not converge."""
    forgery = Forgery(task)
    forgery.go_on()
    return forgery.answer(converged=False)
