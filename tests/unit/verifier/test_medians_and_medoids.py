import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.unit.verifier.helpers import Attempt, altered, cloud, column
from vericlust_common.kmeans.robust import median_range


def plain_median(members):
    return np.median(members, axis=0)


def plain_medoid(members):
    return members[cdist(members, members).sum(axis=1).argmin()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("algorithm", "metric", "center"),
    [("kmedians", "cityblock", plain_median), ("kmedoids", "euclidean", plain_medoid)],
)
def test_the_result_is_that_of_a_plain_reference(algorithm, metric, center, seed):
    rows = cloud(500, 3, seed)
    centers, labels = rows[:5], None
    while not np.array_equal(labels, labels := cdist(rows, centers, metric).argmin(axis=1)):
        centers = np.array([center(rows[labels == cluster]) for cluster in range(5)])
    ending = Attempt(rows, 5, start=rows[:5], algorithm=algorithm).run()
    assert np.array_equal(ending.labels, labels)
    assert np.array_equal(ending.centers, centers)
    assert ending.summary.inertia == pytest.approx(cdist(rows, centers, metric).min(axis=1).sum())


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 4)), min_size=1, max_size=12))
def test_a_weighted_median_is_the_median_of_repeated_rows(pairs):
    values, counts = np.array(pairs).T
    repeated = np.sort(np.repeat(values, counts))
    low, high = median_range(column(*values), counts / 10)
    assert (low[0], high[0]) == (repeated[(len(repeated) - 1) // 2], repeated[len(repeated) // 2])


@pytest.mark.parametrize(
    ("algorithm", "center", "accepted"),
    [
        ("kmedians", 1, True),
        ("kmedians", 1.3, True),
        ("kmedians", 2, True),
        ("kmedians", 2.01, False),
        ("kmedoids", 1, True),
        ("kmedoids", 2, True),
        ("kmedoids", 1.5, False),
        ("kmedoids", 3, False),
    ],
)
def test_any_of_several_tied_centers_is_right(algorithm, center, accepted):
    attempt = Attempt(column(0, 1, 2, 3, 50), 2, start=column(0, 50), algorithm=algorithm)
    result = altered(attempt.compute()[0], centers=column(center, 50))
    assert attempt.settle([result]).accepted == accepted
