"""Data in several files reads as the one file that holds all their rows."""

import gzip
import tempfile
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vericlust import InputError, UnfinishedError, verify_receipt
from vericlust.reading import parts, read_table

WRITERS = {"csv": pl.DataFrame.write_csv, "parquet": pl.DataFrame.write_parquet}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**texts):
    Path("data").mkdir(exist_ok=True)
    for name, text in texts.items():
        Path("data", f"{name}.csv").write_text(text)


def numbered(*names):
    """Each file holds one row, of its position among the names."""
    for position, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"a\n{position}.5\n")


def positions(data):
    return read_table(data).rows[:, 0].astype(int).tolist()


def all_that_was_read(data, **options):
    try:
        table = read_table(data, **options)
    except InputError as error:
        return type(error)
    scaling = None if table.scaling is None else table.scaling.to_array().tobytes()
    masks = [None if mask is None else mask.tolist() for mask in (table.kept, table.filled)]
    rows = table.rows.dtype, table.rows.shape, table.rows.tobytes()
    return rows, table.columns, table.left_out, table.ids, scaling, masks


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(2, 60),
    kind=st.sampled_from(["csv", "csv", "parquet"]),
    extras=st.sets(st.sampled_from(["serial", "user_id", "group_id", "gappy", "void", "who"])),
    dtype=st.sampled_from([np.float32, np.float64]),
    missing=st.sampled_from(["refuse", "drop", "median", "median"]),
    scale=st.sampled_from(["none", "standard"]),
    choose=st.booleans(),
)
def test_parts_read_as_the_concatenated_file(
    seed, count, kind, extras, dtype, missing, scale, choose
):
    random = np.random.default_rng(seed)
    values = random.normal(size=(3, count)).astype(dtype)
    values[2, random.random(count) < 0.4] = np.nan
    columns = {
        "serial": np.arange(count) + 7,
        "user_id": random.permutation(count) + 2**60,
        "group_id": random.integers(5, 8, count) * 2,
        "gappy": pl.Series(values[2], nan_to_null=True),
        "void": pl.Series([None] * count, dtype=pl.Float64),
        "who": [f"C{number:03}" for number in range(count)],
    }
    if kind == "parquet":  # Text takes a process of its own for each file.
        extras = extras - {"who"}
    frame = pl.DataFrame({"a": values[0], "b": values[1]} | {e: columns[e] for e in sorted(extras)})
    options = {"missing": missing, "scale": scale}
    if choose:
        options |= {
            "columns": [*extras & {"gappy"}, "b"],
            "id_column": next(iter(extras & {"who"}), None),
        }
    cuts = [0, *np.sort(random.integers(1, count + 1, random.integers(1, 6))), count]
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[kind](frame, f"{folder}/whole")
        for at, (begin, end) in enumerate(pairwise(cuts)):
            order = random.permutation(frame.columns).tolist() if at else frame.columns
            WRITERS[kind](frame[int(begin) : int(end)].select(order), f"{folder}/part-{at * 4}")
        whole = all_that_was_read(f"{folder}/whole", **options)
        assert all_that_was_read(f"{folder}/part-*", **options) == whole
    assert whole is not InputError or "gappy" in extras


def test_arrays_of_two_precisions_join_in_the_finer():
    rows = np.random.default_rng(0).random((9, 3))
    np.save("a.npy", np.asfortranarray(rows[:4], np.float32))
    np.savez("b.npz", rows[4:])
    expected = np.concatenate([rows[:4].astype(np.float32), rows[4:]])
    assert np.array_equal(read_table(["a.npy", "b.npz"]).rows, expected)


def test_a_folder_or_a_glob_is_in_natural_order_and_named_files_in_the_order_given():
    names = ["d/day=2/p-9.csv", "d/day=2/p-10.csv", "d/day=10/p-1.csv", "d/z.csv"]
    numbered(*names)
    assert positions("d") == positions("d/**") == positions("d/**/*.csv") == [0, 1, 2, 3]
    assert positions("d/day=*") == [0, 1, 2]
    assert positions([names[3], "d/day=2"]) == [3, 0, 1]


def test_sparks_markers_checksums_and_empty_parts_are_passed_over():
    write(part0="", part1="a,b\n", part2="a,b\n1.5,2\n", _SUCCESS="done")
    Path("data/.part2.csv.crc").write_bytes(b"\xff\xfe")
    Path("data/part3.csv.gz").write_bytes(gzip.compress(b"b,a\n4,3.5\n"))
    pl.DataFrame(schema={"a": pl.Float64, "b": pl.Float64}).write_parquet("data/part4.parquet")
    table = read_table("data")
    assert table.rows.tolist() == [[1.5, 2], [3.5, 4]]
    assert "Found no rows in part0.csv, part1.csv and part4.parquet." in table.notes


@pytest.mark.parametrize("order", [1, -1])
def test_letter_case_and_a_trailing_separator_are_no_disagreement(order):
    write(p1="a,b\n1.5,2\n", p2="A,B,\n3.5,4,\n")
    table = read_table(["data/p1.csv", "data/p2.csv"][::order])
    assert table.rows.tolist() == [[1.5, 2], [3.5, 4]][::order]


def test_an_index_that_starts_afresh_in_each_part_is_no_data():
    write(p1=",a\n0,1.5\n1,7\n2,3\n", p2=",a\n0,4\n1,9\n")
    table = read_table("data")
    assert (table.columns, table.left_out) == (["a"], {"index": "a row id"})


def test_columns_of_lists_join_beside_their_ids():
    for at in range(2):
        frame = pl.DataFrame({"id": [2 * at, 2 * at + 1], "e": np.full((2, 3), at, np.float32)})
        frame.write_parquet(f"{at}.parquet")
    table = read_table("*.parquet")
    assert (table.rows.dtype, table.rows.sum(axis=1).tolist()) == (np.float32, [0, 0, 3, 3])
    assert table.left_out == {"id": "a row id"}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            "a,c\n1,2\n",
            "data/p2.csv: its columns are not those of data/p1.csv: it lacks 'b', and adds 'c'",
        ),
        (
            "a,b\n1,red\n2,blue\n",
            "p2.csv: its column 'b' holds text, but that of data/p1.csv holds numbers",
        ),
        ("1.5,2.5\n3.5,4.5\n", "p2.csv: it does not name its columns, and data/p1.csv does"),
        ("a;b\n1,5;2,5\n", "data/p2.csv has decimal commas, and data/p1.csv seems to have"),
        ("a,b\n1,2\n3,\n", "missing in b .1., first on line 3 of data/p2.csv"),
        ("a,b\n1,inf\n", "line 2 of data/p2.csv, column 'b': the value is infinite"),
        ("a,b\n10,20\n30,40\n50,60\n90,120\n", "p2.csv: line 5 holds totals"),
    ],
)
def test_a_part_that_does_not_fit_is_refused_by_name(second, message):
    write(p1="a,b\n1.5,2\n3,4\n", p2=second)
    with pytest.raises(InputError, match=message):
        read_table("data")


def test_with_named_columns_the_others_may_differ():
    write(p1="a,b\n1.5,2\n", p2="c,A\nred,3.5\n")
    assert read_table("data", columns=["a"]).rows.tolist() == [[1.5], [3.5]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("data/*.npy", r"data/\*.npy: there is no data file there"),
        ("empty", "empty: there is no data file there"),
        (["data", "./data/p1.csv"], "p1.csv is among the data twice"),
        ("delta", "delta: it is a Delta or Hudi table"),
        ("many", "over 3 parts"),
        ("@name", "a dataset's rows stay with its deployment"),
    ],
)
def test_paths_that_give_no_table_are_refused_by_name(data, message, monkeypatch):
    monkeypatch.setattr(parts, "MAX_PARTS", 3)
    numbered("data/p1.csv", "empty/_SUCCESS", "delta/_delta_log/0.json", "delta/p.csv")
    numbered(*(f"many/{at}" for at in range(4)))
    with pytest.raises(InputError, match=message):
        read_table(data)


def test_filling_and_scaling_parts_takes_far_less_memory_than_their_rows():
    rows = np.random.default_rng(0).random((20_000, 128), np.float32)
    rows[::7, 3] = np.nan
    for at in range(8):
        np.save(f"{at}.npy", rows)
    tracemalloc.start()
    try:
        table = read_table("*.npy", missing="median", scale="standard")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.rows.nbytes / 3


def test_a_full_temporary_folder_is_named(monkeypatch):
    numbered("data/1", "data/2")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(UnfinishedError, match="No space left on device; set TMPDIR"):
        read_table("data")


def test_a_job_an_audit_and_a_receipt_all_take_parts(cli):
    rows = np.random.default_rng(0).random((90, 2))
    np.savez("whole.npz", X=rows, other=rows[:5])
    for at in range(3):
        np.savez(f"p{at}.npz", X=rows[30 * at : 30 * at + 30], other=rows[:5])
    assert cli("kmeans whole.npz:X -k 3 --scale standard --out one").status == 0
    ran = cli("kmeans p*.npz:X -k 3 --scale standard --out parts")
    assert "Joined 3 parts, from p0.npz to p2.npz." in ran.err
    for name in ("labels.csv", "centers.csv"):
        assert Path("parts", name).read_text() == Path("one", name).read_text()
    assert cli("receipt one --data p0.npz --data p[12].npz").status == 0
    assert cli("receipt parts --data p[12].npz --data p0.npz").status == 1
    assert verify_receipt("parts", data=[Path(f"p{at}.npz") for at in range(3)])
    audit = "audit p0.npz:X p1.npz:X p2.npz:X --labels one/labels.csv --scale standard"
    assert cli(audit).status == 0


def test_results_are_not_written_among_the_parts(cli):
    numbered("data/1", "data/2")
    ran = cli("kmeans data -k 1 --out data/result")
    assert (ran.status, "whose files are the data" in ran.err) == (2, True)
