import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.paths import ROOT
from vericlust import EncryptedMeanShift, InputError, KMeans, RejectedError
from vericlust_common.protocol import signing

ROWS, GROUPS = make_blobs(90, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
EXCEPTIONS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows draw another random start"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [KMeans(2)], expected_failed_checks=lambda _: EXCEPTIONS, xfail_strict=True
)
def test_kmeans_passes_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_kmeans_agrees_with_scikit_learn_from_the_same_start():
    random = np.random.default_rng(0)
    rows, fresh = random.normal(size=(2, 300, 4))
    weights = random.uniform(0.1, 3, 300)
    ours = KMeans(5, init=rows[:5]).fit(rows, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(5, init=rows[:5], tol=0).fit(rows, sample_weight=weights)
    assert ours.receipt_.verdict == "accepted"
    assert ours.labels_.tolist() == theirs.labels_.tolist()
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.predict(fresh).tolist() == theirs.predict(fresh).tolist()
    np.testing.assert_allclose(ours.transform(fresh), theirs.transform(fresh))
    assert ours.score(fresh, None, weights) == pytest.approx(theirs.score(fresh, None, weights))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "parameters",
    [{}, {"tol": 0.05}, {"max_iter": 3, "algorithm": "elkan", "copy_x": False}],
)
def test_the_parameters_of_scikit_learn_give_its_result(parameters, seed):
    rows = np.random.default_rng(seed).normal(scale=5, size=(2000, 3))
    theirs = sklearn.cluster.KMeans(6, init=rows[:6], **parameters)
    ours = KMeans(**theirs.get_params()).fit(rows)
    theirs.fit(rows)
    assert (ours.n_iter_, ours.labels_.tolist()) == (theirs.n_iter_, theirs.labels_.tolist())
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)


@pytest.mark.parametrize(("init", "starts"), [("k-means++", 1), ("random", 10)])
def test_automatic_starts_are_as_many_as_in_scikit_learn(init, starts):
    model = KMeans(**sklearn.cluster.KMeans(3, init=init).get_params()).fit(ROWS)
    assert {"init": init, "n_init": starts}.items() <= model.receipt_.parameters.items()


def test_a_callable_gives_each_start_and_the_best_is_kept():
    rows, starts = np.random.default_rng(0).normal(size=(300, 2)), []

    def init(X, n_clusters, random_state):
        starts.append(X[random_state.choice(len(X), n_clusters, replace=False)])
        return starts[-1]

    model = KMeans(9, init=init, n_init=4, random_state=0).fit(rows)
    inertias = {KMeans(9, init=start).fit(rows).inertia_ for start in starts}
    assert (len(inertias), model.inertia_) == (4, min(inertias))


def test_given_centers_are_one_start_whatever_n_init_says():
    with pytest.warns(RuntimeWarning, match="one start"):
        model = KMeans(3, init=ROWS[:3], n_init=10).fit(ROWS)
    assert model.receipt_.parameters["n_init"] == 1


def test_too_few_distinct_rows_leave_clusters_empty():
    with pytest.warns(ConvergenceWarning, match="only 2 of the 3"):
        model = KMeans(3).fit([[0.0], [0], [1], [1]])
    assert (model.labels_.tolist(), model.inertia_) == ([0, 0, 1, 1], 0)


@pytest.mark.parametrize("convert", [scipy.sparse.csr_array, scipy.sparse.lil_matrix, np.float16])
def test_sparse_and_half_precision_rows_give_what_their_values_do(convert):
    rows = ROWS.round()
    plain, other = (KMeans(3, random_state=0).fit(each) for each in (rows, convert(rows)))
    assert other.predict(convert(rows)).tolist() == plain.labels_.tolist()
    np.testing.assert_allclose(other.transform(convert(rows)), plain.transform(rows), rtol=1e-6)
    assert other.score(convert(rows)) == pytest.approx(plain.score(rows))


def test_weights_of_one_are_no_weights():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    plain, ones = (KMeans(9, random_state=0).fit(rows, None, each) for each in (None, np.ones(200)))
    assert plain.labels_.tolist() == ones.labels_.tolist()


def test_under_the_cosine_metric_every_method_ignores_lengths():
    random = np.random.default_rng(0)
    rows, lengths = random.normal(size=(200, 12)), random.lognormal(size=(200, 1))
    model = KMeans(4, metric="cosine", random_state=0).fit(rows)
    assert model.predict(rows * lengths).tolist() == model.labels_.tolist()
    cosine = cdist(rows, model.cluster_centers_, "cosine")
    np.testing.assert_allclose(model.transform(rows * lengths), np.sqrt(2 * cosine))
    assert -model.score(rows * lengths) == pytest.approx(model.inertia_)
    with pytest.raises(InputError, match=r"Row 1 .* all zeros"):
        model.predict([rows[0], 0 * rows[0]])


def test_transform_is_exact_for_near_rows_far_from_the_origin():
    rows = np.random.default_rng(0).normal(size=(60, 20)) + 1e9 * (np.arange(60)[:, None] % 2)
    model = KMeans(4, random_state=0).fit(rows)
    np.testing.assert_allclose(model.transform(rows), cdist(rows, model.cluster_centers_))
    assert not model.transform(model.cluster_centers_).diagonal().any()


def test_only_a_verbose_fit_prints(capsys):
    KMeans(3).fit(ROWS)
    assert not capsys.readouterr().out
    KMeans(3, verbose=1).fit(ROWS)
    assert re.search("pool local: accepted.\nAccepted: converged after", capsys.readouterr().out)


def test_several_values_of_n_clusters_are_swept():
    model = KMeans(range(2, 6), random_state=0).fit(ROWS)
    assert (model.choice_.k, adjusted_rand_score(GROUPS, model.predict(ROWS))) == (3, 1)
    with pytest.warns(UserWarning, match="No k stands out"):
        model.fit(ROWS[GROUPS == 0])
    assert not hasattr(model.set_params(n_clusters=2).fit(ROWS), "choice_")


def test_a_model_that_was_pickled_without_the_newer_parameters_opens():
    model = KMeans(3).fit(ROWS)
    del model.tol, model.metric, model.receipt_.parameters["metric"]
    loaded = pickle.loads(pickle.dumps(model))
    assert (loaded.get_params()["tol"], loaded.predict(ROWS).tolist()) == (
        0,
        model.labels_.tolist(),
    )


@pytest.mark.parametrize("algorithm", ["kmeans", "kmedians", "kmedoids"])
def test_each_algorithm_predicts_and_scores_in_its_own_distance(algorithm):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = KMeans(4, algorithm=algorithm, random_state=0).fit(rows)
    assert model.predict(rows).tolist() == model.labels_.tolist()
    assert model.transform(rows).argmin(axis=1).tolist() == model.labels_.tolist()
    assert -model.score(rows) == pytest.approx(model.inertia_)


def test_from_a_given_start_a_weight_is_a_repeat():
    repeats = np.arange(len(ROWS)) % 4
    weighted = KMeans(3, init=ROWS[:3]).fit(ROWS, sample_weight=repeats)
    repeated = KMeans(3, init=ROWS[:3]).fit(ROWS.repeat(repeats, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)


def test_more_starts_find_a_lower_inertia():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    one, many = (KMeans(12, n_init=count, random_state=0).fit(rows) for count in (1, 10))
    assert many.inertia_ < one.inertia_


@pytest.mark.parametrize(
    ("estimator", "frame"),
    [
        (KMeans(3, random_state=0), pd.DataFrame(ROWS, columns=["a", "b"])),
        (KMeans(3, random_state=0), pl.from_numpy(ROWS, ["a", "b"])),
        (EncryptedMeanShift(), pl.from_numpy(ROWS, ["a", "b"])),
    ],
)
def test_a_pipeline_takes_frames_and_pickles_without_secrets(estimator, frame, monkeypatch):
    monkeypatch.setattr("vericlust.running._MOST_COPIED_BYTES", 0)  # A child would hide its keys.
    keys, new_key = [], signing.new_key
    monkeypatch.setattr(signing, "new_key", lambda: keys.append(new_key()) or keys[-1])
    library = type(frame).__module__.partition(".")[0]
    pipeline = make_pipeline(StandardScaler().set_output(transform=library), estimator).fit(frame)
    assert estimator.feature_names_in_.tolist() == ["a", "b"]
    saved = pickle.dumps(pipeline)
    assert keys
    assert not any(key in saved for key in keys)
    assert len(saved) < 20_000  # No room for a CKKS key.
    loaded = pickle.loads(saved)
    assert adjusted_rand_score(GROUPS, loaded.predict(frame)) == 1
    loaded[-1].receipt_.verify(estimator.receipt_.keys)


def test_a_rejected_fit_keeps_its_receipt_and_no_earlier_labels(use_pools):
    model = KMeans(3).fit(ROWS)
    use_pools("forger")
    with pytest.raises(RejectedError, match="forger"):
        model.fit(ROWS)
    assert model.receipt_.verdict == "rejected"
    with pytest.raises(NotFittedError):
        model.predict(ROWS)


@pytest.mark.parametrize(
    "parameters",
    [
        {"init": "best"},
        {"n_clusters": 2.5},
        {"check": "none"},
        {"n_init": 0},
        {"tol": -1},
        {"metric": "l1"},
        {"n_clusters": "many"},
        {"n_clusters": "auto", "init": ROWS[:3]},
    ],
)
def test_a_bad_parameter_is_an_input_error(parameters):
    with pytest.raises(InputError):
        KMeans(**parameters).fit(ROWS)


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [
        ({"bandwidth": 1e-3}, r"Use bandwidth=0\.\d+ or more$"),
        ({"bandwidth": 0.5, "kernel": "paper"}, "Use kernel='chebyshev'"),
        ({"components": 0}, "^components must be at least 1"),
    ],
)
def test_advice_names_the_estimators_parameters_and_not_the_commands_options(parameters, advice):
    with pytest.raises(InputError, match=advice):
        EncryptedMeanShift(**parameters).fit(ROWS)


def test_the_example_in_the_manual_runs(capsys):
    page = (ROOT / "docs/python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert "local optimum" in capsys.readouterr().out


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_columns_of_a_start_are_matched_by_name(frame):
    data = frame({"a": [0.0, 1, 10, 11], "b": [10.0, 11, 0, 1]})
    model = KMeans(2, init=frame({"b": [10, 0], "a": [0, 10]})).fit(data)
    assert model.labels_.tolist() == [0, 0, 1, 1]
    with pytest.raises(InputError, match="column 'b' is not in init"):
        KMeans(2, init=frame({"c": [10, 0], "a": [0, 10]})).fit(data)


def test_a_lazy_frame_is_refused_with_the_way_out():
    with pytest.raises(InputError, match=r"\.collect\(\)"):
        KMeans(1).fit(pl.LazyFrame({"a": [1.0, 2.0]}))
