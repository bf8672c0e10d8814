"""A column that repeats the labels would bear out any labels, so it is not data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust.arrays import label_columns
from vericlust.auditing import audit
from vericlust.cli import main
from vericlust_common.errors import InputError

A = [0.0, 0.01, 0.02, 0.03, 0.1, 0.11, 0.12, 0.13]
WRONG = [1, 2, 1, 2, 1, 2, 1, 2]
RIGHT = [1, 1, 1, 1, 2, 2, 2, 2]
RENUMBERED = [70, -5, 70, -5, 70, -5, 70, -5]
WEIGHTS = [9, 1, 2, 3, 4, 5, 6, 70]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Audit a Parquet file of these columns; return the status and all that was printed."""
    monkeypatch.chdir(tmp_path)
    np.save("wrong.npy", WRONG)
    np.save("right.npy", RIGHT)
    np.save("weights.npy", WEIGHTS)

    def run(options, **columns):
        pl.DataFrame(columns).write_parquet("data")
        status = main(["audit", "data", *options.split()])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize("options", ["", "--scale standard", "--weights weights.npy"])
def test_repeats_under_any_name_and_numbering_are_left_out(run, options):
    status, said = run(f"--labels wrong.npy {options}", a=A, group=WRONG, again=RENUMBERED)
    assert status == 1
    assert "Left out group (the labels), again (the labels)" in said.replace(" and ", ", ")
    assert "name it in --columns" in said


@pytest.mark.parametrize("missing", ["drop", "median"])
def test_a_gap_does_not_hide_a_repeat(run, missing):
    status, said = run(
        f"--labels wrong.npy --missing {missing}", a=A, group=[None, *RENUMBERED[1:]]
    )
    assert (status, "group (the labels)" in said) == (1, True)


def test_a_repeat_that_columns_names_is_data_and_the_verdict_says_so(run):
    status, said = run("--labels wrong.npy --columns a,group", a=A, group=WRONG)
    assert (status, "given as data repeats the labels" in said) == (0, True)


@pytest.mark.parametrize("name", ["cluster", "group"])
def test_labels_alone_are_no_data(run, name):
    status, said = run("--labels wrong.npy", text=list("abcdefgh"), **{name: WRONG})
    assert (status, "there is no data column" in said) == (2, True)


def test_labels_and_weights_alone_are_no_data(run):
    status, said = run("--labels data --weights data", cluster=WRONG, weight=WEIGHTS)
    assert (status, "there is no data column" in said) == (2, True)


@pytest.mark.parametrize("options", ["", "--scale standard"])
def test_a_repeat_of_the_weights_is_left_out_under_any_name(run, options):
    status, said = run(f"--labels right.npy --weights weights.npy {options}", a=A, n=WEIGHTS)
    assert (status, "n (the weights)" in said) == (0, True)


@pytest.mark.parametrize("labels", [range(8), [0] * 8])
def test_with_one_cluster_or_one_for_each_row_every_column_stays(run, labels):
    np.save("labels.npy", list(labels))
    status, said = run("--labels labels.npy", a=A, constant=[3] * 8)
    assert (status, "8 rows of 2 columns" in said) == (0, True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_audited_without_its_repeats(frame):
    data = frame({"a": A, "group": RENUMBERED, "n": WEIGHTS})
    verdict = audit(data, WRONG, sample_weight=WEIGHTS)
    assert (verdict.accepted, verdict.centers.shape) == (False, (2, 1))
    assert "group (repeats the labels)" in verdict.finding.statement
    assert audit(data, WRONG, columns=["a", "group"]).accepted
    with pytest.raises(InputError, match="no data column"):
        audit(data[["group"]], WRONG)
    with pytest.raises(InputError, match=r"Left out group .* columns="):
        audit(data, WRONG, np.zeros((2, 3)))
    with pytest.raises(InputError, match="no column 'b'"):
        audit(data, WRONG, columns=["b"])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=4, max_size=12))
def test_a_column_repeats_the_labels_if_its_values_pair_off_with_them(pairs):
    values, labels = np.array(pairs).T
    paired = 1 < len(set(pairs)) == len(set(values)) == len(set(labels))
    assert label_columns(values[:, None], labels) == ([0] if paired else [])
