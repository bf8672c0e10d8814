import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_drills.drills.reference import kmeans_flaw, lloyd
from vericlust_drills.drills.scenario import Batch
from vericlust_drills.drills.workload import distinct_rows, make_exercise

CHECKS = {
    "exact": {},
    "replay": {},
    "sample": {"beta": 0.99},
    "traps": {"theta": 6},
    "steps": {"max_iter": 6},
}
seeds, checks = st.integers(0, 2**32), st.sampled_from(list(CHECKS))


def exercise(seed, check="exact", **spec):
    batch = Batch(rows=300, spec=KMeansSpec(k=5, check=check, **CHECKS[check] | spec))
    return make_exercise(batch, np.random.default_rng(seed))


def stopped(made, iterations):
    return lloyd(made.job.rows, made.job.start, iterations)


def with_means(made, labels):
    return labels, np.array([made.job.rows[labels == each].mean(axis=0) for each in range(5)])


@pytest.mark.parametrize("check", CHECKS)
def test_scikit_learns_result_is_right_under_every_check(check):
    made = exercise(1, check, max_iter=1000)
    peer = KMeans(5, init=made.job.start, tol=0, max_iter=1000).fit(made.job.rows)
    assert made.flaw(peer.labels_, peer.cluster_centers_) == ""


@given(seeds, checks)
def test_a_run_that_reached_its_cap_is_right(seed, check):
    made = exercise(seed, check, max_iter=6)
    centers, labels = stopped(made, 6)[1], stopped(made, 7)[0]  # It ends by assigning.
    assert made.flaw(labels, centers) == ""


@given(seeds, st.integers(1, 12), st.sampled_from(["exact", "replay"]))
def test_any_stop_before_the_fixed_point_is_wrong(seed, iterations, check):
    made = exercise(seed, check)
    labels, centers = stopped(made, iterations)
    assume((labels != stopped(made, None)[0]).any())
    assert made.flaw(labels, centers)


@given(seeds, st.integers(1, 5))
def test_traps_promise_theta_iterations_and_no_more(seed, iterations):
    made = exercise(seed, "traps")
    assume((stopped(made, iterations)[0] != stopped(made, 6)[0]).any())
    assert "iteration 6" in made.flaw(*stopped(made, iterations))
    assert made.flaw(*stopped(made, 6)) == ""


def test_sample_tolerates_fewer_wrong_rows_than_beta_allows():
    def flaw(check, flipped):
        made = exercise(3, check)
        labels = stopped(made, None)[0]
        labels[:flipped] = (labels[:flipped] + 1) % 5
        return made.flaw(*with_means(made, labels))

    assert flaw("sample", 1) == ""
    assert "nearer center" in flaw("sample", 4)
    assert "nearer center" in flaw("exact", 1)


@given(seeds, checks)
def test_forged_collapsed_and_misshapen_results_are_wrong_under_every_check(seed, check):
    made = exercise(seed, check)
    labels, centers = stopped(made, made.job.spec.max_iter)
    assert made.flaw(labels, centers + 1e-6)
    assert made.flaw(labels, centers * np.nan)
    assert made.flaw(labels[1:], centers)
    assert made.flaw(labels - 1, centers)
    assert made.flaw(labels, np.vstack([centers, centers]))
    assert made.flaw(0 * labels, np.tile(made.job.rows.mean(axis=0), (5, 1)))


@given(seeds, st.integers(2, 9), st.integers(1, 4))
def test_mean_shift_must_find_each_blob_in_any_order(seed, blobs, columns):
    rng = np.random.default_rng(seed)
    made = make_exercise(Batch(rows=180, columns=columns, blobs=blobs, spec=MeanShiftSpec()), rng)
    labels = rng.permutation(blobs)[np.arange(180) % blobs]
    centers = np.array([made.job.rows[labels == each].mean(axis=0) for each in range(blobs)])
    assert made.flaw(labels, centers) == ""
    assert "far from the middle" in made.flaw(labels, centers + 1.5)
    assert "clusters" in made.flaw(0 * labels, centers[:1])
    labels[0] = labels[1]
    assert "1 of 180 rows" in made.flaw(labels, centers)


@given(seeds, st.sampled_from([(1e-12, 0), (1e9, 0), (1, 1e9)]))
def test_the_rows_units_change_no_verdict(seed, units):
    made, (factor, offset) = exercise(seed), units
    rows, start = (each * factor + offset for each in (made.job.rows, made.job.start))
    for iterations in (None, 1):
        labels, centers = stopped(made, iterations)
        flaw = kmeans_flaw(made.job.spec, rows, start, labels, centers * factor + offset)
        assert bool(flaw) == (iterations is not None)


@given(seeds)
def test_a_tie_may_be_broken_either_way_but_excuses_no_early_stop(seed):
    rng, spec = np.random.default_rng(seed), KMeansSpec(k=4, check="replay")
    rows = rng.integers(0, 6, (200, 2)).astype(float)
    start = distinct_rows(rows, 4, rng)
    for iterations in (None, 1):
        labels, centers = lloyd(rows, start[::-1], iterations)  # Ties go to the last center.
        finished = np.array_equal(labels, lloyd(rows, centers, 1)[0])
        flaw = kmeans_flaw(spec, rows, start, 3 - labels, centers[::-1])
        assert flaw or finished
        assert not flaw or iterations
