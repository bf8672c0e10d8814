import csv
import errno
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.paths import STORED
from vericlust.jobs import Job, Outcome
from vericlust.reading import read_table
from vericlust.results import outputs
from vericlust.results.origins import Origin
from vericlust.running import run
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.payloads import Payload, WirePayload, decode

DATA = "@who,=1+1,-5\n=cmd(),0.1,700\n-7,NA,1\n+x,0.3,900\n007,10.7,100\n"
KMEANS = "kmeans data.csv --header --missing drop --id @who --out out"


def cells(name):
    with Path("out", name).open(newline="") as stream:
        return list(csv.reader(stream))


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_dropped_rows_keep_their_place_and_formulas_stay_text(cli):
    cli(f"{KMEANS} -k 1", data=DATA)
    assert cells("labels.csv") == [
        ["row", "cluster", "'@who"],
        ["0", "0", "'=cmd()"],
        ["1", "", "-7"],
        ["2", "0", "'+x"],
        ["3", "0", "007"],
    ]
    assert cells("centers.csv")[0] == ["'=1+1", "-5"]


def test_an_id_column_named_like_another_does_not_replace_it(cli):
    cli("kmeans data.csv -k 1 --id cluster --out out", data="cluster,a\nx,1\ny,2\n")
    assert cells("labels.csv")[:2] == [["row", "cluster", "cluster (id)"], ["0", "0", "x"]]


def test_scaled_centers_come_back_in_the_units_of_the_input(cli):
    cli(f"{KMEANS} -k 2 --scale standard", data=DATA)
    centers = sorted(np.array(cells("centers.csv")[1:], float).tolist())
    np.testing.assert_allclose(centers, [[0.2, 800], [10.7, 100]])


@pytest.mark.parametrize(
    "command",
    [
        f"{KMEANS} -k 2",
        f"{KMEANS} -k 2 --scale standard",
        "audit one.csv --labels two.csv --out out",
    ],
)
def test_saved_files_give_back_the_arrays_that_the_receipt_hashes(cli, command):
    cli(command, data=DATA, one="0.1\n0.2\n7\n", two="3\n3\n1\n")
    assert {"labels.csv", "centers.csv"} <= set(cli("receipt out --json").json["compared"])


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("centers.csv", "\n0.", "\n1.", "does not hold the centers"),
        ("labels.csv", "\n3,", "\n0,", "in order"),
        ("labels.csv", "\n3,", "\n,", "in order"),
        ("labels.csv", "cluster", "group", "cluster"),
        ("scaling.json", '"format":1', '"format":3', "upgrade"),
    ],
)
def test_edits_that_no_hash_would_show_are_refused(cli, name, old, new, cause):
    cli(f"{KMEANS} -k 2 --scale standard", data=DATA)
    path = Path("out", name)
    path.write_text(path.read_text().replace(old, new))
    assert cause in cli("receipt out --json").json["problem"]


def test_a_rejected_job_leaves_no_earlier_labels_beside_its_receipt(cli, use_pools):
    cli(f"{KMEANS} -k 2 --scale standard", data=DATA)
    Path("out/notes.txt").write_text("mine")
    use_pools("forger")
    ran = cli(f"{KMEANS} -k 2 --json")
    assert (ran.status, ran.json["verdict"], ran.json["inertia"]) == (1, "rejected", None)
    assert set(contents()) == {"receipt.json", "report.html", "notes.txt"}


def test_a_failed_write_leaves_the_earlier_outputs_whole(cli, monkeypatch):
    cli(f"{KMEANS} -k 2", data=DATA)
    before = contents()

    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(outputs, "write_labels", full_disk)
    ran = cli(f"{KMEANS} -k 1")
    assert (ran.status, contents()) == (3, before)
    assert "No space left" in ran.err


@pytest.fixture
def receipt():
    return run(Job(KMeansSpec(k=1), np.eye(2))).receipt


def test_an_origin_survives_its_trip_as_an_attachment(tmp_path, receipt):
    (tmp_path / "data.csv").write_text("id,a\n" + "C1,1\nC2,NA\nC3,5\n" * 20_000)
    table = read_table(tmp_path / "data.csv", id_column="id", missing="drop", scale="standard")
    sent = Origin.of("data.csv", table, show_rows=True)
    payload = sent.to_payload()
    assert len(payload.params) < 500
    received = Origin.attached_to(Outcome(receipt, None, payload))
    assert received.source == sent.source
    np.testing.assert_equal(received.scaling.to_array(), sent.scaling.to_array())
    apart = {"table": None, "scaling": None}
    np.testing.assert_equal(vars(received) | apart, vars(sent) | apart)


def test_a_stored_attachment_has_its_fill_values_and_its_scaling():
    wire = decode((STORED / "model-1/attachment.msgpack").read_bytes(), WirePayload)
    origin = Origin.from_payload(wire.unpacked(None), "", 2)
    rows = pl.read_csv(STORED / "model-1/customers.csv")[:40].select("spent", "owed")
    assert (origin.fills.tolist(), origin.show_rows) == (list(rows.median().row(0)), False)
    np.testing.assert_allclose(
        origin.in_input_units(origin.sample), rows.fill_null(origin.fills[1])
    )


@pytest.mark.parametrize("attachment", [None, Payload(b"not msgpack"), Payload.of({"format": 7})])
def test_a_job_from_another_program_gets_plain_column_names(receipt, attachment):
    assert Origin.attached_to(Outcome(receipt, None, attachment)).description.columns == [
        "x0",
        "x1",
    ]
