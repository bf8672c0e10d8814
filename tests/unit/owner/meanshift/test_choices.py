"""What is chosen before encryption, with a simulation in plaintext standing in for the pool."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_circles
from sklearn.metrics import adjusted_rand_score

from benchmarks.encrypted_accuracy import simulated
from benchmarks.encrypted_data import gaussians, large, separated_blobs
from vericlust_common.errors import InputError
from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.meanshift.profile import VALUE_LIMIT
from vericlust_common.meanshift.spec import MeanShiftSpec, MeanShiftSummary
from vericlust_owner.meanshift import choices, preview
from vericlust_owner.meanshift.choices import choose
from vericlust_owner.meanshift.fitting import fit
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.workload import Workload

THREE = gaussians("three", np.array([[0, 0], [12, 0], [0, 12]]), 300)
GRID = 12.0 * np.indices((10, 10)).reshape(2, -1).T


def clustered(rows, **options):
    return simulated(rows, MeanShiftSpec(**options))


def refusal(rows, **options):
    with pytest.raises(InputError) as caught:
        preview(rows, MeanShiftSpec(**options))
    return caught.value.with_options


@pytest.mark.parametrize("assisted", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_uneven_blobs_with_outliers_and_offsets_are_found(seed, assisted):
    blobs = separated_blobs(seed)
    labels = clustered(blobs.rows, assisted=assisted).array("labels")
    assert blobs.share_right(labels) >= 0.99
    assert labels.max() + 1 == blobs.clusters


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_centers_are_the_clusters_means_in_the_rows_units(scale):
    result = clustered(THREE.rows * scale)
    means = [THREE.rows[result.array("labels") == each].mean(axis=0) for each in range(3)]
    assert result.array("centers") / scale == pytest.approx(np.array(means), abs=0.12)


def test_a_constant_column_keeps_its_value_though_centers_are_rounded():
    centers = clustered(np.column_stack([THREE.rows, np.full(300, 0.123456)])).array("centers")
    assert (centers[:, 2] == 0.123456).all()
    assert (centers[:, :2] == centers[:, :2].round(2)).all()


def test_a_cluster_that_an_even_sample_would_often_miss_is_found():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30_000, 3))
    rows[:15_000, 0] += 14
    rows[:45, 1] += 14
    for seed in range(3):
        assert np.bincount(clustered(rows, seed=seed).array("labels"))[2:].tolist() == [45]


def test_far_outliers_are_flagged_and_labelled_and_do_not_set_the_scale():
    rows = np.vstack([THREE.rows, [[3.4e38, 0], [0, 1e4]]]).astype(np.float32)
    result = clustered(rows)
    assert result.array("outliers").tolist() == [300, 301]
    assert THREE.right(result.array("labels")[:300]) == 300
    assert result.array("centers")[result.array("labels")[300:]].argmax(axis=1).tolist() == [0, 1]


def test_a_cluster_beside_many_equal_rows_is_not_taken_for_outliers():
    rows = np.vstack([np.zeros((950, 2)), THREE.rows[THREE.truth == 1][:50]])
    assert np.bincount(clustered(rows).array("labels")).tolist() == [950, 50]


def test_whole_numbers_do_not_each_become_a_cluster():
    rows = np.rint(gaussians("", np.array([[0], [12]]), 1000).rows)
    assert len(clustered(rows).array("centers")) == 2


@pytest.mark.parametrize("shape", [(60, 2), (600, 1), (600, 2), (600, 8)])
def test_noise_is_sent_to_kmeans_and_each_listed_bandwidth_gives_several_clusters(shape):
    rows = np.random.default_rng(1).random(shape)
    message = refusal(rows)
    assert "vericlust kmeans" in message
    assert "clear clusters" not in message
    listed = re.findall(r"\n +(\d+) clusters? .*--bandwidth (\S+)( --assisted)?", message)
    assert listed
    for clusters, bandwidth, assisted in listed:
        plan = preview(rows, MeanShiftSpec(bandwidth=float(bandwidth), assisted=bool(assisted)))
        assert [each.clusters for each in plan.candidates] == [int(clusters)]
        assert plan.clusters > 1


@pytest.mark.parametrize(
    ("centers", "limit"),
    [
        (GRID, "limit of 80"),
        # Three components of these would hide the clusters.
        (np.random.default_rng(0).normal(scale=6, size=(120, 10)), "limit of 80"),
        # Slightly wider gaps make four broad hills of these, which are stable.
        (GRID + 8 * (GRID > 50), "limit of 80"),
        (12.0 * np.arange(70)[:, None], "limit of 0.54% of the data's diameter"),
    ],
    ids=["grid", "wide", "hills", "close"],
)
def test_clear_clusters_past_a_limit_are_refused_with_that_limit(centers, limit):
    message = refusal(gaussians("", centers, 3000).rows)
    assert limit in message
    count = re.search(r"about (\d+) clear clusters", message)[1]
    assert f"vericlust kmeans -k {count}" in message
    assert int(count) == pytest.approx(len(centers), rel=0.03)


def test_rings_around_one_middle_are_not_taken_for_clusters_that_are_too_close():
    rows, _ = make_circles(200, noise=0.03, factor=0.4, random_state=0)
    assert "clear clusters" not in refusal(rows)


def test_a_bandwidth_given_for_too_many_clear_clusters_draws_a_warning_with_the_limit():
    plan = preview(gaussians("", GRID, 1000).rows, MeanShiftSpec(bandwidth=2.5, assisted=True))
    assert "limit of 80" in plan.warnings[0]


def test_rounds_that_do_not_settle_are_sent_to_assisted_mode_only_if_that_does(monkeypatch):
    def fit_unsettled_in(*modes):
        def unsettled(data, spec, bandwidths):
            found = fit(data, spec, bandwidths)
            return replace(found, clusters=1, disagreement=1) if spec.assisted in modes else found

        monkeypatch.setattr(choices, "fit", unsettled)

    fit_unsettled_in(False)
    assert refusal(THREE.rows).endswith("Use --assisted")
    fit_unsettled_in(False, True)
    message = refusal(THREE.rows)
    assert "vericlust kmeans" in message
    assert "--" not in message


def test_the_least_bandwidth_is_not_offered_if_it_gives_one_cluster():
    rows = np.random.default_rng(0).normal(size=(1000, 1)).round(1)
    rows[:12] = np.linspace(-6, 6, 12)[:, None]
    assert "--bandwidth" not in (message := refusal(rows, bandwidth=0.1, kernel="paper"))
    assert "--kernel chebyshev" in message
    assert "vericlust kmeans" in refusal(rows, bandwidth=1e-3, kernel="paper")


def test_a_bandwidth_that_gives_arbitrary_modes_goes_ahead_with_a_warning():
    assert not preview(THREE.rows, MeanShiftSpec(bandwidth=2)).warnings
    assert "not stable" in preview(THREE.rows, MeanShiftSpec(bandwidth=0.4)).warnings[0]
    assert "narrow" in preview(THREE.rows, MeanShiftSpec(bandwidth=0.14)).warnings[0]


def test_a_given_bandwidth_on_a_few_plain_rows_draws_no_warning():
    assert not preview(np.repeat([[4.0], [8.0]], 3, axis=0), MeanShiftSpec(bandwidth=1)).warnings


def test_the_hint_picks_among_answers_that_all_hold():
    rows = gaussians("", np.array([[0, 0], [10, 0], [0, 60], [10, 60]]), 400).rows
    plan = preview(rows, MeanShiftSpec())
    assert (plan.clusters, [each.clusters for each in plan.candidates if each.stable]) == (
        4,
        [2, 4],
    )
    assert preview(rows, MeanShiftSpec(clusters=2)).clusters == 2
    assert "limit of 80" in refusal(rows, clusters=300)


@pytest.mark.parametrize(
    ("load", "components", "least"), [(load_wine, None, 0.85), (load_breast_cancer, 3, 0.7)]
)
def test_a_wide_table_is_projected_only_if_it_has_no_answer_otherwise(load, components, least):
    rows, truth = load(return_X_y=True)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    plan = preview(rows, MeanShiftSpec())
    assert plan.spec.components == components
    assert bool(plan.warnings) == bool(preview(rows, plan.spec).warnings) == bool(components)
    assert adjusted_rand_score(truth, simulated(rows, plan.spec).array("labels")) > least


def test_centers_among_components_come_back_in_all_columns_and_label_new_rows():
    blobs = gaussians("", np.random.default_rng(0).normal(scale=3, size=(3, 40)), 600)
    result = clustered(blobs.rows[:300], components=2)
    assert result.params_as(MeanShiftSummary).components == 2
    assert blobs.right(nearest_center(blobs.rows, result.array("centers"))) == 600


def test_submitting_the_previewed_spec_gives_the_previewed_circuit():
    rows = separated_blobs(3).rows
    plan = preview(rows, MeanShiftSpec())
    assert plan == preview(rows, MeanShiftSpec())
    assert choose(rows, plan.spec).fit == choose(rows, MeanShiftSpec()).fit


@pytest.mark.parametrize("kernel", ["chebyshev", "paper"])
def test_too_narrow_a_bandwidth_is_refused_with_one_that_fits(kernel):
    least = re.search(r"Use --bandwidth (\S+)", refusal(THREE.rows, bandwidth=1e-3, kernel=kernel))
    assert preview(THREE.rows, MeanShiftSpec(bandwidth=float(least[1]), kernel=kernel)).depth == 8


def test_too_wide_a_table_is_refused_with_components_that_fit():
    rows = gaussians("", np.random.default_rng(0).normal(scale=2, size=(3, 784)), 300).rows
    components = int(re.search(r"--components (\d+)", refusal(rows))[1])
    assert preview(rows, MeanShiftSpec(components=components)).clusters == 3


def test_far_too_many_rows_are_refused_before_they_are_read():
    assert "fewer rows" in refusal(np.broadcast_to(np.nan, (10**9, 4)))


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (np.array([[1.0], [np.nan]]), {}, "Row 1, column 0"),
        (np.empty((0, 2)), {}, "no rows"),
        (np.ones(5), {}, "rows and columns"),
        *((THREE.rows, {"bandwidth": each}, "--bandwidth") for each in (0, -1, np.nan, np.inf)),
        (THREE.rows, {"components": 0}, "--components"),
        (THREE.rows, {"clusters": 0}, "--clusters"),
        (THREE.rows, {"seed": -1}, "--seed"),
        (THREE.rows, {"kernel": "flat"}, "--kernel"),
    ],
)
def test_bad_input_is_refused_by_name(rows, options, cause):
    assert cause in refusal(rows, **options)


def test_large_is_shared_evenly_among_tasks_whose_sums_cannot_overflow():
    rows = large().rows
    _, data, chosen, _ = choose(rows, MeanShiftSpec())
    workload = Workload(data, chosen.circuit)
    layout = workload.layout(chosen.circuit.dusts)
    shares = workload.shares(layout)
    assert [block for share in shares for block in share] == list(range(layout.blocks(len(rows))))
    assert len(shares) % 2 == 0
    assert max(map(len, shares)) * layout.turns * workload.peak <= VALUE_LIMIT
    assert preview(rows, MeanShiftSpec(bandwidth=chosen.bandwidth)).recommended == "assisted"


@settings(max_examples=25)
@given(st.integers(1, 4000), st.integers(1, 20), st.integers(0, 2**32))
def test_no_row_is_beyond_the_kernels_reach_of_the_sample(rows, columns, seed):
    values = np.random.default_rng(seed).standard_t(2, (rows, columns))
    data = PreparedData.of(values, None, seed)
    assert cdist(data.sample, data.points).max() < 1
    assert data.weights.mean() == pytest.approx(1)
    assert data.transform.rows(data.points) == pytest.approx(
        np.delete(values, data.outliers, axis=0)
    )


def test_each_option_that_a_refusal_offers_gives_the_count_beside_it():
    rows = load_iris().data
    with pytest.raises(InputError) as refusal:
        preview(rows, MeanShiftSpec(clusters=3))
    pattern = r"\n +(\d+) clusters? .*--bandwidth (\S+)( --assisted)?(?: .*would find (\d+))?"
    offers = re.findall(pattern, refusal.value.with_options)
    assert any(assisted for _, _, assisted, _ in offers)
    for listed, bandwidth, assisted, instead in offers:
        plan = preview(rows, MeanShiftSpec(bandwidth=float(bandwidth), assisted=bool(assisted)))
        assert plan.clusters == int(instead or listed)
