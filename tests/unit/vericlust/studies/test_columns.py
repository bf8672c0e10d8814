"""A study's columns as users give them, and the rows that a site takes from its data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust import InputError
from vericlust.studies.columns import checked_columns, clipped_rows
from vericlust_common.study.questions import RADIUS

COLUMNS = checked_columns({"age": (18, 100), "bmi": (12, 60)})
LIMITS = st.tuples(st.floats(-1e30, 1e30), st.floats(1e-6, 1e6))


@given(st.lists(LIMITS, min_size=1, max_size=16), st.floats(allow_nan=False, allow_infinity=False))
def test_whatever_the_ranges_and_values_every_row_lies_in_the_ball(limits, value):
    ranges = {str(at): (low, low + (1 + abs(low)) * size) for at, (low, size) in enumerate(limits)}
    corners = np.array(list(ranges.values())).T
    rows = np.vstack([corners, np.full(len(ranges), value)])
    points = clipped_rows(checked_columns(ranges), rows, {}).points
    assert np.linalg.norm(points, axis=1).max() <= RADIUS * (1 + 1e-6)


def test_files_and_frames_give_their_columns_by_name_in_any_order_and_case(tmp_path):
    frame = pd.DataFrame({"note": ["a", "b", "c"], "BMI": [20, 70, None], "Age": [30, 40, 50]})
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    expected = clipped_rows(COLUMNS, [[30, 20], [40, 60]], {}).points
    for data in frame, file:
        rows = clipped_rows(COLUMNS, data, {"missing": "drop"})
        assert np.array_equal(rows.points, expected)
        assert rows.clipped == {"age": 0, "bmi": 1}
        with pytest.raises(InputError, match="drop"):
            clipped_rows(COLUMNS, data, {})


@pytest.mark.parametrize("reading", [{"missing": "median"}, {"scale": "standard"}])
def test_no_row_may_shape_another(reading):
    with pytest.raises(InputError, match="study"):
        clipped_rows(COLUMNS, [[30, 20]], reading)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("age", "is not NAME=LOW:HIGH"),
        ("age=18-100", "is not NAME=LOW:HIGH"),
        ("age=1,5:3", "write decimals with a point"),
        ("age=100:18", "from a low to a higher value"),
        ("age=0:inf", "must lie within"),
        ("age=0:nan", "must lie within"),
        ("age=0:1,Age=0:2", "named twice"),
        (",".join(f"c{at}=0:1" for at in range(17)), "1 to 16 columns"),
        ("age=0:1 --epsilon 0", "epsilon must be"),
    ],
)
def test_bad_terms_are_refused_before_anything_is_made(cli, tmp_path, columns, cause):
    ran = cli(f"study create s --out s --deployment nowhere --columns {columns}")
    assert (ran.status, list(tmp_path.iterdir())) == (2, [])
    assert cause in ran.err


def test_a_rehearsal_finds_clusters_in_the_columns_own_units(cli):
    ages = np.random.default_rng(0).normal(np.repeat([-30, 60], [2000, 1000]), 4)
    ran = cli(
        "study rehearse rows.csv --columns t=-50:90 --json", rows="\n".join(["T", *map(str, ages)])
    )
    assert np.ravel(ran.json["centers"]) == pytest.approx([-30, 60], abs=1.5)
