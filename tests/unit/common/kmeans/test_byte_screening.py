import numpy as np
import pytest
from hypothesis import given, settings

from tests.unit.common.kmeans.reference import jobs, squared_distances
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.kernels import byte_screening, nearest, screening


@pytest.fixture(autouse=True, scope="module")
def in_bytes_whatever_the_shape():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(byte_screening, "pays_off", lambda *_: True)
        yield


@settings(max_examples=200)
@given(jobs(sizes=(1, 65, 400), widths=(1, 3, 33, 130), ks=(1, 5, 64, 150)))
def test_labels_are_exact_and_no_gap_is_overstated(job):
    targets = screening.targets_around(job.start)
    labels, gaps = nearest.label_rows(job.rows, targets, 1)
    squares = squared_distances(job.rows, job.start)
    assert np.array_equal(labels, squares.argmin(axis=1))
    if len(job.start) > 1:
        least, second = np.sqrt(np.sort(squares, axis=1)[:, :2]).T * targets.scale
        assert not (gaps > second - least).any()


def test_rounding_errors_that_all_point_one_way_do_not_hide_the_nearest_center():
    """Each small value rounds to 0, so the rounded products favor the wrong center."""
    rows = np.full((70, 201), 0.0039)
    rows[:, 0] = 1
    centers = np.zeros((5, 201))
    centers[0, 0], centers[1, 1:] = 0.005, 0.004
    assert set(squared_distances(rows, centers).argmin(axis=1)) == {0}
    centers[0, 0] = 0.001
    assert set(squared_distances(rows, centers).argmin(axis=1)) == {1}
    assert set(lloyd.assign(rows, centers)) == {1}


def test_rows_beyond_float32_get_their_nearest_center():
    random = np.random.default_rng(0)
    rows, centers = random.normal(size=(100, 40)), random.normal(size=(30, 40))
    rows[::3] *= 1e60
    rows[1::3] *= 1e-60
    expected = squared_distances(rows, centers).argmin(axis=1)
    assert np.array_equal(lloyd.assign(rows, centers), expected)


@pytest.mark.parametrize("flaw", ["none", "an outlier column", "tight clusters"])
def test_a_long_run_skips_standing_centers_and_ends_as_any_other_kernels(flaw):
    random = np.random.default_rng(1)
    rows = random.normal(size=(5000, 12)) @ random.normal(size=(12, 70))
    if flaw == "an outlier column":
        rows[:, 3] += 5000 * random.integers(2, size=len(rows))
    elif flaw == "tight clusters":
        rows += 1000 * random.normal(size=(3, 70))[random.integers(3, size=len(rows))]
    run, plain = (lloyd.fit(rows, rows[:400], kernel=each) for each in ("quantized", "hamerly"))
    assert run.iterations == plain.iterations > 8
    assert np.array_equal(run.labels, plain.labels)
    assert run.centers.tobytes() == plain.centers.tobytes()


def test_data_that_8_bits_cannot_resolve_is_told_from_a_few_rows():
    rows = np.random.default_rng(2).normal(size=(3000, 128))
    skewed = rows * np.where(np.arange(128) == 3, 1000, 1)
    for data, expected in (rows, True), (rows + 1e7, True), (skewed, False):
        assert nearest.bytes_suffice(data, screening.targets_around(data[:500])) is expected
