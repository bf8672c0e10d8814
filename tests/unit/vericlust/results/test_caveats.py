"""What the plan of an encrypted job warns of is in its receipt and its report."""

import html
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_iris

from vericlust import EncryptedMeanShift
from vericlust.results.result import caveats_of

PETALS = load_iris().data[:, 2:]
HIDDEN_BY_NOISE = np.random.default_rng(0).normal(size=(60, 30))
HIDDEN_BY_NOISE[::2, 0] += 7


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (PETALS, "--bandwidth 0.2 --assisted", "may be arbitrary"),
        (HIDDEN_BY_NOISE, "", "All 30 columns give no stable answer"),
    ],
    ids=["unstable", "fallback"],
)
def test_the_command_signs_and_reports_each_warning_that_it_prints(cli, rows, options, words):
    np.save("rows.npy", rows)
    ran = cli(f"meanshift rows.npy {options} --out out --json")
    assert ran.status == 0
    warnings = json.loads(Path("out/receipt.json").read_text())["summary"]["warnings"]
    assert words in warnings[0]
    assert warnings == cli(f"meanshift rows.npy {options} --dry-run --json").json["warnings"]
    report = html.unescape(Path("out/report.html").read_text())
    for warning in warnings:
        assert warning in ran.err
        assert warning in ran.json["notes"]
        assert warning in report
    assert 'class="verdict warn"' in report
    assert "% of the spread" not in report


def test_the_estimators_receipt_says_that_the_rows_were_projected():
    rows = np.repeat([[4.0, 0, 1], [8.0, 1, 0]], 4, axis=0)
    assert EncryptedMeanShift(components=1).fit(rows).receipt_.summary["warnings"] == [
        "This job clusters only the first principal component of the 3 columns."
    ]


def test_a_caveat_names_an_option_as_its_reader_would_write_it():
    receipt = SimpleNamespace(summary={"settled": False, "mode": "one-shot"})
    assert caveats_of(receipt)[0].endswith("; try --assisted.")
    assert caveats_of(receipt, for_python=True)[0].endswith("; try assisted=True.")


def test_a_run_is_warned_of_if_its_cap_stopped_it_and_not_if_tol_did(cli):
    np.save("rows.npy", np.random.default_rng(0).random((500, 2)))
    for options, warned in ("--tol 0.5", False), ("--tol 1e-9 --max-iter 2", True):
        ran = cli(f"kmeans rows.npy -k 9 --n-init 1 {options} --json").json
        assert (ran["converged"], "iteration limit" in str(ran["notes"])) == (False, warned)
