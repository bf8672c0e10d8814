import gzip
import io
import re
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vericlust.reading import Dialect, delimited, read_table
from vericlust_common.errors import InputError

CLEAN = "name,height,weight\nann,1.5,60\nbob,1.75,1082.25\ncy,-2,71\n"
COUNTS = "".join(f"{100 + 3 * n},{150 - 2 * n}\n" for n in range(12))
WAVES = "".join(
    ",".join(f"{n * m * m % 17 / 20}" for m in range(1, 9)) + "\n" for n in range(1, 14)
)
BANDS = "".join(f"0.{n + 11},0.{90 - n},0.{n + 40}\n" for n in range(12))
ANSWERS = "1,2,3,4,5\n" + "5,1,4,2,2\n3,3,1,5,4\n" * 10
SUMMED = "10,20\n30,40\n50,60\n90,120\n"
ROWS = [[1.5, 60], [1.75, 1082.25], [-2, 71]]


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        path = tmp_path / "data [1].csv"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_table(path, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1082", "1.082"),
    "thousands commas": CLEAN.replace("1082.25", '"1,082.25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\nbob", "\n\n  \n,,\nbob") + ",,\n\n",
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "comments": "# exported 2024-01-01\n# by: us\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "line break in a name": CLEAN.replace("name", '"first\nname"'),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "brackets for a minus": CLEAN.replace("-2", "(2)"),
    "trailing minus": CLEAN.replace("-2", "2-"),
    "row names as R writes them": CLEAN.removeprefix("name,").replace(",", " "),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, form):
    table = read(SAVED[form])
    assert table.columns == ["height", "weight"]
    assert table.rows.tolist() == ROWS


@given(
    rows=arrays(
        np.float64,
        st.tuples(st.integers(2, 6), st.integers(1, 4)),
        elements=st.floats(allow_nan=False, allow_infinity=False),
    ),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    header=st.booleans(),
)
def test_every_number_comes_back_exactly(tmp_path_factory, rows, dialect, header):
    separator, mark = dialect if rows.shape[1] > 1 else ",."
    lines = [[f"{value:.17e}".replace(".", mark) for value in row] for row in rows]
    names = [f"c{position}" for position in range(rows.shape[1])]
    path = tmp_path_factory.getbasetemp() / "exact.txt"
    path.write_text("\n".join(map(separator.join, [names] * header + lines)))
    assert read_table(path).rows.tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("1,2\n1.5,1.8\n5,8\n", ["x0", "x1"], [1, 2]),
        ("1,2,3\n4,5,6\n", ["x0", "x1", "x2"], [1, 2, 3]),
        ("0\n2\n3\n10\n", ["x0"], [0]),
        ("a,5,1\nb,7,2\n", ["x1", "x2"], [5, 1]),
        ("Letter,1,2,3,4,5\nT,2,0,3,4,1\nI,4,1,3,0,2\n", list("12345"), [2, 0, 3, 4, 1]),
        ("1,2\n2,1\n1,1\n4,4\n", ["x0", "x1"], [1, 2]),
        ("0,1\n0.5,2.5\n1.5,7.0\n", ["0", "1"], [0.5, 2.5]),
        (",0,1\n0,0.5,2.5\n1,1.5,7.0\n", ["0", "1"], [0.5, 2.5]),
        (",a,b\n0,5,2\n1,1,7\n", ["a", "b"], [5, 2]),
        ("# a b\n4 2\n3 9\n", ["a", "b"], [4, 2]),
        ("#,a\n1,7\n2,9\n", ["a"], [7]),
        ("p;q;r;s;t;a;b\nu;v;w;x;y;1,5;2,5\n", ["a", "b"], [1.5, 2.5]),
        ("a,text\n7,1 2 3 4\n9,5 6 7 8\n", ["a"], [7]),
        ("0\n6.5\n", ["x0"], [0]),
        ("0,1\n" + "".join(f"{n % 13},{n % 11}\n" for n in range(30)), ["x0", "x1"], [0, 1]),
        ("1990,2001,2005\n1985,1999,1970\n", ["x0", "x1", "x2"], [1990, 2001, 2005]),
        ("0,1\n" + COUNTS, ["0", "1"], [100, 150]),
        ("2019,2020\n" + COUNTS, ["2019", "2020"], [100, 150]),
        ("0,1\n20,1.5\n" + "2.5,3.5\n" * 5, ["0", "1"], [20, 1.5]),
        ("land,2020,2015,2000\nx,5,1,9000\ny,7,2,4\n", ["2020", "2015", "2000"], [5, 1, 9000]),
        (",2010,2015\nx,5,1\ny,7,2\n", ["2010", "2015"], [5, 1]),
        (",0\n0,5\n1,7\n", ["0"], [5]),
        (",0,1\n0,5,1\n1,7,2\n", ["0", "1"], [5, 1]),
        ("My survey, 2024\n\na,b\n4,2\n3,9\n", ["a", "b"], [4, 2]),
        ("My survey, 2024\n\nname,b\nx,2\ny,9\n", ["b"], [2]),
        ("Samples,3\nRate,100\na,b\n4,2\n3,9\n5,5\n", ["a", "b"], [4, 2]),
        ("a,a\n4,2\n3,9\n", ["a", "a (2)"], [4, 2]),
        ("*,^a$\n4,2\n3,9\n", ["*", "^a$ "], [4, 2]),
    ],
)
def test_the_first_row_is_told_for_names_or_data(read, text, columns, first):
    table = read(text)
    assert (table.columns, table.rows[0].tolist()) == (columns, first)


@pytest.mark.parametrize(
    ("text", "cause", "dialect", "first"),
    [
        ("0,1,2\n7,3,5\n", "--header or --no-header", Dialect(header=True), [7, 3, 5]),
        ("0,1,2\n7,3,5\n", "--header or --no-header", Dialect(header=False), [0, 1, 2]),
        (ANSWERS, "--header or --no-header", Dialect(header=False), [1, 2, 3, 4, 5]),
        ("10,20,30,40,50\n7,3,5,60,1\n", "--header or", Dialect(header=True), [7, 3, 5, 60, 1]),
        (SUMMED, "line 4 holds totals.*--keep-totals", Dialect(keep_totals=True), [10, 20]),
        ("n,a\nx,1\nTotal,3\n", "--keep-totals", Dialect(keep_totals=True), [1]),
        ("a;b\n1.234;5\n", "'1.234'.*--decimal", Dialect(decimal=","), [1234, 5]),
        ('a,b\n"1,234",5\n', "'1,234'.*--decimal", Dialect(decimal="."), [1234, 5]),
        ("a\n1,5\n2,5\n", "--decimal comma", Dialect(decimal=","), [1.5]),
        ("x,2020\na,1.5\nb,2.5\n", "--header or", Dialect(header=True), [1.5]),
        ("x,2019,2020\na,1,9000\nb,4,2\n", "--header or", Dialect(header=True), [1, 9000]),
        ("0\n" + "5.5\n" * 12, "--header or", Dialect(header=True), [5.5]),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding", Dialect(encoding="cp1252"), [1, 2]),
        ("a\tb\n1\t2\n".encode("utf-16"), "--encoding utf-16", Dialect(encoding="utf-16"), [1, 2]),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_option_that_settles_it(
    read, text, cause, dialect, first
):
    with pytest.raises(InputError, match=cause):
        read(text)
    assert read(text, dialect=dialect).rows[0].tolist() == first


LONG = "a,b\n" + "1.5,2\n" * 300


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("a,b\n", "a header but no rows"),
        ("a,b\nx,y\nz,w\n", r"no numeric column.*a \(text\)"),
        ("T\n\na,b\n1,2\n\n3,oops\n5,6\n", "line 6, column 'b': 'oops' is not a number"),
        ("name,a\nx,oops\ny,2\nz,3\n", "line 2, column 'a': 'oops'"),
        (LONG + "7,oops\n", "line 302, column 'b': 'oops'"),
        (LONG + "7,8,9\n", "line 302 has 3 cells"),
        (LONG + '7,"8\n1,2\n', "line 30"),
        (LONG + "7,1e999\n", "line 302, column 'b': the value is infinite"),
        (LONG.encode() * 2000 + b"7,\xe9\n", "not UTF-8"),
        ("a;b\n1,5;2,5\n3,5;4.25\n", "'4.25' is not a number with the decimal mark ','"),
        ("a,b\n1,5,2\n3,5,4\n", "names 2 columns, but the rows have 3"),
        ("n,a\nx,1\ny,2\nTotal,3\n", "line 4 holds totals"),
        ("a,b\n$5,1\n$7,2\n", r"column 'a' holds values such as '\$5'"),
        ("a,b\n5 kg,1\n7 kg,2\n", "remove the units"),
        ("[[1, 2], [3, 4]]", "JSON without objects"),
        (gzip.compress(LONG.encode(), mtime=0)[:-9], "ended before"),
        ("1," * 60_000 + "1\n", "save it as NPY"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_broken_file_is_refused_by_name_and_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"data \[1\].csv: .*{cause}"):
        read(text)


@pytest.mark.parametrize("first", ["1;2", "1;NA"])
def test_a_decimal_comma_far_down_is_noticed(read, first):
    table = read(f"a;b\n{first}\n" + "1;2\n" * 300 + "1;2,500\n", missing="drop")
    assert table.rows[-1].tolist() == [1, 2.5]


def test_a_thousands_point_far_down_is_no_decimal_mark(read):
    assert read("a;b\n" + "1,5;2\n" * 300 + "1;2.500\n").rows[-1].tolist() == [1, 2500]


@pytest.mark.parametrize(
    ("scale", "rows"),
    [
        ("443,490,560", BANDS),
        ("1100.5,1050.25,990.75", BANDS),
        ("0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8", WAVES),
        ("0.01,0.02,0.05,0.1,0.2,0.5,0.7,0.8", WAVES),
    ],
    ids=["bands", "falling", "times", "doses"],
)
@pytest.mark.parametrize("spelling", [{}, {ord(","): ";", ord("."): ","}])
def test_a_scale_above_the_columns_is_never_taken_for_a_row(read, scale, rows, spelling):
    with pytest.raises(InputError, match="--header or --no-header"):
        read(f"{scale}\n{rows}".translate(spelling))
    named = read(f"{scale}\n{rows}".translate(spelling), dialect=Dialect(header=True))
    assert named.rows.tolist() == read(rows).rows.tolist()


def test_rows_that_all_rise_are_data(read):
    rows = np.sort(np.random.default_rng(0).random((30, 9)), axis=1)
    assert len(read("\n".join(",".join(map(str, row)) for row in rows)).rows) == 30


def test_guesses_about_the_first_lines_are_named(read):
    assert "line 1 for column names" in read("0,1\n0.5,2.5\n1.5,3.5\n").notes[0]
    assert "Skipped 'Survey 2024' above" in read(SAVED["title"]).notes[0]


def test_a_file_without_a_header_says_that_its_first_line_is_data(read):
    assert "Read line 1 as data" in read("7,3\n1,5\n").notes[0]


def test_with_decimal_commas_only_quoted_cells_are_separated_by_commas(read):
    comma = Dialect(decimal=",")
    assert read("10,13\n9,5\n", dialect=comma).rows.tolist() == [[10.13], [9.5]]
    assert read('"1,5",3\n"2,5",4\n', dialect=comma).rows.tolist() == [[1.5, 3], [2.5, 4]]


@pytest.mark.parametrize("name", ["", "All", "Total"])
@pytest.mark.parametrize("footer", ["", "Source: us,,\n", "Mean,2.4,4\n"])
def test_a_row_of_totals_is_refused_whatever_its_name_and_footer(read, name, footer):
    with pytest.raises(InputError, match="line 6 holds totals"):
        read(f"n,a,b\np,1.5,2\nq,2,\nr,4,7\ns,2,3\n{name},9.5,12\n{footer}", missing="drop")


@pytest.mark.parametrize(
    "text", ["0,0\n0,1\n10,0\n10,1\n", "1\n2\n3\n4\n10\n", "3\n-2\n4\n-5\n1\n1\n2\n"]
)
def test_a_last_row_that_is_a_sum_by_chance_is_data(read, text):
    assert len(read(text).rows) == text.count("\n")


@pytest.mark.parametrize("last", ["3 4\n", "3  4\n", " 3 4\n", "3 4 \n", "3 4 ", "3\t4", "3 4\r\n"])
def test_uneven_spacing_far_down_shifts_no_column(read, last):
    table = read("a b\n" + "1.5 2\n" * 50_000 + last)
    assert table.rows[-2:].tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("missing", ["drop", "median"])
def test_a_line_of_units_or_a_footnote_is_never_filled_in_as_a_row(read, missing):
    table = read(CLEAN.replace("\n", "\n-,-,-\n", 1) + "Source: us\n", missing=missing)
    assert (table.rows.tolist(), table.positions.tolist()) == (ROWS, [1, 2, 3])


def test_very_long_lines_are_read(read):
    assert read(("0." + "5" * 200 + ",") * 999 + "1\n").rows.shape == (1, 1000)


def test_an_empty_cell_between_tabs_does_not_shift_its_neighbors(read):
    table = read("a\tb\tc\n1\t5\t2\n" + "3\t\t4\n" * 30, missing="median")
    assert table.rows[-1].tolist() == [3, 5, 4]


def test_standard_input_is_read_like_a_file(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read_table("-").rows.tolist() == ROWS


@given(st.text(alphabet='01,;. \t\n\r"a#-', max_size=40))
def test_no_text_crashes_the_reader(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        rows = read_table(path).rows
    except InputError:
        return
    assert rows.size
    assert np.isfinite(rows).all()


@pytest.mark.parametrize(
    "contents",
    ["x^2,b\n1,5\n7,3\n", 'a,b,c\r1,5,"p\nq"\r7,3,r\r', "Title\r\r\na,b\r\r\n1,5\r\r\n7,3\r\r\n"],
)
def test_a_start_like_zlibs_and_mixed_line_endings_are_read(read, contents):
    assert read(contents).rows.tolist() == [[1, 5], [7, 3]]


@pytest.mark.filterwarnings("error")
def test_infinities_in_a_row_are_named_without_a_warning(read):
    with pytest.raises(InputError, match="line 3, column 'a': the value is infinite"):
        read("a\n1\n" + "1e999\n" * 20)


ODD_CELLS = ["", " ", " 7", "7 ", "+1", ".5", "5.", "-0", "1e999", "nan", "NA", "0x1", "1_0", "a b"]
numbers = st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.integers().map(str)
odd_rows = st.lists(numbers | st.sampled_from([*ODD_CELLS, '"a"', "1,5", "é"]), max_size=4)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(numbers | st.sampled_from(ODD_CELLS), min_size=3, max_size=3), max_size=4),
    st.lists(odd_rows, max_size=1),
    st.sampled_from(",;\t "),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([3, 210]),
)
def test_a_small_file_has_the_cells_that_it_would_as_a_large_one(rows, odd, separator, end, plain):
    lines = [["a", "b", "c"], *[["1.5", "2", "3"]] * plain, *rows, *odd]
    text = "".join(separator.join(line) + end for line in lines).encode()

    def cells():
        try:
            (sheet,) = delimited.read_delimited(text, Dialect(), None)
        except InputError as error:
            return str(error)
        return repr(sheet.frame.rows()), sheet.lines.to_list(), sheet.decimal, sheet.notes

    small = cells()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_SPLIT_BYTES", 0)
        assert small == cells()
