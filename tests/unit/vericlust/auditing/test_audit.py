import faiss
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.vq import kmeans2
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs

from tests.unit.verifier.helpers import Attempt, cloud
from vericlust.auditing import Cause, audit
from vericlust_common.errors import InputError
from vericlust_drills.experiments.grids import Data
from vericlust_drills.experiments.samples import awkward

ROWS = [0, 2, 3, 10, 11]


@pytest.fixture(scope="module")
def finished():
    rows = load_digits().data
    return rows, KMeans(12, tol=0, random_state=0).fit(rows)


def test_scikit_learns_default_tolerance_is_reported_with_how_far_off_it_is():
    rows = np.array([*ROWS, 5000.0])[:, None]
    model = KMeans(3, init=rows[[0, 1, 5]]).fit(rows)
    verdict = audit(rows, model.labels_, model.cluster_centers_)
    assert "not converged" in verdict.finding.statement
    assert verdict.inertia - verdict.inertia_drop == pytest.approx(31 / 6)
    assert verdict.cause == Cause.STOPPED_EARLY


def test_rows_with_a_nearer_center_are_named():
    verdict = audit(ROWS, [0, 1, 1, 1, 1], [0, 6.5])
    assert not verdict.accepted
    assert (verdict.wrong_rows, len(verdict.stray_centers)) == (2, 0)
    assert verdict.wrong_indices.tolist() == [1, 2]
    assert verdict.nearer_clusters.tolist() == [0, 0]


def test_centers_that_are_not_the_means_fail_though_no_row_would_move():
    verdict = audit(ROWS, [0, 0, 0, 1, 1], [0, 6.5])
    assert not verdict.accepted
    assert (verdict.wrong_rows, len(verdict.stray_centers)) == (0, 2)
    assert verdict.centers.ravel() == pytest.approx([5 / 3, 10.5])


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedians", "kmedoids"])
@pytest.mark.parametrize("labels", [[0, 0, 1], [0, 1, 1], [2, 1, 1], ["b", "b", "a"]])
def test_a_tie_may_go_either_way(labels, algorithm):
    assert audit([0, 2, 4], labels, algorithm=algorithm).accepted


def test_a_poor_local_optimum_passes_with_a_warning():
    verdict = audit([(0, 0), (0, 1), (10, 0), (10, 1)], [0, 1, 0, 1], [(5, 0), (5, 1)])
    assert (verdict.accepted, verdict.inertia, verdict.cause) == (True, 100, None)
    assert "need not be the best" in verdict.finding.caveat


def test_float32_far_from_the_origin_is_judged_exactly_and_named_as_the_cause():
    rows = np.tile(np.float32([[5000001, 0], [5000009, 0]]), (40_000, 1))
    centers = np.float32([[5000000, 0], [5000010, 0]])
    assert audit(rows, np.tile([0, 1], 40_000), centers).wrong_rows == 0
    verdict = audit(rows, np.zeros(80_000, int), centers)
    assert (verdict.wrong_rows, verdict.cause) == (40_000, Cause.FLOAT32)


@pytest.mark.parametrize(
    "rename",
    [
        lambda labels: labels + 1,
        lambda labels: labels * 1.0,
        lambda labels: 11 - labels,
        lambda labels: labels[:, None],
        lambda labels: labels.astype(str).tolist(),
        lambda labels: pd.Series([f"group {label}" for label in labels], dtype="category"),
        lambda labels: pl.Series([f"group {label}" for label in labels]),
    ],
)
def test_neither_the_naming_of_labels_nor_the_order_of_centers_matters(finished, rename):
    rows, model = finished
    shuffled = np.random.default_rng(0).permutation(model.cluster_centers_)
    for centers in (None, model.cluster_centers_, shuffled):
        verdict = audit(rows, rename(model.labels_), centers)
        assert verdict.accepted
        assert verdict.inertia == pytest.approx(model.inertia_)
        assert np.allclose(verdict.centers[verdict.labels], model.cluster_centers_[model.labels_])


def test_numbers_as_text_keep_their_order():
    assert audit([0, 5, 9], ["10", "2", "1"]).cluster_names == ["1", "2", "10"]


def test_it_says_when_the_labels_do_not_index_the_centers():
    assert "not by number" in audit([0, 9], [0, 1], [9, 0]).finding.statement
    assert "not by number" not in audit([0, 9], [1, 2], [0, 9]).finding.statement


def test_frames_are_matched_by_column_name():
    rows = pd.DataFrame({"x": [0, 2, 10], "y": [5, 5, 7]})
    assert audit(rows, [0, 0, 1], pl.DataFrame({"y": [5, 7], "x": [1, 10]})).accepted


def test_a_center_without_rows_can_draw_some():
    verdict = audit([0, 1, 10], [1, 1, 1], [11 / 3, 9])
    assert [verdict.cluster_names[each] for each in verdict.nearer_clusters] == ["2"]


def test_a_tolerance_is_a_length():
    job = ROWS, [0, 1, 1, 1, 1]
    assert [audit(*job, tolerance=length).wrong_rows for length in (0.4, 0.6, 2.6)] == [2, 1, 0]


def test_a_finished_run_in_float32_passes():
    rows = cloud(3000, 4).astype(np.float32)
    model = KMeans(6, tol=0, random_state=0).fit(rows)
    assert audit(rows, model.labels_, model.cluster_centers_).accepted


def test_weights_move_the_means():
    assert audit([0, 4], [0, 0], [3], sample_weight=[1, 3]).accepted
    assert not audit([0, 4], [0, 0], [3]).accepted


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedians", "kmedoids"])
@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_our_own_results_pass_with_and_without_centers(algorithm, seed):
    limits = Data(name="awkward", k=8, rows=100, columns=5)
    rows, k, start, _ = awkward(limits, np.random.default_rng(seed))
    ending = Attempt(rows.read(), k, start=start, algorithm=algorithm).run()
    assert audit(rows.read(), ending.labels, algorithm=algorithm).accepted
    assert audit(rows.read(), ending.labels, ending.centers, algorithm=algorithm).accepted


@pytest.mark.parametrize("algorithm", ["kmedians", "kmedoids"])
def test_unfinished_medians_and_medoids_fail(algorithm):
    assert audit([0, 2, 3, 10, 11, 12], [0, 1, 1, 1, 1, 1], algorithm=algorithm).wrong_rows == 2


class TestLikelyCause:
    def test_scipys_ten_iterations(self):
        centers, labels = kmeans2(cloud(5000), 8, minit="points", seed=0)
        assert audit(cloud(5000), labels, centers).cause == Cause.STOPPED_EARLY
        assert audit(cloud(5000), labels).cause == Cause.STOPPED_EARLY

    def test_scikit_learns_iteration_limit(self):
        model = KMeans(8, max_iter=5, random_state=0).fit(cloud(5000))
        verdict = audit(cloud(5000), model.labels_, model.cluster_centers_)
        assert verdict.cause == Cause.STOPPED_EARLY

    @pytest.mark.parametrize(("offset", "cause"), [(0, Cause.SUBSAMPLE), (5e5, Cause.FLOAT32)])
    def test_faiss(self, offset, cause):
        rows = make_blobs(20_000, 8, centers=6, cluster_std=3, random_state=0)[0]
        rows = (rows + offset).astype(np.float32)
        model = faiss.Kmeans(8, 6)
        model.train(rows)
        assert audit(rows, model.index.search(rows, 1)[1], model.centroids).cause == cause

    def test_labels_in_another_row_order(self, finished):
        rows, model = finished
        assert audit(rows, model.labels_[::-1]).cause == Cause.STALE_LABELS

    def test_labels_of_another_run(self, finished):
        rows, model = finished
        other = KMeans(12, random_state=1).fit(rows)
        assert audit(rows, other.labels_, model.cluster_centers_).cause == Cause.STALE_LABELS

    def test_centers_written_with_few_digits(self, finished):
        rows, model = finished
        job = rows, model.labels_, model.cluster_centers_.round(4)
        assert audit(*job).cause == Cause.ROUNDED_CENTERS
        assert audit(*job, tolerance=1e-3).accepted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 1]}, "one label for each of the 3 rows"),
        ({"labels": [[0], [1, 2], [3]]}, "one list"),
        ({"labels": [0, np.nan, 1]}, "row 1 .* has no label"),
        ({"labels": ["a", "b", None]}, "row 2 .* has no label"),
        ({"labels": [0, 0.5, 1]}, "whole numbers"),
        ({"centers": [1]}, "name 2 clusters"),
        ({"centers": [(0, 0), (1, 1)]}, "shape"),
        ({"centers": [0, np.nan]}, "row 1, column 0"),
        ({"X": [0, np.inf, 4]}, "infinity"),
        ({"sample_weight": [1, 1]}, "one weight"),
        ({"tolerance": -1}, "tolerance"),
        ({"tolerance": np.nan}, "tolerance"),
        ({"algorithm": "dbscan"}, "must be one of"),
        ({"algorithm": "kmedians", "method": "voronoi"}, "for means"),
    ],
)
def test_bad_input_is_refused_by_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        audit(**{"X": [0, 2, 4], "labels": [0, 0, 1], **arguments})
