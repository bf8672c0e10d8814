import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.cluster import KMeans

from tests.unit.common.kmeans.reference import jobs, make_rows, plain_lloyd, squared_distances
from vericlust_common.errors import InputError
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.paths import Path
from vericlust_common.kmeans.statistics import inertia


def column(*values):
    return np.array(values, float)[:, None]


def assert_same(run, other):
    assert run.iterations == other.iterations
    assert np.array_equal(run.labels, other.labels)
    assert run.centers.tobytes() == other.centers.tobytes()


@settings(max_examples=250)
@given(jobs())
def test_every_kernel_matches_plain_lloyd_bit_for_bit(job):
    labels, centers, iterations = plain_lloyd(*job)
    for kernel in lloyd.KERNELS:
        run = lloyd.fit(job.rows, job.start, weights=job.weights, kernel=kernel)
        assert run.converged
        assert run.iterations == iterations
        assert np.array_equal(run.labels, labels)
        assert np.array_equal(run.centers, centers)


@settings(max_examples=60)
@given(jobs(sizes=(900, 6000), widths=(1, 2, 3, 5, 70), ks=(4, 33, 130)))
def test_bounds_never_skip_a_row_that_should_move(job):
    for kernel in lloyd.KERNELS:
        passes = []
        options = {"weights": job.weights, "max_iter": 40, "kernel": kernel}
        lloyd.fit(
            job.rows, job.start, on_pass=lambda moves, _, to=passes: to.append(moves), **options
        )
        path, centers = Path.of(passes), job.start
        for count in range(1, len(path) + 1):
            labels = path.applied_to(None, len(job.rows), count)
            assert np.array_equal(labels, lloyd.assign(job.rows, centers))
            centers = lloyd.fit(job.rows, centers, weights=job.weights, max_iter=1).centers


@given(jobs(sizes=(1, 65, 700), widths=(1, 3, 16, 130, 270), ks=(1, 5, 6, 64)))
def test_assign_gives_the_lowest_of_the_nearest_centers(job):
    expected = squared_distances(job.rows, job.start).argmin(axis=1)
    assert np.array_equal(lloyd.assign(job.rows, job.start), expected)


@pytest.mark.parametrize("width", [40, 256, 301, 1030])
def test_no_center_is_lost_in_a_short_last_group_of_any_length(width):
    rows = np.random.default_rng(width).normal(size=(70, width))
    for k in range(1, 15):
        labels, centers, iterations = plain_lloyd(rows, rows[:k], None)
        for kernel in lloyd.KERNELS:
            run = lloyd.fit(rows, rows[:k], kernel=kernel)
            assert_same(run, lloyd.Run(labels, centers, iterations, True, None))


def test_centers_at_the_same_true_distance_are_told_apart_by_summing_left_to_right():
    random = np.random.default_rng(0)
    centers = random.permuted(np.tile(random.normal(size=40), (30, 1)), axis=1)
    rows = random.normal(size=(200, 1)) * np.ones(40)
    expected = squared_distances(rows, centers).argmin(axis=1)
    assert len(set(expected)) > 1
    assert np.array_equal(lloyd.assign(rows, centers), expected)


def test_assign_copes_with_rows_far_beyond_the_centers():
    rows, centers = column(1e100, -1e100, 3, 1e9, -1e-300), column(1e-9, 3e-9, 2e-9)
    expected = squared_distances(rows, centers).argmin(axis=1)
    assert np.array_equal(lloyd.assign(rows, centers), expected)


@pytest.mark.parametrize(("shape", "k"), [((3000, 2), 90), ((2000, 12), 9), ((900, 140), 24)])
def test_labels_equal_scikit_learns_on_continuous_data(shape, k):
    random = np.random.default_rng(k)
    rows, weights = random.normal(size=shape), random.uniform(0.1, 3, shape[0])
    peer = KMeans(k, init=rows[:k], n_init=1, tol=0).fit(rows, sample_weight=weights)
    run = lloyd.fit(rows, rows[:k], weights=weights)
    assert np.array_equal(run.labels, peer.labels_)
    assert run.iterations == peer.n_iter_
    assert inertia(rows, run.labels, run.centers, weights) == pytest.approx(peer.inertia_)


@pytest.mark.parametrize("kernel", lloyd.KERNELS)
@pytest.mark.parametrize("texture", ["smooth", "ties"])
def test_threads_and_row_order_change_nothing(kernel, texture):
    random = np.random.default_rng(1)
    rows, weights = make_rows(random, texture, (110_000, 3)), random.lognormal(size=110_000)
    options = {"max_iter": 12, "kernel": kernel}
    run = lloyd.fit(rows, rows[:40], weights=weights, max_iter=12)
    assert_same(lloyd.fit(rows, rows[:40], weights=weights, threads=3, **options), run)
    backwards = lloyd.fit(rows[::-1], rows[:40], weights=weights[::-1], threads=2, **options)
    assert backwards.centers.tobytes() == run.centers.tobytes()
    assert np.array_equal(lloyd.assign(rows, rows[:40], 3), lloyd.assign(rows, rows[:40]))


def test_the_form_of_the_array_changes_nothing(tmp_path):
    rows = np.random.default_rng(2).normal(5e6, 100, (500, 5)).astype(np.float32)
    np.save(tmp_path / "rows.npy", rows)
    run = lloyd.fit(rows.astype(float), rows[:7])
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    for form in rows, mapped, np.asfortranarray(rows), rows.astype(">f8"):
        assert_same(lloyd.fit(form, rows[:7]), run)


@pytest.mark.parametrize("offset", [0, 5e6])
def test_far_away_clusters_leave_the_others_bit_for_bit(offset):
    random = np.random.default_rng(3)
    rows, far = random.normal(offset, 1, (2000, 3)), random.normal(offset + 1e4, 9, (3000, 3))
    alone = lloyd.fit(rows, rows[:8])
    joined = lloyd.fit(np.vstack([rows, far]), np.vstack([rows[:8], far[:2]]))
    assert np.array_equal(joined.labels[:2000], alone.labels)
    assert joined.centers[:8].tobytes() == alone.centers.tobytes()


def test_a_far_row_does_not_stop_the_run_early():
    rows = column(0, 2, 3, 10, 11, 5000)
    run = lloyd.fit(rows, column(0, 2, 5000))
    assert run.centers.ravel().tolist() == [5 / 3, 10.5, 5000]
    assert inertia(rows, run.labels, run.centers) == pytest.approx(31 / 6)


@pytest.mark.parametrize(
    ("rows", "start", "centers"),
    [((0, 1, 10, 11), (0, 10, 100), [0.5, 10.5, 100]), ((5, 5, 5, 9, 9), (5, 9, 7), [5, 9, 7])],
)
def test_an_empty_cluster_keeps_its_center(rows, start, centers):
    run = lloyd.fit(column(*rows), column(*start))
    assert run.centers.ravel().tolist() == centers
    assert (run.iterations, set(run.labels)) == (2, {0, 1})


def test_float32_rows_at_a_large_offset_get_their_nearest_centers():
    rows = np.tile(np.float32([[5000001, 0], [5000009, 0]]), (40_000, 1))
    labels = lloyd.assign(rows, np.float32([[5000000, 0], [5000010, 0]]))
    assert np.array_equal(labels, np.tile([0, 1], 40_000))


def test_a_capped_run_is_converged_only_if_its_last_pass_changed_nothing():
    rows = np.random.default_rng(4).normal(size=(400, 2))
    full = lloyd.fit(rows, rows[:5])
    assert lloyd.fit(rows, rows[:5], max_iter=full.iterations - 1).converged
    assert not lloyd.fit(rows, rows[:5], max_iter=full.iterations - 2).converged


@pytest.mark.parametrize("max_iter", [1, 4])
def test_a_capped_run_ends_as_scikit_learns_does(max_iter):
    rows = np.random.default_rng(4).normal(size=(400, 2))
    peer = KMeans(5, init=rows[:5], n_init=1, tol=0, max_iter=max_iter).fit(rows)
    run = lloyd.fit(rows, rows[:5], max_iter=max_iter)
    assert run.iterations == max_iter
    assert np.array_equal(run.labels, peer.labels_)
    assert np.array_equal(run.labels, lloyd.assign(rows, run.centers))
    assert run.centers == pytest.approx(peer.cluster_centers_)


def test_arrays_that_do_not_fit_are_refused_before_a_kernel_reads_them():
    rows = np.zeros((4, 2))
    with pytest.raises(InputError, match="do not fit"):
        lloyd.fit(rows, np.zeros((2, 3)))
    with pytest.raises(InputError, match="do not fit"):
        lloyd.fit(rows, rows[:2], weights=np.ones(3))
    with pytest.raises(InputError, match="between 0 and 1"):
        inertia(rows, np.array([0, 1, 2, 0]), rows[:2])
