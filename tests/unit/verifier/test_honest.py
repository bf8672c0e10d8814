import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.verifier.helpers import CHECKS, Attempt, cloud, column
from vericlust_common.errors import InputError
from vericlust_common.kmeans.params import TaskParams
from vericlust_drills.experiments.grids import Data
from vericlust_drills.experiments.samples import awkward

VARIANTS = {
    **CHECKS,
    "sample": {"check": "sample", "alpha": 0.9, "beta": 0.8},
    "capped": {"max_iter": 2},
    "several starts": {"n_init": 3},
    "voronoi": {"method": "voronoi"},
    "kmedians": {"algorithm": "kmedians"},
    "kmedoids": {"algorithm": "kmedoids"},
    "kmedians replayed": {"algorithm": "kmedians", "check": "replay", "max_iter": 3},
}
LIMITS = Data(name="awkward", k=12, rows=300, columns=12)


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=60)
@given(seed=st.integers(0, 2**32))
def test_no_check_rejects_an_honest_result_on_awkward_data(variant, seed):
    rows, k, start, weights = awkward(LIMITS, np.random.default_rng(seed))
    parameters = VARIANTS[variant] | ({} if start is None else {"n_init": 1})
    attempt = Attempt(rows.read(), k, start=start, weights=weights, secret=seed, **parameters)
    results = attempt.compute()
    assert max(result.manifest.size for result in results) <= attempt.send.result_bytes
    ending = attempt.settle(results, seed)
    assert ending.accepted, ending.finding.statement


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "several starts"])
@settings(max_examples=40)
@given(
    rows=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=14),
    start=st.lists(st.tuples(st.integers(-1, 4), st.integers(0, 2)), min_size=1, max_size=5),
    unit=st.sampled_from([1, 0.1]),
)
def test_no_check_rejects_an_honest_result_that_is_full_of_ties(variant, rows, start, unit):
    rows, start = (unit * np.array(points, np.float64) for points in (rows, start))
    ending = Attempt(rows, len(start), start=start, **VARIANTS[variant]).run()
    assert ending.accepted, ending.finding.statement


@pytest.mark.parametrize("check", CHECKS)
class TestKnownAnswers:
    def test_a_far_row_does_not_end_the_run_early(self, check):
        rows, start = column(0, 2, 3, 10, 11, 5000), column(0, 2, 5000)
        ending = Attempt(rows, 3, start=start, **CHECKS[check]).run()
        assert ending.centers.ravel().tolist() == [5 / 3, 10.5, 5000]
        assert ending.summary.inertia == pytest.approx(31 / 6)

    def test_an_empty_cluster_keeps_its_center(self, check):
        ending = Attempt(column(0, 1, 10, 11), 3, start=column(0, 10, 100), **CHECKS[check]).run()
        assert ending.centers.ravel().tolist() == [0.5, 10.5, 100]
        assert ending.summary.occupied == 2

    def test_more_clusters_than_distinct_rows_need_a_given_start(self, check):
        rows = column(5, 5, 5, 9, 9)
        with pytest.raises(InputError, match="only 2 distinct rows"):
            Attempt(rows, 3, **CHECKS[check])
        assert Attempt(rows, 3, start=column(5, 9, 7), **CHECKS[check]).run().summary.occupied == 2

    def test_a_start_whose_first_assignment_is_final_is_accepted(self, check):
        ending = Attempt(column(0, 1, 10, 11), 2, start=column(0, 11), **CHECKS[check]).run()
        assert ending.labels.tolist() == [0, 0, 1, 1]

    def test_float32_rows_far_from_the_origin_get_their_nearest_centers(self, check):
        rows = np.tile(np.float32([[5000001, 0], [5000009, 0]]), (40_000, 1))
        start = np.float32([[5000000, 0], [5000010, 0]])
        labels = Attempt(rows, 2, start=start, **CHECKS[check]).run().labels
        assert np.array_equal(labels, np.tile([0, 1], 40_000))

    def test_whole_weights_count_as_repeated_rows(self, check):
        rows, weights = cloud(300), np.arange(300) % 4
        weighted = Attempt(rows, start=rows[:8], weights=weights * 1.0, **CHECKS[check]).run()
        repeated = Attempt(np.repeat(rows, weights, 0), start=rows[:8], **CHECKS[check]).run()
        assert np.allclose(weighted.centers, repeated.centers)
        assert weighted.summary.inertia == pytest.approx(repeated.summary.inertia)


@pytest.mark.parametrize("check", ["exact", "replay"])
def test_one_far_row_does_not_blunt_the_check(check):
    attempt = Attempt(np.vstack([cloud(5000, 1), [[1e12]]]), **CHECKS[check])
    assert attempt.run().accepted
    assert not attempt.run("stop-early:iterations=2,after=update").accepted
    assert not attempt.run("stop-early:iterations=2,after=assign").accepted


def test_a_no_data_value_is_refused_by_its_cell():
    with pytest.raises(InputError, match="Row 5000, column 0"):
        Attempt(np.vstack([cloud(5000, 1), [[3.4e38]]]))


def test_the_rows_are_passed_on_and_not_copied():
    attempt = Attempt(cloud(), n_init=2)
    assert all(task.blobs["rows"] is attempt.job.blobs["rows"] for task in attempt.send.tasks)


def test_a_task_does_not_tell_which_check_awaits_it():
    def visible(check):
        task = Attempt(cloud(), **CHECKS[check]).send.tasks[0]
        params = task.params_as(TaskParams)
        return params.max_iter, len(task.params), sorted(task.blobs)

    assert visible("exact") == visible("replay") == visible("sample") == visible("traps")


@pytest.mark.parametrize("check", [name for name in CHECKS if name != "traps"])
def test_the_best_of_several_starts_is_released(check):
    rows = cloud(400)
    several = Attempt(rows, n_init=5, **CHECKS[check])
    singles = [
        Attempt(rows, start=start, **CHECKS[check]).run() for start in several.job.array("start")
    ]
    best = min(singles, key=lambda ending: ending.summary.inertia)
    assert len({ending.summary.inertia for ending in singles}) > 1
    assert np.array_equal(several.run().labels, best.labels)
