"""Signs of a fixed point that is cheap to write down, and that no run led to.

An honest run can show them too, so they only call for a replay, and never reject.
"""

import math
from collections.abc import Sequence

import numpy as np

from vericlust_verifier.kmeans.cases import Case

_ROUNDING = 1e-9
_ESTIMATE_ROWS = 2048
_ESTIMATE_ROWS_PER_CLUSTER = 32
_STANDARD_ERRORS = 4


def doubt(case: Case, *, estimate: bool = False) -> str | None:
    """Why this result needs a replay, if it does. An estimate may stand in for a full pass."""
    if not case.labelling.has_weight.all():
        return "a cluster is empty"
    if estimate and case.inertia <= _first_inertia_at_least(case):
        return None
    if case.inertia > _first_inertia(case) * (1 + _ROUNDING):
        return "its inertia is above that of the first iteration"
    return None


def twins_to_replay(cases: Sequence[Case]) -> list[Case]:
    """Two random starts with the same inertia. Had the pool copied a result, one is a copy."""
    inertias = np.array([case.inertia for case in cases])
    if len(cases) > 1:
        for index in cases[0].rng.permutation(len(cases)):
            twins = np.flatnonzero(np.abs(inertias - inertias[index]) <= _ROUNDING * inertias)
            if len(twins) > 1:
                return [cases[twin] for twin in cases[0].rng.choice(twins, 2, replace=False)]
    return []


def _first_inertia(case: Case) -> float:
    objective = case.objective
    labels = objective.assign(case.start)
    return objective.inertia(labels, objective.update(labels, case.start))


def _first_inertia_at_least(case: Case) -> float:
    """A lower confidence bound. Means fitted to the sample itself only lower it further."""
    total = len(case.objective.rows)
    size = max(_ESTIMATE_ROWS, _ESTIMATE_ROWS_PER_CLUSTER * case.spec.k)
    if total <= 2 * size:
        return -math.inf
    sample = case.objective.restricted_to(case.draw(total, size))
    labels = sample.assign(case.start)
    costs = sample.distances(labels, sample.update(labels, case.start)) ** 2
    if sample.weights is not None:
        costs *= sample.weights
    if not (mean := float(costs.mean())):
        return 0.0
    relative_error = float(np.std(costs / mean)) / math.sqrt(len(costs))
    return total * mean * (1 - _STANDARD_ERRORS * relative_error)
