"""What `vericlust receipt` and `verify_receipt` say of a result folder and its data."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vericlust
from tests.paths import STORED
from vericlust import Job, KMeansSpec, embedded
from vericlust.results.origins import Description, Origin
from vericlust.results.outputs import write_outputs
from vericlust.results.result import Result
from vericlust_worker.cheating import Cheater

DATA = "who;a;b\nann;0,5;700\nbob;NA;1\ncy;0,25;900\ndee;10,5;100\neve;11;140\n"
KMEANS = "kmeans data.csv -k 2 --missing drop --scale standard --id who --decimal comma --out out"


def edit(name, change):
    path = Path("out", name)
    with path.open(newline="") as stream:
        rows = list(csv.reader(stream))
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(change(rows))


def reverse_ids():
    edit(
        "labels.csv",
        lambda r: [r[0], *([*a[:2], b[2]] for a, b in zip(r[1:], r[:0:-1], strict=True))],
    )


def move_the_dropped_row():
    def change(rows):
        rows[1][1], rows[2][1] = rows[2][1], rows[1][1]
        return rows

    edit("labels.csv", change)


def double_the_centers():
    edit("centers.csv", lambda r: [r[0], *([2 * float(x) for x in row] for row in r[1:])])
    saved = json.loads(Path("out/scaling.json").read_text())
    saved |= {name: [2 * x for x in saved[name]] for name in ("mean", "spread")}
    Path("out/scaling.json").write_text(json.dumps(saved))


def show_scaled_centers():
    scaled = json.loads(Path("out/scaling.json").read_text())["scaled_centers"]
    edit("centers.csv", lambda rows: [rows[0], *scaled])
    Path("out/scaling.json").unlink()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (reverse_ids, "ids"),
        (lambda: edit("centers.csv", lambda r: [r[0][::-1], *r[1:]]), "job's columns"),
        (double_the_centers, "means and spreads"),
        (show_scaled_centers, "scaling.json is missing"),
        (move_the_dropped_row, "other rows without a cluster"),
        (lambda: edit("labels.csv", lambda r: [[*row, "vip"] for row in r]), "has the columns"),
        (lambda: edit("labels.csv", lambda r: [[*row, row[1]] for row in r]), "has the columns"),
        (lambda: edit("labels.csv", lambda r: [row[:2] for row in r]), "has the columns"),
        (lambda: edit("labels.csv", lambda r: [*r, ["5", "", "fay"]]), "without a cluster"),
        (lambda: Path("out/labels.csv").unlink(), "labels.csv is missing"),
        (lambda: Path("out/wrong-rows.csv").write_text("row\n1\n"), "did not write wrong-rows"),
    ],
)
def test_an_edit_that_leaves_the_arrays_alone_is_noticed(cli, change, cause):
    cli(KMEANS, data=DATA)
    change()
    ran = cli("receipt out")
    assert ran.status == 1
    assert cause in ran.out


def test_the_data_needs_no_reading_options_and_is_tested_again(cli):
    cli(KMEANS, data=DATA)
    found = cli("receipt out --data data.csv --json").json
    assert found["compared"] == [
        "labels.csv",
        "centers.csv",
        "scaling.json",
        "model.json",
        "data.csv",
    ]
    assert found["established"][-1].startswith("Tested again: all 4 rows are with their nearest")
    assert found["not_covered"] == ["Not covered: report.html."]
    for old, new, cause in ("ann", "zed", "ids"), (";a;", ";c;", "column"), ("700", "7", "rows"):
        ran = cli("receipt out --data other.csv", other=DATA.replace(old, new))
        assert ran.status == 1
        assert f"other {cause}" in ran.out


def test_the_array_that_the_job_picked_from_a_file_is_picked_again(cli):
    np.savez("both.npz", a=np.eye(2), b=np.eye(3))
    cli("kmeans both.npz:b -k 2 --out out")
    assert cli("receipt out --data both.npz").status == 0
    assert cli("receipt out --data both.npz:a").status == 1


def test_a_receipt_alone_says_which_files_it_did_not_see(cli):
    cli(KMEANS, data=DATA)
    shutil.copy("out/receipt.json", "receipt.json")
    found = vericlust.verify_receipt("receipt.json", data="data.csv")
    assert found.compared == ["data.csv"]
    assert "not compared: labels.csv, centers.csv and scaling.json" in found.not_covered[0]


def test_weights_are_tested_only_when_they_are_at_hand(cli):
    cli(
        "kmeans data.csv -k 2 --weights data.csv --out out",
        data="x,weight\n0,1\n1,5\n9,2\n11,1\n",
    )
    assert "was not tested, because the job's weights" in cli("receipt out --data data.csv").out
    tested = cli("receipt out --data data.csv --weights data.csv").out
    assert "and every center is the mean" in tested.split("Tested again")[1]
    ran = cli("receipt out --data data.csv --weights w.csv", w="weight\n1\n1\n1\n2\n")
    assert (ran.status, ran.out) == (1, "Not valid: the job did not run with these weights.\n")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--max-iter 2", "not tested, because the run stopped before it converged"),
        ("--max-iter 2 --check steps", "not tested, because the run stopped before it converged"),
        ("--max-iter 2 --shards 3", "all 500 rows are with their nearest center"),
        ("--max-iter 2 --algorithm kmedians", "all 500 rows are with their nearest center"),
        ("--max-iter 3 --check traps --theta 2", "all 500 rows are with their nearest center"),
        ("--n-init 3", "are the ones that the verifier checked"),
        ("--algorithm kmedians", "Tested again: all 500 rows"),
        ("--algorithm kmedoids", "Tested again: all 500 rows"),
        ("--check sample --beta 0.9", "Tested again: all 500 rows"),
        ("--check traps", "Only the owner's signature covers the rows and the released arrays"),
    ],
)
def test_each_kind_of_run_says_what_was_tested(cli, options, said):
    np.save("rows.npy", np.random.default_rng(0).random((500, 2), np.float32))
    cli(f"kmeans rows.npy -k 5 {options} --out out")
    ran = cli("receipt out --data rows.npy")
    assert ran.status == 0
    assert said in ran.out


def test_the_data_shows_a_cheat_that_traps_missed(cli, monkeypatch):
    cheating = embedded.Embedded({"lazy": Cheater(["find-traps"])})
    monkeypatch.setattr(embedded, "Embedded", lambda threads: cheating)
    np.save("rows.npy", np.random.default_rng(0).random((2000, 3)))
    assert cli("kmeans rows.npy -k 6 --check traps --out out").status == 0
    assert cli("receipt out").status == 0
    ran = cli("receipt out --data rows.npy")
    assert ran.status == 1
    assert "which the traps check can miss" in ran.out


def test_an_audit_covers_its_wrong_rows_and_leaves_out_its_labels_again(cli):
    audit = "audit data.csv --labels data.csv --id who --out out"
    data = "who,x,cluster\na,0,1\nb,1.5,1\nc,2,1\nd,9,2\ne,10,2\n"
    cli(audit, data=data)
    assert "Tested again" in cli("receipt out --data data.csv").out
    cli(audit, data=data.replace("c,2,1", "c,2,2"))
    assert vericlust.verify_receipt("out", data="data.csv").compared[0] == "wrong-rows.csv"
    edit("wrong-rows.csv", lambda rows: rows[:1])
    assert "wrong-rows.csv is not" in vericlust.verify_receipt("out").problem
    Path("out/labels.csv").write_text("row,cluster\n0,0\n")
    assert "did not write labels.csv" in vericlust.verify_receipt("out").problem


def test_the_files_of_a_job_from_python_may_have_no_names_or_ids(cli):
    rows = np.eye(3)
    outcome = vericlust.run(Job(KMeansSpec(k=2), rows))
    write_outputs(Path("out"), Result.of(outcome, Origin.attached_to(outcome)))
    found = vericlust.verify_receipt("out", outcome.receipt.keys, rows)
    assert found
    assert found.compared == ["labels.csv", "centers.csv", "model.json", "the data"]
    edit("centers.csv", lambda cells: [["age", "x1", "x2"], *cells[1:]])
    assert not vericlust.verify_receipt("out").valid


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text("a1'\",=- \r\n\t\u00e9#", max_size=4), min_size=6, max_size=6))
def test_any_names_and_ids_match_their_receipt(tmp_path, texts):
    origin = Origin(Description(name="x", columns=texts[:2], id_column=texts[2], ids=texts[3:]))
    outcome = vericlust.run(Job(KMeansSpec(k=1), np.eye(3, 2), attachment=origin.to_payload()))
    write_outputs(tmp_path, Result.of(outcome, origin))
    assert vericlust.verify_receipt(tmp_path).problem == ""


def test_a_receipt_of_format_1_says_what_it_does_not_cover(cli):
    sample = STORED / "format-1"
    ran = cli(f"receipt {sample}/result --data {sample}/points.csv --scale standard")
    assert ran.status == 0
    assert "format 1, so it does not cover column names, ids" in ran.out
    assert "Only the owner's signature covers the parameters." in ran.out


def test_a_stored_result_of_format_2_matches_its_keys_files_and_data():
    sample = STORED / "format-2"
    found = vericlust.verify_receipt(
        sample / "result", sample / "deployment/public-keys.json", sample / "points.csv"
    )
    assert (found.problem, found.receipt.format, found.trusted_keys) == ("", 2, True)
    assert found.compared == ["labels.csv", "centers.csv", "scaling.json", "points.csv"]
    assert found.not_covered == []
