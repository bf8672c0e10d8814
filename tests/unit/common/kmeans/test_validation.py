import numpy as np
import pytest
from hypothesis import given

from tests.unit.common.kmeans.reference import jobs
from vericlust_common.errors import InputError
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.validation import check_rows, check_start


def gaussian(rows=5000, columns=3):
    return np.random.default_rng(0).normal(size=(rows, columns))


@given(jobs())
def test_awkward_but_sound_input_is_accepted(job):
    assert np.array_equal(check_rows(job.rows, job.weights), np.abs(job.rows).max(axis=0))
    assert check_start(job.start, len(job.start), job.rows) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "NaN"),
        (-np.inf, "-infinity"),
        (1e200, "overflow"),
        (3.4e38, "missing value"),
        (-3.4e38, "missing value"),
    ],
)
@pytest.mark.parametrize("row", [0, 77_777, 99_999])
def test_a_bad_cell_is_named(value, cause, row):
    rows = gaussian(100_000)
    rows[row, 1] = value
    with pytest.raises(InputError, match=f"Row {row}, column 'north' .*{cause}"):
        check_rows(rows, columns=["east", "north", "up"])


@pytest.mark.parametrize("share", [0.3, 0.7, 0.999])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_no_data_value_is_refused_however_common(share, columns):
    rows = gaussian(columns=columns).astype(np.float32)
    rows[np.random.default_rng(1).random(len(rows)) < share, 0] = -3.4e38
    with pytest.raises(InputError, match=r"column 0 .* -3.4e\+38"):
        check_rows(rows)


@pytest.mark.parametrize("exponent", range(12, 40, 3))
def test_a_far_row_is_refused_or_leaves_the_other_clusters_as_they_were(exponent):
    rows = gaussian(2000, 2)
    joined = np.vstack([rows, [10.0**exponent, 0]])
    try:
        check_rows(joined)
    except InputError:
        assert exponent > 20
        return
    run, alone = lloyd.fit(joined, joined[-8:]), lloyd.fit(rows, rows[-7:])
    assert np.array_equal(run.labels[:-1], alone.labels)
    assert run.centers[:7] == pytest.approx(alone.centers, abs=1e-12)


def test_wide_but_harmless_ranges_are_accepted():
    logits = 40 * gaussian(columns=10)
    softmax = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    nanoseconds = np.c_[1.7e18 + 256 * np.arange(5000), gaussian(columns=1)]
    for rows in softmax, nanoseconds, np.full((9, 2), 3.4e38), np.eye(4, dtype=int):
        assert np.array_equal(check_rows(rows), np.abs(rows).max(axis=0))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.empty((0, 3)), "no rows"),
        (np.empty((3, 0)), "no columns"),
        (np.ones(3), "shape"),
        (np.ones((3, 1), complex), "real numbers"),
        (np.ones((1, 70_000)), "the limit is 65,536"),
        (gaussian() * 1e-170, "underflow"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        check_rows(rows)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 1], "one weight for each"),
        ([1, -1, 1], "row 1"),
        ([1, 1, np.nan], "row 2"),
        ([0, 0, 0], "zero"),
        ([1, 1e-20, 0], "row 1 .* too small"),
    ],
)
def test_unusable_weights_are_refused_with_their_cause(weights, cause):
    with pytest.raises(InputError, match=cause):
        check_rows(gaussian(3), np.array(weights))


def test_a_start_must_fit_and_be_finite():
    with pytest.raises(InputError, match=r"2 rows .* 3 columns .*\(2, 4\)"):
        check_start(np.ones((2, 4)), 2, gaussian())
    with pytest.raises(InputError, match="Row 1, column 0 of the start"):
        check_start(np.array([[0, 0, 0], [np.nan, 0, 0]]), 2, gaussian())
