"""`--format`, `--distances` and `--annotate`, and what the receipt makes of their files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import vericlust
from vericlust import Job, KMeansSpec
from vericlust.reading import ids
from vericlust.results import model_file

DATA = "who,a,b\n=ann,0,0\nbob,NA,1\ncy,6,8\ndee,100,0\neve,100,2\n"
KMEANS = "kmeans data.csv -k 2 --init start.csv --missing drop --id who --out out"
FILES = {"data": DATA, "start": "a,b\n0,0\n100,0\n"}
CENTERS = [[3, 4], [100, 1]]


def names():
    return {path.name for path in Path("out").iterdir()} - {"receipt.json", "report.html"}


def problem():
    return vericlust.verify_receipt("out").problem


def change_parquet(name, *columns):
    pl.read_parquet(Path("out", name)).with_columns(*columns).write_parquet(Path("out", name))


def change_array(name, change):
    np.save(Path("out", name), change(np.load(Path("out", name))))


def change_text(name, old, new):
    path = Path("out", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(params=[2**16, 2], ids=["whole", "in blocks"])
def _blocks(request, monkeypatch):
    monkeypatch.setattr(ids, "BLOCK_IDS", request.param)


@pytest.mark.usefixtures("_blocks")
def test_parquet_holds_typed_columns_and_ids_as_they_were(cli):
    cli(f"{KMEANS} --format PARQUET --distances", **FILES)
    assert pl.read_parquet("out/labels.parquet").to_dict(as_series=False) == {
        "row": [0, 1, 2, 3, 4],
        "cluster": [0, None, 0, 1, 1],
        "distance": [5, None, 5, 1, 1],
        "who": ["=ann", "bob", "cy", "dee", "eve"],
    }
    assert pd.read_parquet("out/centers.parquet").to_dict("list") == {"a": [3, 100], "b": [4, 1]}
    assert vericlust.verify_receipt("out", data="data.csv").compared[0] == "labels.parquet"


@pytest.mark.usefixtures("_blocks")
def test_arrays_have_one_value_for_each_row_of_the_file(cli):
    cli(f"{KMEANS} --format npy --distances", **FILES)
    assert np.load("out/labels.npy").tolist() == [0, -1, 0, 1, 1]
    np.testing.assert_array_equal(np.load("out/distances.npy"), [5, np.nan, 5, 1, 1])
    assert np.load("out/centers.npy").tolist() == CENTERS
    assert Path("out/ids.csv").read_text().split()[:3] == ["row,who", "0,'=ann", "1,bob"]
    found = vericlust.verify_receipt("out", data="data.csv")
    assert set(found.compared) == names() | {"data.csv"}
    assert found.not_covered == ["Not covered: report.html."]


def test_centers_of_a_column_of_lists_are_one_too(cli):
    pl.DataFrame({"e": np.eye(3, dtype=np.float32)}).write_parquet("data.parquet")
    cli("kmeans data.parquet -k 1 --format parquet --out out")
    assert pl.read_parquet("out/centers.parquet").rows() == [([1 / 3] * 3,)]
    assert problem() == ""


@pytest.mark.parametrize("format", ["csv", "parquet", "npy"])
@pytest.mark.parametrize("options", ["--scale log", "--algorithm kmedians", "--weights w.csv"])
def test_every_format_matches_its_receipt_and_its_data(cli, format, options):
    data = DATA.replace("who", "distance")
    command = f"{KMEANS} --format {format} --distances {options}".replace("who", "distance")
    assert cli(command, **FILES | {"data": data, "w": "weight\n1\n2\n3\n4\n5\n"}).status == 0
    found = vericlust.verify_receipt("out", data="data.csv")
    assert (found.problem, found.not_covered) == ("", ["Not covered: report.html."])


@pytest.mark.parametrize(
    ("format", "change", "cause"),
    [
        ("parquet", lambda: change_parquet("labels.parquet", pl.col("cluster") * 0), "the labels"),
        ("parquet", lambda: change_parquet("labels.parquet", pl.col("cluster") + 0.5), "whole"),
        ("parquet", lambda: change_parquet("labels.parquet", pl.col("who").reverse()), "ids"),
        ("parquet", lambda: change_parquet("labels.parquet", pl.col("row") + 1), "in order"),
        ("parquet", lambda: change_parquet("labels.parquet", pl.lit(1).alias("vip")), "columns"),
        ("parquet", lambda: change_parquet("labels.parquet", pl.col("distance") * 2), "inertia"),
        ("parquet", lambda: change_parquet("centers.parquet", pl.col("a") + 1), "centers"),
        ("parquet", lambda: Path("out/centers.parquet").unlink(), "centers.parquet is missing"),
        ("parquet", lambda: Path("out/labels.parquet").write_text("PAR1"), "out"),
        ("npy", lambda: change_array("labels.npy", lambda a: a[[3, 1, 2, 0, 4]]), "the labels"),
        ("npy", lambda: change_array("labels.npy", lambda a: a + 0.25), "one int32"),
        ("npy", lambda: change_array("centers.npy", lambda a: a[::-1]), "the centers"),
        ("npy", lambda: change_array("distances.npy", np.nan_to_num), "just the labelled"),
        ("npy", lambda: change_array("distances.npy", np.negative), "not all distances"),
        ("npy", lambda: np.save("out/outliers.npy", np.ones(5, bool)), "did not write"),
        ("npy", lambda: change_text("ids.csv", "bob", "rob"), "ids.csv does not hold"),
        ("npy", lambda: Path("out/ids.csv").unlink(), "ids.csv is missing"),
        ("npy", lambda: Path("out/centers.npy").write_bytes(b""), "out"),
        ("csv", lambda: change_text("labels.csv", "5.0", "4.0"), "inertia"),
        ("csv", lambda: change_text("labels.csv", "1,,,", "1,,0,"), "just the labelled"),
    ],
)
def test_an_edit_is_noticed_in_every_format(cli, format, change, cause):
    cli(f"{KMEANS} --format {format} --distances", **FILES)
    change()
    assert cause in problem()


def test_distances_that_change_places_take_the_data_to_notice(cli):
    cli(f"{KMEANS} --format npy --distances", **FILES)
    change_array("distances.npy", lambda distances: distances[[3, 1, 2, 0, 4]])
    assert "each row's distance" in vericlust.verify_receipt("out").not_covered[-1]
    assert "not those of the rows" in vericlust.verify_receipt("out", data="data.csv").problem


def test_a_run_removes_the_files_of_the_last_and_spares_the_users_own(cli):
    cli(f"{KMEANS} --format parquet --annotate", **FILES)
    np.save("out/labels.npy", [7])
    cli(KMEANS)
    assert names() == {"labels.csv", "centers.csv", "model.json", "labels.npy"}
    assert "labels.npy" in vericlust.verify_receipt("out").not_covered[0]
    ran = cli(f"{KMEANS} --format npy")
    assert (ran.status, np.load("out/labels.npy").tolist()) == (2, [7])
    assert "did not write out/labels.npy" in ran.err


def test_many_centers_lie_beside_the_model_and_are_covered(cli, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_INLINE_VALUES", 3)
    cli(KMEANS, **FILES)
    assert json.loads(Path("out/model.json").read_text())["centers"]["shape"] == [2, 2]
    assert vericlust.load_model("out").centers.tolist() == CENTERS
    assert "model.npy" in vericlust.verify_receipt("out").compared
    change_array("model.npy", lambda centers: centers + 1)
    assert "model.npy does not hold its centers" in problem()


def test_the_annotated_table_is_the_input_as_typed_with_formulas_as_text(cli):
    data = 'note;x;Cluster\n=1+1;-0,50;a\n"b;c";;b\n-x;007;c\n'
    cli("kmeans data.csv -k 1 --missing drop --annotate --out out", data=data)
    assert Path("out/annotated.csv").read_text().splitlines() == [
        "note;x;Cluster (input);cluster",
        "'=1+1;-0,50;a;0",
        '"b;c";;b;',
        "'-x;007;c;0",
    ]


def test_annotated_parquet_keeps_its_types_across_parts(cli):
    Path("parts").mkdir()
    table = pl.DataFrame(
        {"e": [[0.0, 0], [9, 9], [0, 1]], "day": pl.Series([1, 2, 3], dtype=pl.Date)}
    )
    table[:2].write_parquet("parts/0.parquet")
    table[2:].select("day", "e").write_parquet("parts/1.parquet")
    cli("kmeans parts -k 2 --init start.csv --annotate --out out", start="0,0\n9,9\n")
    assert pl.read_parquet("out/annotated.parquet").equals(
        table.with_columns(cluster=pl.Series([0, 1, 0]))
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("kmeans data.csv -k 1 --format npy", "--format needs --out"),
        ("kmeans data.csv -k 1 --annotate", "--annotate needs --out"),
        ("kmeans @data -k 1 --distances --out out", "result JOB --data FILES --distances"),
        ("result 1 --deployment . --annotate --out out", "name its files with --data"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_job(cli, command, cause):
    ran = cli(command, data="1\n2\n")
    assert (ran.status, "Attempt" in ran.err) == (2, False)
    assert cause in ran.err


def test_python_saves_a_result_with_the_rows_that_it_was_given(tmp_path):
    rows = np.array([[0.0, 0], [6, 8]])
    outcome = vericlust.run(Job(KMeansSpec(k=1), rows))
    assert "distances.npy" in vericlust.save_result(
        outcome, tmp_path, rows, format="npy", distances=True
    )
    assert np.load(tmp_path / "distances.npy").tolist() == [5, 5]
    assert vericlust.verify_receipt(tmp_path, data=rows)
    with pytest.raises(vericlust.InputError, match="other rows"):
        vericlust.save_result(outcome, tmp_path, rows + 1, distances=True)
    with pytest.raises(vericlust.InputError, match="distances needs the job's rows: data"):
        vericlust.save_result(outcome, tmp_path, distances=True)
