"""Each format, as its own library writes it."""

import gzip
import io
import json
import os
from pathlib import Path

import laspy
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from vericlust import verify_receipt
from vericlust.arrays import as_rows
from vericlust.reading import read_table
from vericlust.reading.parquet_footer import row_groups
from vericlust_common.errors import InputError

ROWS = np.array([[1.5, 0], [-2, 8], [0, 0.25]])
ARFF = (
    "% About\n\n@RELATION t\n@attribute a real\n@attribute b integer\n@attribute c {0,1}\n@data\n"
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fvecs(rows):
    return b"".join(np.int32(len(row)).tobytes() + np.float32(row).tobytes() for row in rows)


def las(path):
    cloud = laspy.create(point_format=3)
    cloud.header.scales, cloud.header.offsets = [0.25] * 3, [5e6, 0, 0]
    cloud.x, cloud.y, cloud.z = ROWS[:, 0] + 5e6, ROWS[:, 1], np.array([1.0, 2, 3])
    cloud.intensity = [7, 8, 9]
    cloud.write(path)


def lists(rows, path):
    pq.write_table(pa.table({"e": list(rows)}), path)


def text_lists(form):
    cells = [form(row) for row in ROWS]
    return lambda path: pl.DataFrame({"doc": list("abc"), "e": cells}).write_csv(path)


def written(contents):
    return lambda path: Path(path).write_bytes(contents)


OBJECTS = [{"name": "n", "a": a, "b": b} for a, b in ROWS.tolist()]
LINES = "\r\n".join(map(json.dumps, OBJECTS))
WRITERS = {
    "a.fvecs": written(fvecs(ROWS)),
    "a.fvecs.gz": written(gzip.compress(fvecs(ROWS))),
    "a.safetensors": lambda path: save_file({"e": ROWS, "ids": np.arange(3)}, path, {"by": "us"}),
    "csr.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(ROWS)),
    "coo.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.coo_array(ROWS)),
    "a.jsonl": written(f"\ufeff{LINES}\n\n".encode()),
    "a.json": written(json.dumps(OBJECTS, indent=2).encode()),
    "a.arff": written((ARFF + "1.5,0,1\n% A remark\n-2, 8, ?\n{1 0.25}\n").encode()),
    "python-lists.csv": text_lists(lambda row: str(row.tolist())),
    "numpy-lists.csv": text_lists(str),
    os.fsdecode(b"caf\xe9.csv"): written(b"a,b\n1.5,0\n-2,8\n0,0.25\n"),
}


@pytest.mark.parametrize("name", WRITERS, ids=ascii)
def test_a_format_gives_its_rows(name):
    WRITERS[name](name)
    assert read_table(name).rows.tolist() == ROWS.tolist()


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_point_cloud_gives_its_coordinates_and_on_request_the_rest(name):
    las(name)
    assert read_table(name).rows[1].tolist() == [5e6 - 2, 8, 2]
    assert read_table(name, columns=["z", "intensity"]).rows[0].tolist() == [1, 7]


@pytest.mark.parametrize(
    "name", ["a.fvecs", "a.safetensors", "csr.npz", "a.jsonl", "a.las", "a.laz"]
)
def test_a_file_that_was_cut_short_is_refused(name):
    WRITERS.get(name, las)(name)
    Path(name).write_bytes(Path(name).read_bytes()[: -34 if name == "a.las" else -30])
    with pytest.raises(InputError, match=name):
        read_table(name)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.fvecs", fvecs([[1, 2], [3], [4, 5, 6]]), "row 1 is not a vector of 2"),
        ("a.arff", (ARFF + "1,2\n").encode(), "ARFF file: .*line 8"),
        ("a.csv", b'e\n"[1, 2]"\n"[3, 4]"\n"[5 ... 6]"\n', "line 4, column 'e'.*not a list"),
    ],
)
def test_what_a_format_cannot_give_is_named(name, contents, cause):
    Path(name).write_bytes(contents)
    with pytest.raises(InputError, match=cause):
        read_table(name)


def test_a_sparse_matrix_with_an_index_past_its_edge_is_refused():
    fields = {"data": [1.0], "indices": [10**8], "indptr": [0, 1], "shape": [1, 2]}
    np.savez("a.npz", format=b"csr", **fields)
    with pytest.raises(InputError, match="damaged"):
        read_table("a.npz")


def test_bfloat16_becomes_the_same_values_in_float32():
    header = b'{"e":{"dtype":"BF16","shape":[3,2],"data_offsets":[0,12]}}'
    values = ROWS.astype("<f4").view("<u2")[:, 1::2].tobytes()
    Path("a").write_bytes(len(header).to_bytes(8, "little") + header + values)
    np.testing.assert_array_equal(read_table("a").rows, np.float32(ROWS), strict=True)


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(
    "write",
    [lists, lambda rows, to: np.save(to, rows), lambda rows, to: save_file({"e": rows}, to)],
)
def test_float16_is_widened_only_where_its_values_change(write, parts):
    rows = np.float16([*ROWS, [np.nan, 1]])
    for part in range(parts):
        write(rows, f"{part}.npy")
    kept = read_table(".", missing="drop").rows
    np.testing.assert_array_equal(kept, np.tile(rows[:3], (parts, 1)), strict=True)
    assert read_table(".", missing="median").rows.dtype == np.float32
    assert read_table(".", missing="drop", scale="standard").rows.dtype == np.float32
    assert read_table(".", missing="drop", at_least="f8").rows.dtype == np.float64
    assert as_rows(rows) is rows


def test_a_job_on_float16_sends_float16(cli):
    lists(np.random.default_rng(0).normal(size=(50, 4)).astype(np.float16), "a")
    assert cli("kmeans a -k 2 --out result").status == 0
    checked = verify_receipt("result", data="a")
    assert (bool(checked), checked.receipt.inputs["rows"].dtype) == (True, "float16")


def test_names_that_are_patterns_or_no_text_are_only_names(cli):
    Path("data").mkdir()
    for name in (b"data/\xff1", b"data/\xff2"):
        with Path(os.fsdecode(name)).open("wb") as file:
            pq.write_table(
                pa.table({"^a.*$": ROWS[:, 0], "*": ROWS[:, 1], "^t$": list("abc")}), file
            )
    assert read_table("data", columns=["^a.*$"]).rows.ravel().tolist() == [1.5, -2, 0] * 2
    assert cli("kmeans data -k 2 --out result").status == 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(rows=st.integers(1, 200), group=st.integers(1, 200), width=st.integers(1, 40))
def test_the_footer_gives_each_row_groups_rows_and_decoded_size(rows, group, width):
    file = io.BytesIO()
    table = pa.table({"e": [np.zeros(width, "f4")] * rows, "n": np.zeros(rows)})
    pq.write_table(table, file, row_group_size=group)
    counts = [min(group, rows - begin) for begin in range(0, rows, group)]
    assert row_groups(file) == [(count, count * (4 * width + 8)) for count in counts]


def test_pythons_nan_in_json_is_a_missing_value():
    Path("a").write_text('{"who": "NaN \\" NaN", "a": 1.5}\n{"who": "b", "a": NaN}\n')
    table = read_table("a", id_column="who", missing="drop")
    assert (table.rows.tolist(), table.ids) == ([[1.5]], ['NaN " NaN', "b"])
