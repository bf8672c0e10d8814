import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import RobustScaler, StandardScaler

from vericlust.reading import Scaling, read_table
from vericlust_common.errors import InputError

SKEWED = np.random.default_rng(0).lognormal(3, 2, (200, 3))
LOG = Scaling(np.zeros(1), np.ones(1), log=True)


def scaled(folder, rows, scale):
    np.save(folder / "rows.npy", rows)
    return read_table(folder / "rows.npy", scale=scale)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("robust", RobustScaler().fit_transform(SKEWED)),
        ("log", StandardScaler().fit_transform(np.log1p(SKEWED))),
    ],
)
def test_a_scaling_is_the_usual_one_and_can_be_stored_and_undone(tmp_path, scale, expected):
    table = scaled(tmp_path, SKEWED, scale)
    np.testing.assert_allclose(table.rows, expected, atol=1e-12)
    np.testing.assert_allclose(table.scaling.undo(table.rows), SKEWED, rtol=1e-12)
    for stored in (
        Scaling.from_array(table.scaling.to_array()),
        Scaling.from_dict(json.loads(json.dumps(table.scaling.to_dict()))),
    ):
        assert stored.apply(SKEWED).tobytes() == table.rows.tobytes()


def test_a_column_that_is_mostly_zero_does_not_stay_in_its_units(tmp_path):
    table = scaled(tmp_path, np.array([[0, 7]] * 9 + [[5000, 7]]), "robust")
    np.testing.assert_allclose(table.rows.std(axis=0), [1, 0])


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_the_logarithm_and_its_inverse_are_right_to_the_last_digits(value):
    log = np.copysign(np.log1p(abs(value)), [value])
    np.testing.assert_allclose(LOG.apply(np.array([value])), log, rtol=1e-15)
    np.testing.assert_allclose(LOG.undo(log), np.copysign(np.expm1(abs(log)), log), rtol=1e-15)


@pytest.mark.parametrize("spread", [[0.0], [1.0, 1.0], ["1"]])
def test_a_damaged_scaling_is_refused(spread):
    with pytest.raises(InputError, match="the scaling"):
        Scaling.from_dict({"mean": [0.0], "spread": spread})
