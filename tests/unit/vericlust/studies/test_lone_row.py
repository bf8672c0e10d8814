import math

import numpy as np
import pytest

from benchmarks.study_lone_row import AIMS, advantage, allowed_advantage
from vericlust_common.study.privacy import Budget, draw_noise, row_bound


def limit(trials, errors):
    """What the budget allows, plus so many standard errors of a measured advantage."""
    return allowed_advantage(Budget()) + errors * math.sqrt(0.5 / trials)


@pytest.mark.parametrize("aim", AIMS)
def test_an_analyst_detects_a_lone_row_no_better_than_the_budget_allows(aim):
    rng = np.random.default_rng(0)
    found = advantage(AIMS[aim], 20_000, lambda _, sd, shape: rng.normal(0, sd, shape))
    assert 0.15 < found < limit(20_000, errors=0)


def test_the_same_holds_with_the_real_sampler():
    def noise(question, _, shape):
        return draw_noise(question, Budget(), shape)

    assert advantage(AIMS["16 dusts on the row"], 400, noise) < limit(400, errors=5)


@pytest.mark.parametrize(
    ("weakened", "trials", "errors"),
    [(lambda question, sd: sd / row_bound(question), 400, 5), (lambda _, sd: 0.8 * sd, 20_000, 0)],
    ids=["as if for one dust", "a fifth too little"],
)
def test_the_analyst_does_better_if_the_noise_is_too_weak(weakened, trials, errors):
    rng = np.random.default_rng(0)

    def noise(question, sd, shape):
        return rng.normal(0, weakened(question, sd), shape)

    assert advantage(AIMS["16 dusts on the row"], trials, noise) > limit(trials, errors)
