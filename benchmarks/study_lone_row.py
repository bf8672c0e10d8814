"""An analyst who knows all other rows, and spends the budget to learn whether one row is there."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from vericlust.studies.twin import exact_sums
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.privacy import Budget, deviation
from vericlust_common.study.questions import BANDWIDTHS, GRID, SHARES, Question

AT = 700
"""The lone row, in steps. There is one column."""

AIMS = {
    "16 dusts on the row": [Question(((AT,),) * 16, BANDWIDTHS[0], SHARES)],
    "128 dusts around it": [Question(tuple((AT + x,) for x in range(-64, 64)), 60, SHARES)],
    "a count": [Question(((0,),) * 16, BANDWIDTHS[-1], SHARES)],
    "ten narrowing questions": [
        Question(((AT - 9,), (AT + 9,)) * 8, 25 * width, SHARES // 10) for width in range(10, 0, -1)
    ],
}

Noise = Callable[[Question, float, tuple[int, ...]], Array]
"""Draws noise of a shape, for a question whose deviation is given."""


def advantage(questions: list[Question], trials: int, noise: Noise) -> float:
    """How much more often the best test says "there" with the row than without it."""
    others = np.random.default_rng(0).normal(-0.2, 0.03, (500, 1))
    worlds = others, np.vstack([others, [[AT / GRID]]])
    log_odds = np.zeros((2, trials))
    for question in questions:
        without, with_it = sums = np.array([exact_sums(question, rows) for rows in worlds])
        sd = deviation(question, Budget())
        answers = sums[:, None] + noise(question, sd, (2, trials, *without.shape))
        log_odds += ((answers - sums.mean(axis=0)) * (with_it - without)).sum(axis=(2, 3)) / sd**2
    false, true = (log_odds > 0).mean(axis=1)
    return true - false


def allowed_advantage(budget: Budget) -> float:
    """That of Gaussian noise which meets the budget exactly, by a formula apart from OpenDP's."""

    def excess(mu: float) -> float:
        shift = budget.epsilon / mu
        tails = norm.cdf(mu / 2 - shift) - math.exp(budget.epsilon) * norm.cdf(-mu / 2 - shift)
        return tails - budget.delta

    return 2 * norm.cdf(brentq(excess, 1e-4, 20) / 2) - 1
