"""A study's columns as users give them, and the rows that a site takes from its data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust import InputError
from vericlust.reading import read_table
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
    assert np.array_equal(
        clipped_rows(COLUMNS, read_table(file, missing="drop"), {}).points, expected
    )
    for data in frame, file:
        rows = clipped_rows(COLUMNS, data, {"missing": "drop"})
        assert np.array_equal(rows.points, expected)
        assert rows.clipped == {"age": 0, "bmi": 1}
        with pytest.raises(InputError, match="drop") as refusal:
            clipped_rows(COLUMNS, data, {})
        assert "median" not in str(refusal.value)
    with pytest.raises(InputError, match="nor filled in"):
        clipped_rows(COLUMNS, read_table(file, missing="median"), {})


def test_a_frames_exact_name_counts_first_and_two_alike_are_refused():
    frame = pd.DataFrame({"age": [30], "AGE": [99], " Bmi ": [20]})
    expected = clipped_rows(COLUMNS, [[30, 20]], {}).points
    assert np.array_equal(clipped_rows(COLUMNS, frame, {}).points, expected)
    with pytest.raises(InputError, match="2 columns called 'age'"):
        clipped_rows(COLUMNS, frame.rename(columns={"age": "Age"}), {})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("age,bmi\n30,20\n40,\n", "--missing drop to leave out 1 row"),
        ("age,bmi\n30,\n40,\n", "column 'bmi' is empty"),
        ("age,bmi\n360,20\n480,25\n", "the unit that the study means"),
    ],
)
def test_unusable_rows_are_refused_with_advice_that_a_study_can_take(cli, rows, cause):
    ran = cli("study rehearse rows.csv --columns age=18:100,bmi=12:60", rows=rows)
    assert ran.status == 2
    assert ran.err.strip().endswith(cause)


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
        ("age=18:100;bmi=12:60", "put a comma between them"),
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
