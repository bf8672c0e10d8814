"""Small files that stand for huge tables are refused, and never abort the process."""

import gzip
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from scipy import sparse

from vericlust.reading import memory, read_labels, read_table
from vericlust.reading.allowance import Allowance, AllowanceError
from vericlust_common.errors import InputError


def npy_header(shape, descr="<f8"):
    stream = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue() + bytes(64)


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return stream.getvalue()


def parquet(times=1, **columns):
    stream, table = io.BytesIO(), pa.table(columns)
    with pq.ParquetWriter(stream, table.schema, compression="zstd", store_schema=False) as writer:
        for _ in range(times):
            writer.write_table(table)
    return stream.getvalue()


def stray_cell():
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 5])
        sheet.write("XFD1048576", "x")
    return stream.getvalue()


def repeated_cells():
    cells = (
        '<table:table-cell office:value-type="float" office:value="1" {}-columns-repeated="999"/>'
    )
    rows = f'<table:table-row {{}}-rows-repeated="99999">{cells}</table:table-row>'
    table = f'<table:table table:name="a">{rows}</table:table>'.replace("{}", "table:number")
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<a/>", "content.xml": table})


def gibibyte_of_rows():
    return gzip.compress(b"1,2\n" * 2**18) * 2**10


def gigabytes_of_zeros():
    return parquet(100, **dict.fromkeys("abcde", np.zeros(10**6)))


def gigabytes_in_lists():
    return parquet(80, v=pa.ListArray.from_arrays(np.arange(101) * 50_000, np.zeros(5 * 10**6)))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
@pytest.mark.parametrize(
    "build", [stray_cell, repeated_cells, gibibyte_of_rows, gigabytes_of_zeros, gigabytes_in_lists]
)
def test_under_a_cap_a_small_file_of_a_huge_table_is_refused(tmp_path, build):
    (tmp_path / "data").write_bytes(build())
    script = 'ulimit -v 4000000; exec "$0" -m vericlust kmeans data -k 2'
    ran = subprocess.run(
        ["sh", "-c", script, sys.executable],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        # With a thread for each core of a large machine, the libraries alone would pass the cap.
        env=os.environ | {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"},
    )
    assert (ran.returncode, "MB of memory" in ran.stderr) == (2, True), ran.stderr


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 50 * 10**6)


REFUSED = {
    "short rows below wide ones": (
        lambda: (b"1.5," * 999 + b"7\n") * 200 + b"1\n" * 10**5,
        "100,200 by 1,000 cells",
    ),
    "an endless first line": (lambda: b"1," * 2**22, "line 1 is longer"),
    "an endless later line": (lambda: b"a,b\n" + b"1,2\n" * 300 + b"1," * 2**22, "line 302 is"),
    "an endless cell": (lambda: b"a,b\n" + b"1,x\n" * 300 + b"1," + b"x" * 2**25, "line 302 is"),
    "an endless quotation": (
        lambda: b"a,b\n" + b"1,2\n" * 300 + b'1,"' + (b"x" * 1023 + b"\n") * 2**15,
        "quotation mark above line",
    ),
    "a list above many nulls": (lambda: parquet(v=[[0.0] * 9000] + [None] * 9000), "memory"),
    "one long list": (lambda: parquet(v=[np.zeros(70_000)]), "lists of 70,000"),
    "an npz of zeros": (lambda: zipped({"a.npy": npy_header((4,)) + bytes(2**25)}), "memory"),
    "an npz whose header lies": (lambda: zipped({"a.npy": npy_header((2**50, 2))}), "damaged"),
    "an npz of no array": (lambda: zipped({"a.npy": "text"}), "real numbers"),
    "an npy whose header lies": (lambda: gzip.compress(npy_header((2**50, 2))), "damaged"),
    "an npy whose header is cut": (lambda: npy_header((2, 2)).replace(b"}", b"("), "damaged"),
    "no rows of many columns": (lambda: npy_header((0, 10**6)), "1,000,000 columns"),
    "many values of no size": (lambda: npy_header((10**11,), "<U0"), "memory"),
}


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("case", REFUSED)
def test_a_file_past_a_limit_is_refused_by_its_cause(tmp_path, case):
    build, cause = REFUSED[case]
    (tmp_path / "data").write_bytes(build())
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "data")


@pytest.mark.usefixtures("little_memory")
def test_a_long_text_counts_once_for_each_cell_that_shares_it(tmp_path):
    shared = pa.DictionaryArray.from_arrays(np.zeros(10**3, "i4"), ["x" * 10**5])
    (tmp_path / "data").write_bytes(parquet(text=shared, a=np.zeros(10**3)))
    with pytest.raises(InputError, match="memory"):
        read_table(tmp_path / "data")


@pytest.mark.usefixtures("little_memory")
def test_endless_standard_input_is_refused(monkeypatch):
    with Path("/dev/zero").open() as endless:
        monkeypatch.setattr(sys, "stdin", endless)
        with pytest.raises(InputError, match=r"standard input: .* memory"):
            read_table("-")


@pytest.mark.usefixtures("little_memory")
def test_one_long_label_does_not_widen_all_the_others_past_the_limit(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(2000.0))
    pl.DataFrame({"label": ["a"] * 1999 + ["b" * 10**4]}).write_csv(tmp_path / "labels")
    with pytest.raises(InputError, match="labels of up to 10,000 characters"):
        read_labels(tmp_path / "labels", read_table(tmp_path / "rows.npy"))


def sparse_npz():
    sparse.save_npz(stream := io.BytesIO(), sparse.eye(1000, format="csr"))
    return stream.getvalue()


PAST_THE_ALLOWANCE = {
    "gzip": (lambda: [gzip.compress(b"a\n" + b"1.5\n" * 30_000)], "unpacks to more"),
    "zip": (lambda: [zipped({"a.npy": npy_header((20_000,)) + bytes(160_000)})], "unpacks to more"),
    "parquet": (lambda: [parquet(v=np.zeros(100_000))], "the limit is 1 MB"),
    "sparse": (lambda: [sparse_npz()], "with their zeros"),
    "rows of parts": (lambda: [b"a\n" + b"1.5\n" * 8000] * 2, "unpacks to more"),
    "ids of parts": (lambda: [b"id,a\n" + (b"x" * 2000 + b",1.5\n") * 100] * 6, "the ids"),
    "json": (lambda: [b'{"a": 1.5}'], "a process of its own"),
}


@pytest.mark.parametrize("case", PAST_THE_ALLOWANCE)
def test_files_past_an_allowance_are_refused_only_while_it_applies(tmp_path, case):
    build, cause = PAST_THE_ALLOWANCE[case]
    for number, contents in enumerate(build()):
        (tmp_path / str(number)).write_bytes(contents)
    id_column = "id" if "ids" in case else None
    allowance = Allowance(memory=10**6, unpacked=10**5, child_processes=False)
    with allowance.applied(), pytest.raises(AllowanceError, match=cause):
        read_table(tmp_path, id_column=id_column)
    assert read_table(tmp_path, id_column=id_column).rows.size


def test_a_mapped_array_counts_against_an_allowance_once_it_is_copied(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.random.default_rng(0).random((1000, 2)))
    with Allowance(memory=10**4, unpacked=0).applied():
        assert read_table(path).rows.shape == (1000, 2)
        with pytest.raises(AllowanceError, match="a changed copy"):
            read_table(path, scale="standard")
