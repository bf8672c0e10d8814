import math
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from vericlust_common.errors import InputError
from vericlust_common.study.privacy import (
    GAIN,
    KERNEL_ERROR,
    Budget,
    deviation,
    draw_noise,
    epsilon_spent,
    row_bound,
)
from vericlust_common.study.questions import BANDWIDTHS, GRID, RADIUS, SHARES, Question


def in_ball(points):
    return points / np.maximum(1, np.linalg.norm(points, axis=1, keepdims=True) / RADIUS)


def largest_part(question, rng):
    """The largest part of any row that a random climb finds, in the worst circuit allowed."""
    dusts, kernel = question.points, question.kernel

    def parts(rows):
        squared = cdist(rows, dusts, "sqeuclidean")
        weights = GAIN * np.abs(kernel(squared)) + KERNEL_ERROR
        return np.sqrt((weights**2 * (1 + squared / kernel.bandwidth**2)).sum(axis=1))

    rows = np.vstack([dusts, -dusts, dusts.mean(axis=0), (dusts + rng.permutation(dusts)) / 2])
    for step in np.geomspace(1, 0.02, 12) * min(kernel.bandwidth, RADIUS):
        best = rows[np.argsort(-parts(rows))[:8]]
        rows = in_ball(np.vstack([best, rng.normal(np.repeat(best, 12, axis=0), step / 2)]))
    return parts(rows).max()


@settings(max_examples=100)
@given(
    columns=st.integers(1, 16),
    groups=st.integers(1, 8),
    places=st.integers(1, 128),
    bandwidth=st.integers(BANDWIDTHS[0], 130) | st.integers(BANDWIDTHS[0], BANDWIDTHS[-1]),
    apart=st.sampled_from([0, 0.3, 1, 2, 4, 100]),
    seed=st.integers(0, 2**32),
)
def test_no_row_exceeds_the_bound_on_its_part(columns, groups, places, bandwidth, apart, seed):
    rng = np.random.default_rng(seed)
    scatter = rng.normal(0, apart * bandwidth / GRID / math.sqrt(columns), (places, columns))
    dusts = np.trunc(in_ball(rng.normal(0, 0.3, columns) + scatter) * GRID).astype(int)
    count = 16 * min(groups, 1 + 24 // columns)  # The largest take too long for a test.
    question = Question(
        tuple(map(tuple, np.resize(dusts, (count, columns)).tolist())), bandwidth, 1
    )
    question.check(columns)
    assert largest_part(question, rng) <= row_bound(question)


@pytest.mark.parametrize(
    ("dusts", "bandwidth"),
    [
        ([(5, 5)] * 16, BANDWIDTHS[-1]),
        ([(x, y) for x in range(-600, 601, 400) for y in range(-600, 601, 400)], 50),
        ([(x, y) for x in range(0, 800, 100) for y in range(-400, 400, 100)], 50),
    ],
)
def test_the_bound_is_close_for_repeated_lone_and_packed_dusts(dusts, bandwidth):
    question = Question(tuple(dusts), bandwidth, 1)
    assert row_bound(question) < 1.25 * largest_part(question, np.random.default_rng(0))


@pytest.mark.parametrize("budget", [Budget(), Budget(0.01, 1e-15), Budget(100, 1e-3)])
def test_all_shares_together_spend_the_budget_and_no_more(budget):
    spent = [epsilon_spent(shares, budget) for shares in (0, 1, SHARES // 2, SHARES)]
    assert spent[0] == 0 <= spent[1] < spent[2] < spent[3] <= budget.epsilon
    assert spent[3] == pytest.approx(budget.epsilon)


def test_a_budget_spent_in_parts_reveals_as_much_as_one_spent_whole():
    def revealed(*shares):
        questions = [Question(((share,),) * 16, 100, share) for share in shares]
        return sum((row_bound(each) / deviation(each, Budget())) ** 2 for each in questions)

    assert revealed(1, 999, 9000) == pytest.approx(revealed(SHARES))


def test_noise_is_fresh_and_has_the_stated_deviation():
    question = Question(((0,),) * 16, 100, 500)
    noise = draw_noise(question, Budget(), (2, 1000))
    assert noise.std() == pytest.approx(deviation(question, Budget()), rel=0.1)
    assert len(np.unique(noise)) == noise.size


@pytest.mark.parametrize("terms", [(0, 1e-6), (math.nan, 1e-6), (math.inf, 1e-6), (3, 0), (3, 0.5)])
def test_a_senseless_budget_is_refused(terms):
    with pytest.raises(InputError, match="must be"):
        Budget(*terms)


def test_without_opendp_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp.mod", None)
    with pytest.raises(InputError, match="extra `studies`"):
        epsilon_spent(1, Budget())
