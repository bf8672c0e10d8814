import datetime
import mmap

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xlsxwriter

from vericlust.arrays import as_rows
from vericlust.reading import read_table
from vericlust_common.errors import InputError

ROWS = np.array([[0.1, 2], [3, 1e-12 / 3], [5, 4]])


def test_an_npy_stays_a_memory_map_of_its_own_type(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS.astype(np.float32))
    holder = rows = read_table(tmp_path / "rows.npy").rows
    while isinstance(holder, np.ndarray):
        holder = holder.base
    assert isinstance(holder, mmap.mmap)
    assert rows.dtype == np.float32


def test_columns_of_an_array_are_chosen_by_their_made_up_names(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS.astype(">f4"))
    rows = read_table(tmp_path / "rows.npy", columns=["x1"]).rows
    np.testing.assert_array_equal(rows, ROWS[:, 1:].astype(np.float32), strict=True)


def test_an_npz_gives_its_only_table_or_the_one_named(tmp_path):
    np.savez(tmp_path / "one.npz", X=ROWS, y=[0, 1, 0])
    np.savez(tmp_path / "two.npz", train=ROWS, test=ROWS + 1)
    assert read_table(tmp_path / "one.npz").rows.tolist() == ROWS.tolist()
    assert read_table(tmp_path / "two.npz:test").rows.tolist() == (ROWS + 1).tolist()
    with pytest.raises(InputError, match="train, test; name one"):
        read_table(tmp_path / "two.npz")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"a": 1}]), "Python objects"),
        (np.zeros((2, 2, 2)), r"shape is \(2, 2, 2\)"),
        (np.zeros((0, 2)), "no rows"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.array([[1, 2], [3, np.inf]]), "row 1, column 'x1': the value is infinite"),
    ],
)
def test_an_array_that_is_no_table_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "rows.npy", array)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "rows.npy")


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "xlsx"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    frame = pl.from_numpy(ROWS)
    writers = {"parquet": frame.write_parquet, "xlsx": frame.write_excel}
    writers |= {"npy": lambda to: np.save(to, ROWS), "npz": lambda to: np.savez(to, ROWS)}
    writers[suffix](path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=path.name):
        read_table(path)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Float32, 2)])
def test_a_parquet_column_of_embeddings_is_spread_out(tmp_path, dtype):
    vectors = pl.Series([[1, 2], None, [3, 4]], dtype=dtype)
    day = datetime.date(2024, 1, 1)
    pl.DataFrame({"v": vectors, "day": [day] * 3}).write_parquet(tmp_path / "rows")
    table = read_table(tmp_path / "rows", missing="drop")
    assert (table.columns, table.left_out) == (["v[0]", "v[1]"], {"day": "dates"})
    np.testing.assert_array_equal(table.rows, np.float32([[1, 2], [3, 4]]), strict=True)


def test_embeddings_of_unequal_length_are_refused(tmp_path):
    pl.DataFrame({"v": [[1, 2], [3]]}).write_parquet(tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="row 1, column 'v': a list of 1 values"):
        read_table(tmp_path / "rows.parquet")


@pytest.mark.parametrize("values", [[[1], [2]], [b"\xff", b"a"], [datetime.timedelta(1)] * 2])
def test_a_column_that_is_neither_numbers_nor_text_is_no_id(tmp_path, values):
    pl.DataFrame({"odd": values, "a": [1, 2]}).write_parquet(tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="neither numbers nor text"):
        read_table(tmp_path / "rows.parquet", id_column="odd")


def test_a_workbook_is_read_to_the_last_digit_from_the_sheet_with_the_data(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("Notes").write_column(0, 0, ["n", 7])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "A title")
        sheet.write_row(3, 1, ["id", "day", "a", "b"])
        for position, row in enumerate(ROWS):
            sheet.write_row(4 + position, 1, [f"00{position}", datetime.date(2024, 1, 1), *row])
    table = read_table(path, id_column="id")
    np.testing.assert_allclose(table.rows, ROWS, rtol=1e-15)
    assert (table.columns, table.ids) == (["a", "b"], ["000", "001", "002"])
    assert table.left_out == {"day": "dates"}
    assert read_table(f"{path}:Notes").rows.tolist() == [[7]]
    with pytest.raises(InputError, match="line 5, column 'day'"):
        read_table(path, columns=["day"])


@pytest.mark.parametrize(
    "wrap", [np.array, np.ndarray.tolist, pd.DataFrame, pl.from_numpy, scipy.sparse.csc_array]
)
def test_python_tables_become_rows(wrap):
    np.testing.assert_array_equal(as_rows(wrap(ROWS)), ROWS, strict=True)


def test_an_array_that_fits_is_not_copied():
    column = np.arange(3, dtype=np.float32)
    assert as_rows(column).shape == (3, 1)
    assert np.shares_memory(as_rows(column), column)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pd.DataFrame({"a": [1], "kind": ["x"]}), "column 'kind'"),
        (pl.DataFrame({"a": [1], "day": [datetime.date(2024, 1, 1)]}), "column 'day'"),
        ([[1, 2], [3]], "real numbers"),
        (scipy.sparse.eye(20_000), "sparse matrix of 20,000 by 20,000.*3.0 GiB.*TruncatedSVD"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
    ],
)
def test_python_tables_of_anything_but_numbers_are_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        as_rows(data)
