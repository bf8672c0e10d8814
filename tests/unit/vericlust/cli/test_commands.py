import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SIX = "0\n2\n3\n10\n11\n5000\n"
TWO_GROUPS = "name,a,b\np,0,0\nq,0,1\nr,10,10\ns,10,11\n"


def test_kmeans_runs_to_convergence_and_prints_one_json_object(cli):
    ran = cli(
        "kmeans data.csv -k 3 --init start.csv --json --out out", data=SIX, start="0\n2\n5000\n"
    )
    assert ran.status == 0
    expected = {"verdict": "accepted", "rows": 6, "columns": ["x0"], "clusters": 3}
    assert expected.items() <= ran.json.items()
    assert ran.json["inertia"] == pytest.approx(31 / 6)
    assert np.loadtxt("out/centers.csv", skiprows=1).tolist() == pytest.approx([5 / 3, 10.5, 5000])
    assert "no isolation" in ran.err


def test_an_empty_cluster_is_reported(cli):
    ran = cli("kmeans data.csv -k 3 --init start.csv", data="0\n1\n10\n11\n", start="0\n10\n100\n")
    assert ran.status == 0
    assert "2 of 3 clusters are occupied" in ran.out


@pytest.mark.parametrize(
    ("options", "check"),
    [
        ("--check REPLAY --algorithm KMedians", "replay"),
        ("--check sample --alpha 0.9 --beta 0.5 --method brute", "sample"),
        ("--check traps --budget 2 --hourly-price 1 --iterations-per-hour 3", "traps"),
        ("--check steps --max-iter 5", "steps"),
        ("--n-init 3 --seed 4 --threads 1 --deadline 600 --max-attempts 1", "exact"),
    ],
)
def test_options_reach_the_job(cli, options, check):
    ran = cli(f"kmeans data.csv -k 2 --json {options}", data=TWO_GROUPS)
    assert [finding["check"] for finding in ran.json["findings"]] == [check]
    assert ran.json["sizes"] == [2, 2]


def test_weights_pull_the_center(cli):
    cli("kmeans data.csv -k 1 --weights weights.csv --out out", data="0\n4\n", weights="1\n3\n")
    assert np.loadtxt("out/centers.csv", skiprows=1) == 3


def test_a_running_id_is_left_out_and_the_output_says_so(cli):
    ran = cli("kmeans data.csv -k 2 --json", data="Customer ID,Milk\n100,5\n101,6\n102,90\n")
    assert ran.json["columns"] == ["Milk"]
    assert "Left out Customer ID (a row id)" in ran.err


def test_the_option_that_an_error_suggests_leads_to_a_report(cli):
    data = "CUST_ID,BALANCE,LIMIT,TESTING\r\nC1,4,1,\r\nC2,5,,\r\nC3,90,7,\r\n"
    refused = cli("kmeans data.csv -k 2 --out out", data=data)
    assert refused.status == 2
    assert "LIMIT (1)" in refused.err
    assert "--missing drop" in refused.err
    assert not Path("out").exists()
    ran = cli("kmeans data.csv -k 2 --out out --missing drop")
    assert "CUST_ID (text) and TESTING (empty)" in ran.err
    assert Path("out/report.html").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("kmeans absent.csv -k 2", "absent.csv: No such file"),
        ("kmeans data.csv -k 2 --weights absent", "absent: No such file"),
        ("kmeans data.csv -k 5", "distinct rows|4 rows"),
        ("kmeans data.csv -k 2 --seed 99999999999999999999999", "seed|range"),
        ("kmeans data.csv -k 2 --check none", "'none' is not one of"),
        ("kmeans data.csv -k 2 --columns ,", "names no column"),
        ("kmeans data.csv -k 2 --columns name", "line 2, column 'name'"),
        ("kmeans data.csv -k 2 --separator ab", "one character"),
        ("kmeans data.csv -k 2 --encoding rot13", "no text encoding"),
        ("kmeans data.csv -k 2 --detach", "needs --deployment"),
        ("kmeans data.csv -k 2 --idempotency-key a", "needs --deployment"),
        ("kmeans data.csv -k 2 --detach --deployment d --out out", "vericlust result"),
        ("kmeans data.csv -k 2 --deadline 0", "deadline"),
        ("kmeans data.csv -k 2 --out data.csv/out", "not a folder"),
        ("audit data.csv --labels labels.csv --out .", "would overwrite the input"),
        ("meanshift data.csv --bandwidth -1 --dry-run", "--bandwidth"),
    ],
)
def test_bad_input_gets_status_2_and_its_cause(cli, command, cause):
    ran = cli(command, data=TWO_GROUPS, labels="0\n0\n1\n1\n")
    assert (ran.status, ran.out) == (2, "")
    assert any(words in ran.err for words in cause.split("|"))


def test_a_caught_pool_shows_in_the_progress_and_the_job_finishes_elsewhere(cli, use_pools):
    use_pools("forger", "honest")
    ran = cli("kmeans data.csv -k 2", data=TWO_GROUPS)
    assert ran.status == 0
    assert "the result of forger was rejected" in ran.err
    assert ran.out.startswith("Accepted, after the check caught 1 wrong result.")


def test_names_from_a_file_cannot_steer_the_terminal(cli):
    ran = cli("kmeans data.csv -k 2", data=TWO_GROUPS.replace("name", "\x1b[2Jname"))
    assert "[2Jname" in ran.err
    assert "\x1b" not in ran.err


def test_an_audit_names_the_rows_that_would_move(cli):
    ran = cli(
        "audit data.csv --labels labels.csv --missing drop --id who --out out --json",
        data="who,a\nv,0\ngap,NA\nw,2\nx,3\ny,10\nz,11\n",
        labels="low\nlow\nhigh\nhigh\nhigh\nhigh\n",
    )
    assert (ran.status, ran.json["verdict"], ran.json["wrong_rows"]) == (1, "rejected", 2)
    assert Path("out/wrong-rows.csv").read_text().split() == [
        "row,cluster,nearer_cluster,who",
        "2,high,low,w",
        "3,high,low,x",
    ]


@pytest.mark.parametrize("options", ["", "--scale standard"])
def test_what_kmeans_writes_passes_an_audit_and_starts_another_run(cli, options):
    rows = np.random.default_rng(0).normal([5e6, 0, -3], [1, 100, 0.01], (200, 3))
    np.savetxt("data.csv", rows, delimiter=",", header="=a,7,c", comments="")
    common = f"data.csv --header --json {options}"
    first = cli(f"kmeans {common} -k 4 --out out").json
    audited = cli(f"audit {common} --labels out/labels.csv --centers out/centers.csv")
    assert (audited.status, audited.json["wrong_rows"]) == (0, 0)
    assert audited.json["inertia"] == pytest.approx(first["inertia"])
    assert cli(f"kmeans {common} -k 4 --init out/centers.csv").json["sizes"] == first["sizes"]


@pytest.mark.parametrize("options", ["data.csv", "other.csv --scale standard"])
def test_a_column_of_the_labels_does_not_bear_them_out(cli, options):
    data = "a,cluster\n0,0\n0.01,9\n0.1,0\n0.11,9\n"
    ran = cli(f"audit data.csv --json --labels {options}", data=data, other="1\n2\n1\n2\n")
    assert (ran.status, ran.json["left_out"]) == (1, {"cluster": "the labels"})
    assert "Left out cluster (the labels)" in ran.err
    assert "dominates" not in ran.err


@pytest.mark.parametrize(
    ("options", "columns"),
    [("", ["a"]), ("--scale standard", ["a"]), ("--columns a,weight", ["a", "weight"])],
)
def test_a_column_of_the_weights_is_clustered_only_on_request(cli, options, columns):
    ran = cli(
        f"kmeans data.csv -k 1 --weights data.csv --json {options}", data="a,weight\n0,1\n4,3"
    )
    assert ran.json["columns"] == columns


def test_an_audit_names_a_difference_in_scaling(cli):
    rows = np.random.default_rng(0).normal([50, 900], [1, 100], (200, 2))
    np.savetxt("data.csv", rows)
    cli("kmeans data.csv -k 3 --scale standard --out out")
    centers = np.loadtxt("out/centers.csv", delimiter=",", skiprows=1)
    np.savetxt("scaled.csv", (centers - rows.mean(axis=0)) / rows.std(axis=0))
    audit = "audit data.csv --labels out/labels.csv"
    for options in ("", "--centers out/centers.csv", "--centers scaled.csv"):
        assert "the tool saw standardized columns" in cli(f"{audit} {options}").out
    ran = cli(f"{audit} --scale standard --centers scaled.csv")
    assert (ran.status, "scaled already" in ran.err) == (2, True)


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli):
    data = "4\n4\n4\n4\n8\n8\n8\n8\n"
    assert cli("meanshift data.csv --dry-run --out out", data=data).out.startswith(
        "Plan: 2 clusters"
    )
    assert cli("meanshift data.csv --dry-run --json").json["upload_bytes"] > 0
    assert not Path("out").exists()


def test_an_encrypted_job_flags_outliers_and_reports_no_rows(cli):
    rows = np.random.default_rng(0).normal(np.repeat([0, 20], 40))
    np.savetxt("data.csv", [*rows, 1e6])
    ran = cli("meanshift data.csv --out out --json")
    assert (ran.status, ran.json["clusters"], ran.json["columns"]) == (0, 2, ["x0"])
    flags = np.loadtxt("out/labels.csv", int, delimiter=",", skiprows=1)[:, 2]
    assert np.flatnonzero(flags).tolist() == [80]
    report = Path("out/report.html").read_text()
    assert 'class="center"' in report
    assert 'class="row"' not in report
    assert "checked other arrays than the released" in cli("receipt out --data data.csv").out
    labels = Path("out/labels.csv")
    labels.write_text(labels.read_text().replace(",0\n", ",yes\n", 1))
    assert "does not hold the outliers" in cli("receipt out").out


def test_a_job_on_an_array_imports_nothing_heavy_that_it_does_not_use(tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(3))
    script = (
        "import sys; from vericlust.cli import main;"
        "assert main(['kmeans', 'rows.npy', '-k', '2']) == 0;"
        "print({'sklearn', 'polars', 'jinja2', 'matplotlib', 'redis', 'rich'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "set()"
