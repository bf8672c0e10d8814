import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

ROWS = np.repeat(10 * np.eye(3), 40, axis=0) + np.random.default_rng(0).normal(size=(120, 3))
TEXT = pl.from_numpy(ROWS, ["a", "b", "c"]).write_csv()


def test_a_sweep_writes_its_scores_beside_a_result_that_verifies(cli):
    ran = cli("kmeans data.csv -k 1-5 --out result --json", data=TEXT)
    choice = ran.json["choice"]
    assert (ran.json["clusters"], choice["k"], choice["stands_out"]) == (3, 3, True)
    assert pl.read_csv("result/k-scores.csv").to_dicts() == choice["scores"]
    assert "k = 3 was released" in "".join(ElementTree.parse("result/k-scores.svg").find("*").text)
    report = Path("result/report.html").read_text()
    assert choice["reason"] in report
    assert "nobody signed them" in report
    assert "Attempt" not in ran.err
    assert cli("receipt result --data data.csv").status == 0

    labels = Path("result/labels.csv").read_text()
    assert "choice" not in cli("kmeans data.csv -k 3 --out result --json").json
    assert Path("result/labels.csv").read_text() == labels
    assert not list(Path("result").glob("k-scores.*"))


def test_the_table_marks_the_released_k(cli):
    lines = cli("kmeans data.csv -k 2,3,8", data=TEXT).out.splitlines()
    assert lines[0].split() == ["k", "inertia", "silhouette", "stability", "gap"]
    assert [line.endswith("<- released") for line in lines[1:4]] == [False, True, False]


def test_a_sweep_that_no_pool_passes_is_rejected(cli, use_pools):
    use_pools("forger")
    ran = cli("kmeans data.csv -k 2-4 --out result", data=TEXT)
    assert ran.status == 1
    assert "forger was rejected" in ran.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 2-4 --init start.csv", "for one k"),
        ("-k auto --detach --deployment d", "--detach is for one job"),
        ("-k auto --idempotency-key a --deployment d", "--idempotency-key is for one job"),
        ("-k 2 --n-init many", "whole number or auto"),
    ],
)
def test_options_that_conflict_are_refused_before_reading(cli, options, message):
    ran = cli(f"kmeans absent.csv {options}")
    assert ran.status == 2
    assert message in ran.err


@pytest.mark.parametrize(
    ("options", "starts"),
    [("", 10), ("--n-init 2", 2), ("--check traps", 1), ("--shards 2", 1), ("--init start.csv", 1)],
)
def test_a_small_job_gets_ten_starts_unless_an_option_rules_that_out(cli, options, starts):
    ran = cli(f"kmeans data.csv -k 2 --out r {options}", data=TEXT, start="0,0,0\n9,0,0")
    assert ran.status == 0
    assert json.loads(Path("r/receipt.json").read_text())["parameters"]["n_init"] == starts


@pytest.mark.parametrize(("word", "method"), [("Random", "random"), ("kmeans++", "k-means++")])
def test_init_names_a_method_unless_a_file_has_that_name(cli, word, method):
    def receipt():
        assert cli(f"kmeans data.csv -k 2 --out r --init {word}", data=TEXT).status == 0
        return json.loads(Path("r/receipt.json").read_text())

    assert receipt()["parameters"]["init"] == method
    Path(word).write_text("0,0,0\n9,0,0")
    assert "start" in receipt()["inputs"]


def test_one_iteration_from_given_centers_points_to_predict(cli):
    ran = cli("kmeans data.csv -k 2 --init start.csv --max-iter 1", data=TEXT, start="0,0,0\n9,0,0")
    assert "vericlust predict" in ran.err
