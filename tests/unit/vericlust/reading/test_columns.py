import numpy as np
import polars as pl
import pytest

from vericlust.reading import (
    Table,
    read_centers,
    read_labels,
    read_table,
    read_weights,
    without_companions,
)
from vericlust.results.sources import Reading
from vericlust_common.errors import InputError

CARDS = """CUST_ID,BALANCE,OPENED,LIMIT,TESTING
C1,40.5,2020-01-31,1000,
C2,NA,01/02/2021,7000,
C3,25,2020-03-01,,
C4,16,2020-04-01,?,
C5,8,2020-05-01,1200,
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.csv").write_text(text)
        return tmp_path / "file.csv"

    return save


def test_text_dates_and_empty_columns_are_left_out_and_named(saved):
    table = read_table(saved(CARDS), missing="drop")
    assert table.columns == ["BALANCE", "LIMIT"]
    assert "CUST_ID (text), OPENED (dates) and TESTING (empty)" in table.notes[0]


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("Customer ID", [100, 101, 102], True),
        ("customerId", [7, 3, 90], True),
        ("ID#", [1, 3, 4], True),
        ("Sample Number", [1, 3, 4], True),
        ("id_client", [9, 3, 4], True),
        ("Number of visits", [9, 3, 4], False),
        ("ticket", range(5, 35), True),
        ("paid", [1, 2, 3], False),
        ("store_id", [1, 1, 2], False),
        ("ticket", [*range(30), 7], False),
    ],
)
def test_a_row_id_is_left_out_unless_it_is_asked_for(saved, name, values, is_id):
    path = saved(f"{name},milk\n" + "".join(f"{value},{value % 3}\n" for value in values))
    assert read_table(path).left_out == ({name: "a row id"} if is_id else {})
    assert read_table(path, columns=["MILK", name]).columns == ["milk", name]


def test_the_only_column_is_never_taken_for_an_id(saved):
    assert len(read_table(saved("\n".join(map(str, range(30))))).rows) == 30


def test_truth_values_and_parts_of_lists_can_be_asked_for(saved, tmp_path):
    assert read_table(saved("a,f\n5,True\n7,FALSE\n"), columns=["f"]).rows.tolist() == [[1], [0]]
    pl.DataFrame({"e": [[1, 2], [3, 4]]}).write_parquet(tmp_path / "lists")
    assert read_table(tmp_path / "lists", columns=["e[1]"]).rows.tolist() == [[2], [4]]


def test_a_misspelled_column_gets_a_suggestion(saved):
    with pytest.raises(InputError, match="no column 'LIMT'; did you mean 'LIMIT'"):
        read_table(saved(CARDS), columns=["LIMT"])


def test_missing_values_are_refused_with_counts_and_the_way_out(saved):
    with pytest.raises(InputError, match=r"BALANCE \(1\) and LIMIT \(2\).*--missing drop.*3 rows"):
        read_table(saved(CARDS))


def test_missing_values_are_dropped_or_filled_on_request(saved):
    assert read_table(saved(CARDS), missing="drop").positions.tolist() == [0, 4]
    filled = read_table(saved(CARDS), missing="median").rows
    assert filled[1:3].tolist() == [[20.5, 7000], [25, 1200]]


def test_a_row_of_missing_values_keeps_its_place_and_an_empty_line_has_none(saved):
    table = read_table(saved("a,b\n1,2\n\nNA,NA\n3,4\n"), missing="drop")
    assert table.kept.tolist() == [True, False, True]


def test_ids_stay_as_they_were_typed(saved):
    table = read_table(saved("zip,a\n007,1\n1e3,2\n"), id_column="ZIP")
    assert (table.ids, table.columns) == (["007", "1e3"], ["a"])


def test_a_dominant_column_is_named_unless_the_columns_are_scaled(saved):
    path = saved("mass,bill,same\n3000,4,0.1\n5000,6,0.1\n4000,5,0.1\n")
    assert "mass dominates" in read_table(path).notes[0]
    scaled = read_table(path, scale="standard")
    assert scaled.notes == []
    np.testing.assert_allclose(scaled.rows.std(axis=0), [1, 1, 0], atol=1e-12)
    np.testing.assert_allclose(scaled.scaling.undo(scaled.rows), read_table(path).rows)


TABLE = Table(np.zeros((3, 2)), ["a", "b"])


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,5\n4,2\n",
        "B,extra,A\n5,9,1\n2,9,4\n",
        "1 5\n4 2\n",
        '"","V1","V2"\n"1",1,5\n"2",4,2\n',
        "cluster,a,b\n0,1,5\n1,4,2\n",
    ],
)
def test_centers_are_matched_by_name_or_else_by_position(saved, text):
    assert read_centers(saved(text), TABLE).tolist() == [[1, 5], [4, 2]]


def test_a_header_of_numbers_is_known_from_the_data(saved):
    table = Table(np.zeros((3, 2)), ["7", "3"])
    assert read_centers(saved("7,3\n1,5\n"), table).tolist() == [[1, 5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,c\n1,5\n", "no column 'b'"),
        ("5,1,9\n2,7,3\n", "3 numeric columns, but the data has 2"),
        ("a,b\n1,\n2,3\n", "center 0 has no finite value for 'b'"),
    ],
)
def test_centers_that_do_not_fit_the_data_are_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_centers(saved(text), TABLE)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("row,cluster,id\n0,1,x\n1,0,y\n2,1,z\n", [1, 0, 1]),
        ("1.0e+00\n0.0e+00\n1.0e+00\n", [1, 0, 1]),
        ('"","x"\n"1",2\n"2",1\n"3",2\n', [2, 1, 2]),
        ("features,prediction\nq,1\nr,0\ns,1\n", [1, 0, 1]),
        (",0\n0,1\n1,0\n2,1\n", [1, 0, 1]),
        ("0\n1\n0\n1\n", [1, 0, 1]),
        ("0\n0\n1\n", [0, 0, 1]),
        ("0\ncat\ndog\ncat\n", ["cat", "dog", "cat"]),
        ('"","x"\n"p",2\n"q",1\n"r",2\n', [2, 1, 2]),
        ("kind\ncat\ndog \ncat\n", ["cat", "dog", "cat"]),
        ("cat\ndog\ncat\n", ["cat", "dog", "cat"]),
        ("group 1\ngroup 2\ngroup 1\n", [1, 2, 1]),
    ],
)
def test_labels_are_read_as_other_tools_write_them(saved, text, labels):
    assert read_labels(saved(text), TABLE).tolist() == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0\n1\n", "2 labels, but the data has 3 rows"),
        ("kind\ncat\ndog\n", "2 labels below the header 'kind'"),
        ("row,cluster\n0,1\n1,\n2,0\n", "row 1 has no label"),
        ("row,cluster\n2,1\n0,0\n1,0\n", "out of order"),
        ("row,cluster\n0,\n1,\n2,\n", "no labels, only the rows' numbers"),
        ("0.5\n1\n1\n", "0.5 is no label"),
        ("kind\nCat\ncat\ndog\n", "'Cat' and 'cat'"),
        ("p,q\n5,1\n2,0\n7,1\n", "none named 'cluster'.*FILE:q"),
    ],
)
def test_doubtful_labels_are_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(saved(text), TABLE)


def test_labels_and_weights_of_dropped_rows_are_dropped_too(saved):
    table = Table(np.zeros((2, 1)), ["a"], kept=np.array([True, False, True]))
    assert read_labels(saved("row,cluster\n0,1\n1,\n2,0\n"), table).tolist() == [1, 0]
    assert read_weights(saved("0.5\n9\n2\n"), table).tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("ID#,a\n3,0.5\n7,1.5\n", ["ID#", "a"], [3, 0.5]),
        ("1,2,3,4,5\n5,1,4,2,2\n", list("12345"), [5, 1, 4, 2, 2]),
        ("1,2,3,4,5\n5,1,4,2,2\n", [f"x{at}" for at in range(5)], [1, 2, 3, 4, 5]),
    ],
)
def test_a_receipts_columns_settle_what_its_release_guessed(saved, text, columns, first):
    table = Reading(columns=columns).read_again(saved(text))
    assert (table.columns, table.rows[0].tolist()) == (columns, first)


def test_a_column_of_mostly_bracketed_losses_is_no_text(saved):
    table = read_table(saved('a,net\n1,(5)\n2,"(1,200.5)"\n3,7\n'))
    assert table.rows[:, 1].tolist() == [-5, -1200.5, 7]


@pytest.mark.parametrize(
    ("header", "added"),
    [("a,b,cluster", "cluster"), ("a,cluster,far", "cluster and far"), ("a,cluster,b", None)],
)
def test_the_columns_of_an_annotated_table_are_pointed_out(header, added, tmp_path):
    (path := tmp_path / "annotated.csv").write_text(f"{header}\n1,0,1\n0,1,0\n")
    notes = without_companions(read_table(path), None, None).notes
    expected = [f"The columns used include {added}"] if added else []
    assert [note.partition(", as from an earlier result")[0] for note in notes] == expected
