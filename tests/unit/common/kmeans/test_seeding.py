import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.unit.common.kmeans.reference import jobs
from vericlust_common.errors import InputError
from vericlust_common.kmeans import lloyd, seeding
from vericlust_common.kmeans.seeding import choose_start
from vericlust_common.kmeans.statistics import inertia
from vericlust_common.kmeans.validation import check_rows


@given(jobs(), st.integers(0, 5))
def test_a_start_is_k_distinct_rows_with_weight_or_is_refused(job, seed):
    rows, k = job.rows, len(job.start)
    eligible = set(map(tuple, rows if job.weights is None else rows[job.weights > 0]))
    if k > len(eligible):
        with pytest.raises(InputError, match="has only"):
            choose_start(rows, k, seed, job.weights)
        return
    start = choose_start(rows, k, seed, job.weights)
    assert len(start) == len(set(map(tuple, start)) & eligible) == k
    assert np.array_equal(choose_start(rows, k, seed, job.weights), start)


def test_the_refusal_counts_the_distinct_rows():
    with pytest.raises(InputError, match="k is 3, but the data has only 2 distinct rows"):
        choose_start(np.array([[0.0], [-0.0], [0], [9], [9]]), 3, 0)
    with pytest.raises(InputError, match="k must be between 1 and"):
        choose_start(np.eye(3), 0, 0)


def test_rare_distinct_rows_are_found_outside_the_sample():
    rows = np.zeros((200_000, 60), np.float32)
    rows[[5, 100_000, 199_999], 0] = 1, 2, 3
    assert sorted(choose_start(rows, 4, 0)[:, 0]) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(5))
def test_well_separated_clusters_each_get_a_center(seed):
    random = np.random.default_rng(seed)
    truth = 100.0 * np.indices((5, 5)).reshape(2, -1).T + 5e6
    rows = truth[random.integers(25, size=5000)] + random.normal(size=(5000, 2))
    assert len(set(lloyd.assign(choose_start(rows, 25, seed), truth))) == 25


def test_a_heavy_row_is_not_lost_to_sampling():
    rows, weights = np.random.default_rng(0).normal(size=(40_000, 200)), np.ones(40_000)
    weights[123] = 1e12
    assert all(
        np.array_equal(choose_start(rows, 1, seed, weights)[0], rows[123]) for seed in (0, 1)
    )


def test_checking_and_seeding_never_load_a_mapped_file_whole(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (2_000_000, 20))
    rows[:, 0] = np.arange(len(rows))
    choose_start(rows[:100], 10, 0)
    tracemalloc.start()
    check_rows(rows)
    choose_start(rows, 10, 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows.nbytes / 3


def rare_clusters(seed):
    """Five blobs of 30,000 rows, and far from them five of 3."""
    random = np.random.default_rng(seed)
    truth = np.concatenate([20 * np.eye(5), 1000 * random.normal(size=(5, 5))])
    rows = np.repeat(truth, [30_000] * 5 + [3] * 5, axis=0)
    return random.permutation(rows + random.normal(size=rows.shape)), truth


@pytest.mark.parametrize("seed", range(3))
def test_rare_far_clusters_each_get_a_center(seed):
    rows, truth = rare_clusters(seed)
    assert len(set(lloyd.assign(choose_start(rows, 10, seed), truth))) == 10


@pytest.fixture
def two_levels(monkeypatch):
    monkeypatch.setattr(seeding, "_TWO_LEVEL_CLUSTERS", 2)
    monkeypatch.setattr(seeding, "_TWO_LEVEL_CELLS", 0)


def test_two_levels_find_rare_clusters_and_beat_k_means_plus_plus(two_levels):
    rows, truth = rare_clusters(0)
    start, plain = (choose_start(rows, 200, 0, init=init) for init in ("auto", "k-means++"))
    assert set(lloyd.assign(start, truth)) == set(range(10))
    costs = [inertia(rows, lloyd.assign(rows, each), each) for each in (start, plain)]
    assert costs[0] < costs[1]


@pytest.mark.parametrize("init", ["auto", "random"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(job=jobs(sizes=(2, 65, 1500), ks=(2, 6, 21, 60)))
def test_two_levels_and_random_rows_give_k_distinct_centers_or_a_refusal(two_levels, init, job):
    rows, k = job.rows, len(job.start)
    eligible = rows if job.weights is None else rows[job.weights > 0]
    if k > len(set(map(tuple, eligible))):
        with pytest.raises(InputError, match="has only"):
            choose_start(rows, k, 0, job.weights, init=init)
        return
    start = choose_start(rows, k, 0, job.weights, init=init)
    assert len(start) == len(set(map(tuple, start))) == k
    assert ((eligible.min(axis=0) <= start) & (start <= eligible.max(axis=0))).all()
    assert np.array_equal(choose_start(rows, k, 0, job.weights, init=init), start)
