import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vericlust.reading import Preparation, read_table, sources, stream_rows, stream_sheets
from vericlust_common.errors import InputError

WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "ssv": lambda frame, to: frame.write_csv(to, separator=";", decimal_comma=True),
    "parquet": lambda frame, to: frame.write_parquet(to, row_group_size=7),
    "npy": lambda frame, to: np.save(to, frame.to_numpy()),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(WRITERS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    missing=st.sampled_from(["drop", "median"]),
    scale=st.sampled_from(["none", "standard", "robust", "log"]),
    parts=st.integers(1, 3),
)
def test_batches_hold_the_tables_rows_bit_for_bit(seed, kind, dtype, missing, scale, parts):
    random = np.random.default_rng(seed)
    values = random.normal(5, 9, (60, 3)).astype(dtype)
    values[random.random(values.shape) < 0.2] = np.nan
    frame, id_column = pl.DataFrame(values, list("abc")), None
    if kind != "npy":
        frame, id_column = frame.with_row_index("who"), "who"
    with tempfile.TemporaryDirectory() as folder:
        for at, part in enumerate(frame.iter_slices(60 // parts)):
            WRITERS[kind](part, f"{folder}/{at}.{kind}")
        table = read_table(folder, id_column=id_column, missing=missing, scale=scale)
        done = Preparation(table.columns, table.rows.dtype, missing, table.fills, table.scaling)
        with patch.object(sources, "BATCH_BYTES", 400):
            batches = list(stream_rows(folder, done, id_column=id_column))
            assert sum(len(each.frame) for each in stream_sheets(folder)) == 60
    assert np.concatenate([each.rows for each in batches]).tobytes() == table.rows.tobytes()
    places = [each.first + np.flatnonzero(each.kept) for each in batches]
    assert np.concatenate(places).tolist() == table.positions.tolist()
    assert [id for each in batches for id in each.ids or ()] == list(table.ids or ())


def test_a_column_without_gaps_has_a_median_for_later_rows():
    Path("old").write_text("a,b\n1,10\n2,30\n7,20\n")
    Path("new").write_text("note,B,a\nx,,5\n")
    table = read_table("old", missing="median")
    (batch,) = stream_rows("new", Preparation(table.columns, missing="median", fills=table.fills))
    assert batch.rows.tolist() == [[5, 20]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,c\n1,2\n", "new: it has no column 'b'"),
        ("a,b\n1,2\n3,\n", "line 3, column 'b': the value is missing"),
        ("a,b\n1,inf\n", "line 2, column 'b': the value is infinite"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "it has 2 columns without names, and the model takes 2: a and b"),
        ("a,b\n1,2\n3,oops\n", "'oops' is not a number; .* with --na-values$"),
    ],
)
def test_rows_that_cannot_be_prepared_are_refused_by_name(text, cause):
    Path("new").write_text(text)
    with pytest.raises(InputError, match=cause):
        list(stream_rows("new", Preparation(["a", "b"])))


@pytest.mark.parametrize(("name", "columns"), [("a.npy", ["x0", "x1"]), ("e", ["e[0]", "e[1]"])])
def test_a_wider_array_or_list_is_not_cut_to_fit(name, columns):
    np.save("a.npy", np.eye(3))
    pl.DataFrame({"e": np.eye(3)}).write_parquet("e")
    whole = Preparation(columns, left_out=())
    with pytest.raises(InputError, match="wider than the data"):
        list(stream_rows(name, whole))
    assert next(stream_rows(name, replace(whole, left_out=None))).rows.shape == (3, 2)


def test_the_input_comes_back_as_it_was_typed():
    Path("data").write_text("Title\n\nzip,a,note\n007,1.50,x\n\n010,NA,y\n")
    (sheet,) = stream_sheets("data")
    assert sheet.frame.rows() == [("007", "1.50", "x"), ("010", "NA", "y")]


@pytest.mark.parametrize("size", [1, 7, 50])
def test_a_batch_never_ends_inside_a_quoted_cell_and_lines_keep_their_numbers(monkeypatch, size):
    monkeypatch.setattr(sources, "BATCH_BYTES", size)
    rows = "".join(f'"say ""{at}"",\nthen go",{at}.5\n\n' for at in range(100))
    Path("data").write_text(f"note,a\n{rows}")
    batches = list(stream_rows("data", Preparation(["a"])))
    assert len(batches) > 1
    assert (
        np.concatenate([each.rows for each in batches]).tolist() == read_table("data").rows.tolist()
    )
    Path("data").write_text(f"note,a\n{rows}x,oops\n".replace(",\nthen", ""))
    with pytest.raises(InputError, match="line 202, column 'a': 'oops'"):
        list(stream_rows("data", Preparation(["a"])))


@pytest.mark.parametrize(("name", "columns"), [("a.npy", ["e[0]", "e[1]"]), ("e", ["x0", "x1"])])
def test_an_array_and_a_column_of_lists_stand_for_each_other(name, columns):
    rows = np.array([[1.0, 2], [3, 4]])
    np.save("a.npy", rows)
    pl.DataFrame({"n": [7, 8], "e": rows}).write_parquet("e")
    (batch,) = stream_rows(name, Preparation(columns, left_out=()))
    assert batch.rows.tolist() == rows.tolist()
