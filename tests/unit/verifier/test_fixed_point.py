import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.common.kmeans.reference import jobs, squared_distances
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.statistics import cluster_means
from vericlust_verifier.fixed_point import (
    find_misplaced,
    stray_centers,
)

WAYS = ["triangle", "voronoi", "brute"]
any_job = jobs(sizes=(1, 7, 150, 2500), widths=(1, 2, 3, 4, 20), ks=(1, 2, 9, 40, 150))


def column(*values):
    return np.array(values, float)[:, None]


def wrong_rows(rows, labels, k, **options):
    labels = np.asarray(labels)
    return find_misplaced(rows, labels, cluster_means(rows, labels, k), **options).rows.tolist()


@settings(max_examples=300)
@given(any_job)
def test_an_honest_result_passes_every_way(job):
    run = lloyd.fit(job.rows, job.start, weights=job.weights)
    means = cluster_means(job.rows, run.labels, len(job.start), job.weights)
    assert not stray_centers(means, run.centers).size
    for way in WAYS:
        assert not find_misplaced(
            job.rows, run.labels, means, centers=run.centers, method=way
        ).rows.size


@settings(max_examples=300)
@given(any_job, st.sampled_from([0, 0.02, 1]), st.sampled_from([0, 0.01]))
def test_the_ways_agree_with_each_other_and_with_every_distance(job, flipped, slack):
    rows, k, random = job.rows, len(job.start), np.random.default_rng(0)
    labels = lloyd.fit(rows, job.start, max_iter=2).labels
    labels = np.where(
        random.random(len(rows)) < flipped, random.integers(k, size=len(rows)), labels
    )
    means = cluster_means(rows, labels, k, job.weights)
    found = [
        find_misplaced(rows, labels, means, method=way, slack=slack).rows.tolist() for way in WAYS
    ]
    assert found[0] == found[1] == found[2]

    distances = np.sqrt(squared_distances(rows, means.centers))
    own = distances[np.arange(len(rows)), labels]
    excess = own - np.nanmin(distances, axis=1) - slack
    certain = excess > 2 * means.tolerances.max() + 1e-13 * own
    assert set(np.flatnonzero(certain)) <= set(found[0]) <= set(np.flatnonzero(excess > 0))


LATTICE = np.indices((5, 5, 3)).reshape(3, -1).T.astype(float)
ANGLES = np.arange(90) * np.pi / 45
SCATTERED = np.random.default_rng(0).normal(size=(60, 3))
LAYOUTS = {
    "lattice": (LATTICE, "voronoi"),
    "far from the origin": (SCATTERED + 5.4e6, "voronoi"),
    "hub of a wheel": (np.vstack([np.c_[np.cos(ANGLES), np.sin(ANGLES)], [0, 0]]), "voronoi"),
    "cospherical": (SCATTERED / np.linalg.norm(SCATTERED, axis=1, keepdims=True), None),
    "duplicates": (np.vstack([SCATTERED, SCATTERED[:9]]), "triangle"),
    "near duplicates": (np.vstack([SCATTERED, SCATTERED[:9] + 1e-9]), "triangle"),
    "collinear": (SCATTERED[:, :1] * [1, 2, 3], "triangle"),
    "constant column": (SCATTERED * [1, 1, 0], "triangle"),
    "one far away": (np.vstack([SCATTERED, [1e9, 0, 0]]), "triangle"),
    "one column": (SCATTERED[:, :1], "triangle"),
    "one center": (SCATTERED[:1], "triangle"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_degenerate_centers_hide_no_wrong_row(layout):
    centers, used = LAYOUTS[layout]
    random = np.random.default_rng(1)
    means = cluster_means(centers, np.arange(len(centers)), len(centers))
    labels = random.integers(len(centers), size=4000)
    rows = centers[labels] + random.normal(0, 0.3, (4000, centers.shape[1]))
    distances = np.sqrt(squared_distances(rows, centers))
    expected = distances[np.arange(4000), labels] > distances.min(axis=1) + 1e-6
    for way in WAYS:
        found = find_misplaced(rows, labels, means, method=way, slack=1e-6)
        assert np.array_equal(found.rows, np.flatnonzero(expected))
        assert np.array_equal(found.nearest, distances.argmin(axis=1)[expected])
        assert way != "voronoi" or used in (None, found.method)


def test_each_half_catches_a_stop_that_the_other_misses():
    rows, centers = column(0, 2, 3, 10, 11), column(0, 6.5)
    after_update, after_assignment = np.array([0, 1, 1, 1, 1]), np.array([0, 0, 0, 1, 1])
    assert wrong_rows(rows, after_update, 2) == [1, 2]
    assert not stray_centers(cluster_means(rows, after_update, 2), centers).size
    assert wrong_rows(rows, after_assignment, 2) == []
    assert stray_centers(cluster_means(rows, after_assignment, 2), centers).tolist() == [0, 1]


@pytest.mark.parametrize("labels", [(0, 0, 1), (0, 1, 1), (1, 1, 0)])
def test_a_tied_row_may_go_either_way(labels):
    assert wrong_rows(column(0, 2, 4), labels, 2) == []


@pytest.mark.parametrize("way", WAYS)
def test_one_far_row_does_not_widen_the_tolerance_of_the_others(way):
    rows = np.vstack([np.random.default_rng(2).normal(size=(5000, 2)), [1e12, 0]])
    full = lloyd.fit(rows, rows[:8])
    assert wrong_rows(rows, full.labels, 8, method=way) == []
    for stop in 1, full.iterations - 3:  # A capped run ends with one more assignment.
        assert wrong_rows(rows, lloyd.fit(rows, rows[:8], max_iter=stop).labels, 8, method=way)


def test_the_center_that_an_empty_cluster_keeps_is_a_rival():
    rows, labels = column(0, 1, 10, 11), np.zeros(4, int)
    assert wrong_rows(rows, labels, 2) == []
    assert wrong_rows(rows, labels, 2, centers=column(5.5, 10)) == [2, 3]


@pytest.mark.parametrize("forged", [np.nan, np.inf, 1e300])
def test_a_center_that_is_no_usable_number_is_stray_even_when_empty(forged):
    means = cluster_means(column(0, 1), np.zeros(2, int), 2)
    assert stray_centers(means, column(0.5, forged)).tolist() == [1]
    assert stray_centers(means, column(forged, 7)).tolist() == [0]


def test_slack_is_a_length():
    rows, labels = column(0, 2, 3, 10, 11), [0, 1, 1, 1, 1]
    assert [wrong_rows(rows, labels, 2, slack=slack) for slack in (0.4, 0.6, 2.6)] == [
        [1, 2],
        [1],
        [],
    ]


@pytest.mark.parametrize("way", WAYS)
def test_a_sample_and_threads_find_the_same_rows_as_the_whole(way):
    rows = np.random.default_rng(3).normal(size=(120_000, 2))
    labels = lloyd.fit(rows, rows[:30], max_iter=3).labels
    means = cluster_means(rows, labels, 30)
    whole = find_misplaced(rows, labels, means, method=way).rows
    assert whole.size
    assert np.array_equal(find_misplaced(rows, labels, means, method=way, threads=2).rows, whole)
    sampled = find_misplaced(rows[::7], labels[::7], means, method=way).rows
    assert np.array_equal(sampled * 7, whole[whole % 7 == 0])
