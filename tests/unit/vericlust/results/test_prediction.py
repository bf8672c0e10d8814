"""model.json, `vericlust predict` and `load_model`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import vericlust
from tests.paths import STORED
from vericlust import InputError
from vericlust.results.measures import far_limit

DATA = "who,age,pay\nann,20,1000\nbob,22,\ncy,24,3000\ndee,60,1500\neve,62,2000\nfay,64,2500\n"
KMEANS = (
    "kmeans data.csv -k 2 --init start.csv --id who --missing median --scale standard --out out"
)
JOBS = [
    *("--metric cosine", "--metric cosine --shards 2", "--metric cosine --algorithm kmedoids"),
    *("--metric cosine --max-iter 1", "--tol 0.1", "--tol 0.1 --shards 2"),
    *("", "--n-init 3", "--max-iter 1", "--shards 2", "--shards 2 --max-iter 2"),
    *("--algorithm kmedians", "--algorithm kmedoids", "--algorithm kmedians --max-iter 1"),
    *("--check sample", "--check replay", "--check traps --theta 2", "--weights weights.npy"),
    *("--check steps --max-iter 2", "--check traps --theta 2 --max-iter 3"),
]


@pytest.fixture
def fitted(cli):
    assert cli(KMEANS, data=DATA, start="age,pay\n22,2000\n62,2000\n").status == 0
    return cli


def clusters(ran):
    return [line.split(",")[1] for line in ran.out.splitlines()[1:]]


def save(table, form):
    """Write a table in one of the forms that users have, and return how to name and read it."""
    shutil.rmtree("parts", ignore_errors=True)
    numbers = table.drop("who")
    if form in ("float32", "float16"):
        np.save("data.npy", np.asfortranarray(numbers.to_numpy().astype(form)))
        return "data.npy", ""
    if form == "lists":
        lists = pl.concat_list(numbers.columns).cast(pl.List(pl.Float32)).alias("e")
        table.select("who", lists).write_parquet("data.parquet")
        return "data.parquet", "--id who"
    if form == "parts":
        Path("parts").mkdir()
        table[:7].write_csv("parts/0.csv")
        table[7:].select(table.columns[::-1]).write_csv("parts/1.csv")
        return "parts", "--id who --columns c,a"
    if form == "bare":
        numbers.write_csv("data.csv", include_header=False, null_value="-999")
        return "data.csv", "--no-header --na-values -999 --keep-totals"
    if form == "german":
        text = table.write_csv(separator=";", decimal_comma=True).replace("who", "für")
        Path("data.csv").write_text(text, encoding="cp1252")
        return "data.csv", "--separator ; --decimal comma --encoding cp1252 --id für"
    table.write_csv("data.csv")
    return "data.csv", "--id who"


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    seed=st.integers(0, 2**16),
    form=st.sampled_from(["csv", "german", "bare", "parts", "lists", "float32", "float16"]),
    missing=st.sampled_from(["refuse", "drop", "median"]),
    scale=st.sampled_from(["none", "standard", "robust", "log"]),
    job=st.sampled_from(JOBS),
    step=st.sampled_from([1.0, 0.1, 1e-3]),
    offset=st.sampled_from([0, -2, 1e4]),
)
def test_predicting_the_jobs_own_file_gives_its_labels(
    cli, seed, form, missing, scale, job, step, offset
):
    """The rows lie on a small grid, where many are tied and only rounding tells others apart."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 4, (30, 3)) * step + offset
    if missing != "refuse":
        values[rng.random(values.shape) < 0.1] = np.nan
    table = pl.from_numpy(values, ["a", "b", "c"]).fill_nan(None)
    data, options = save(table.with_columns(who=pl.format("={}", pl.int_range(30))), form)
    np.save("weights.npy", rng.integers(1, 4, 30))
    options += f" --missing {missing} --scale {scale} --seed {seed} {job}"
    ran = cli(f"kmeans {data} -k {2 + seed % 6} {options} --distances --out out")
    assume(not any(why in ran.err for why in ("traps would have to", "no direction", "distinct")))
    assert ran.status == 0, ran.err
    assert cli(f"predict out {data} --distances").out == Path("out/labels.csv").read_text()
    assert vericlust.verify_receipt("out", data=data).problem == ""


@pytest.mark.parametrize("options", ["--scale log", "--components 1 --missing median"])
def test_predicting_an_encrypted_jobs_own_file_gives_its_labels(cli, options):
    rows = np.random.default_rng(0).normal(np.repeat([[10, 10], [40, 90]], 30, axis=0)).round(1)
    np.savetxt("data.csv", rows, delimiter=",", header="a,b", comments="")
    ran = cli(f"meanshift data.csv --assisted {options} --distances --out out")
    assert (ran.status, ran.out.count("The verifier repeated")) == (0, 1)
    assert cli("predict out data.csv --distances").out == Path("out/labels.csv").read_text()
    assert cli("predict out new.csv --json", new="b,a\n90,40\n900,40\n").json["first_far_rows"] == [
        1
    ]
    assert vericlust.verify_receipt("out", data="data.csv").problem == ""


def test_a_few_wild_rows_of_the_job_do_not_hide_far_ones():
    distances, rows = np.append(np.linspace(0, 1, 78), [1e9, 1e9]), np.arange(80)
    assert 1 < far_limit(distances[:79], rows[:79], None) < 1.5
    assert 1 < far_limit(distances, rows, np.array([78, 79])) < 1.5


def test_cosine_labels_by_direction_and_names_a_row_without_one(cli):
    cli(
        "kmeans data.csv -k 2 --metric cosine --init start.csv --out out",
        data="9,1\n90,9\n1,8\n",
        start="1,0\n0,1\n",
    )
    assert clusters(cli("predict out new.csv", new="0.001,0\n900,1000\n")) == ["0", "1"]
    assert "row 1 is all zeros" in cli("predict out new.csv", new="1,2\n0,0\n").err


def test_an_audit_says_when_its_model_would_settle_a_tie_differently(cli):
    data = "x,cluster\n-1,0\n1,0\n2,1\n6,1\n"
    ran = cli("audit data.csv --labels data.csv --out out", data=data)
    assert "predict` would label 1 of 4 rows differently" in ran.err
    assert clusters(cli("predict out data.csv")) == ["0", "0", "0", "1"]


def test_new_rows_are_scaled_and_filled_by_the_jobs_data_and_not_their_own(fitted):
    ran = fitted("predict out new.csv --distances", new="PAY,note,Age\n2000,x,62\n,y,62\n2000,z,\n")
    assert ran.out.splitlines()[0] == "row,cluster,distance"
    _, labels, distances = np.loadtxt(ran.out.splitlines()[1:], delimiter=",").T
    assert labels[:2].tolist() == [1, 1]
    assert "median for the missing values in age (1) and pay (1)" in ran.err
    np.testing.assert_allclose(distances, [0, 0, 20 / np.std([20, 22, 24, 60, 62, 64])], atol=1e-9)


def test_far_rows_are_named_listed_and_flagged(fitted):
    new = "who,age,pay\ngus,21,2000\nhal,30,90000\n"
    ran = fitted("predict out new.csv --annotate --out next", new=new)
    assert "row 1 (hal)" in ran.out
    assert pl.read_csv("next/far-rows.csv").select("row", "who").rows() == [(1, "hal")]
    assert pl.read_csv("next/annotated.csv").select("cluster", "far").rows() == [(0, 0), (0, 1)]
    assert fitted("predict out data.csv --json").json["far_rows"] == 0


def test_parts_are_annotated_in_the_columns_of_the_first(fitted):
    parts = {
        "a": "age,pay,note\n20,2000,x\n",
        "b": "PAY,age\n2000,60\n",
        "c": "age,pay,more\n1,2,3\n",
    }
    fitted("predict out a.csv b.csv --annotate --out next", **parts)
    assert Path("next/annotated.csv").read_text().split()[1:] == ["20,2000,x,0,0", "60,2000,,1,0"]
    assert "column 'more'" in fitted("predict out a.csv c.csv --annotate --out next").err


def test_data_in_other_units_is_pointed_out(fitted):
    ran = fitted("predict out new.csv --out next", new="age,pay\n" + "30,200000\n31,150000\n" * 5)
    assert "That is 100% of the rows" in ran.out


def test_a_prediction_replaces_the_last_only_when_it_is_whole(fitted):
    fitted("predict out data.csv --annotate --out next")
    assert fitted("predict out bad.csv --format npy --out next", bad="age\n1\n").status == 2
    assert Path("next/labels.csv").read_text() == Path("out/labels.csv").read_text()
    fitted("predict out data.csv --format npy --out next")
    assert {path.name for path in Path("next").iterdir()} == {
        "labels.npy",
        "ids.csv",
        "far-rows.csv",
    }
    assert np.load("next/labels.npy").tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict out start.csv --out out", "holds the result of a job"),
        ("predict out data.csv start.csv --json", "only some parts have the ids"),
        ("predict out short.csv", "it has no column 'pay'"),
        ("predict out data.csv --id name", "it has no column 'name'"),
        ("predict out data.csv --missing refuse", "line 3, column 'pay'"),
        ("predict out huge.csv", "row 0, column 'age': the value is too large"),
        ("predict out data.csv --scale standard", "uses the job's"),
        ("predict out data.csv --format parquet", "--format needs --out"),
        ("predict out @points", "is a dataset"),
        ("predict data.csv out", "data.csv is not a vericlust model"),
        ("predict nowhere data.csv", "cannot read nowhere"),
    ],
)
def test_a_mistake_is_named(fitted, command, cause):
    ran = fitted(command, short="age,income\n1,2\n", huge="age,pay\n1e200,1\n")
    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("columns", ["pay", "age"], "columns"),
        ("fills", [42, 0], "fill values"),
        ("fills", [42], "one number for each column"),
        ("scaling", None, "scaling"),
        ("centers", [[1, 0], [-1, 0]], "centers"),
        ("centers", [[1, 0], [-1]], "model.json"),
        ("algorithm", "kmedians", "algorithm and metric"),
        ("metric", "cosine", "algorithm and metric"),
        ("dtype", "float32", "type of number"),
        ("reading", {"missing": "drop"}, "options for reading"),
        ("job", "0123", "job's id"),
        ("format", 2, "upgrade vericlust"),
        ("projection", [], "unknown field"),
    ],
)
def test_an_edited_model_fails_the_receipt_and_labels_nothing(fitted, field, value, cause):
    file = Path("out/model.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {field: value}))
    assert cause in vericlust.verify_receipt("out").problem
    with pytest.raises(InputError, match=cause):
        vericlust.load_model("out")


def test_an_edited_limit_takes_the_data_to_notice(fitted):
    file = Path("out/model.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"far_beyond": 1e9}))
    assert "limit for far rows" in vericlust.verify_receipt("out").not_covered[-1]
    assert "limit for far rows" in vericlust.verify_receipt("out", data="data.csv").problem


def test_python_takes_frames_by_name_and_arrays_by_position(fitted):
    model = vericlust.load_model(shutil.copy("out/model.json", "segments.json"))
    np.testing.assert_allclose(model.centers, [[22, 2000], [62, 2000]])
    new = {"pay": [2000, None, None], "note": list("xyz"), "age": [61, 19, None]}
    for data in pd.DataFrame(new), pl.DataFrame(new), [[61, 2000], [19, np.nan], [np.nan] * 2]:
        assert model.predict(data).tolist() == [1, 0, -1]
    assert model.predict(pd.DataFrame(new), missing="drop").tolist() == [1, -1, -1]
    assert model.predict(np.empty((0, 2))).tolist() == []
    assert model.label("data.csv").ids == ["ann", "bob", "cy", "dee", "eve", "fay"]
    with pytest.raises(InputError, match="no column 'age'"):
        model.predict(pd.DataFrame(new).drop(columns="age"))
    with pytest.raises(InputError, match="the model has 2: age and pay"):
        model.predict(np.eye(3))


@pytest.mark.parametrize("format", ["csv", "parquet", "npy"])
def test_an_array_in_many_blocks_gives_what_it_does_in_one(fitted, format, monkeypatch):
    rows = np.random.default_rng(0).normal([40, 2000], [20, 900], (50, 2))
    rows[[0, 1, 2, 3, 30]] = np.nan
    vericlust.predict("out", rows, "whole", format=format, distances=True)
    monkeypatch.setattr("vericlust.results.model._MOST_VALUES", 6)
    summary = vericlust.predict("out", rows, "blocks", format=format, distances=True)
    assert (summary.rows, summary.dropped_rows, summary.far_rows > 5) == (45, 5, True)
    for name in summary.files:
        read = pl.read_parquet if name.endswith("parquet") else Path.read_bytes
        np.testing.assert_equal(
            np.array(read(Path("blocks", name))), np.array(read(Path("whole", name)))
        )
    rows[41, 1] = np.inf
    with pytest.raises(InputError, match="row 41, column 'pay'"):
        vericlust.predict("out", rows)


@pytest.mark.parametrize("sample", ["format-1", "format-2"])
def test_a_result_without_a_model_is_told_how_to_get_one_and_that_works(cli, sample):
    shutil.copytree(STORED / sample / "result", "old")
    shutil.copy(STORED / sample / "points.csv", "data.csv")
    ran = cli("predict old data.csv")
    assert ran.status == 2
    assert "`--init old/centers.csv`" in ran.err
    old = pl.read_csv("old/labels.csv")["cluster"]
    options = f"-k {old.max() + 1} --scale standard --missing drop"
    assert cli(f"kmeans data.csv {options} --init old/centers.csv --out new").status == 0
    assert vericlust.load_model("new").predict("data.csv").tolist() == old.fill_null(-1).to_list()


def test_a_rejected_result_has_no_model(cli, use_pools):
    use_pools("forger")
    cli("kmeans data.csv -k 2 --out out", data="0\n1\n10\n11\n")
    assert "was rejected, so it has no model" in cli("predict out data.csv").err


@pytest.mark.parametrize("format", ["csv", "parquet", "npy"])
def test_a_stored_model_is_covered_and_gives_its_labels(format):
    result = STORED / "model-1" / format / "model.json"
    data = result.parent.with_name("customers.csv")
    found = vericlust.verify_receipt(result.parent, data=data)
    assert (found.problem, found.not_covered) == ("", [])
    assert "model.json" in found.compared
    expected = pl.read_csv(data)["segment"].str.strip_prefix("s").cast(int)
    assert vericlust.load_model(result).predict(data).tolist() == expected.to_list()
