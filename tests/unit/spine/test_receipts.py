import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tests.integration.support import small_job
from vericlust import InputError, Receipt
from vericlust.cli import main
from vericlust.embedded import Embedded
from vericlust_common import signing
from vericlust_common.errors import MalformedError
from vericlust_common.kinds import Finding
from vericlust_common.parcels import Blob
from vericlust_common.receipts import PublicKeys
from vericlust_worker.behaviour import Behaviour


@pytest.fixture(scope="module")
def outcome():
    return Embedded({"lazy": Behaviour(["stop-early"]), "honest": Behaviour()}).run(small_job())


def leaves(value):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        if isinstance(child, dict | list):
            yield from leaves(child)
        else:
            yield value, key


def test_a_receipt_binds_the_data_and_the_result(outcome):
    assert outcome.receipt.inputs["rows"] == Blob(small_job().rows).ref
    assert outcome.receipt.released["labels"] == Blob(outcome.labels).ref
    assert outcome.receipt.verdicts[-1].checked["rows"] == Blob(small_job().rows).ref


def test_changing_any_value_breaks_a_receipt(outcome):
    document = json.loads(outcome.receipt.to_json())
    for parent, key in list(leaves(document)):
        before = parent[key]
        if isinstance(before, str):
            parent[key] = ("1" if before.startswith("0") else "0") + before[1:]
        else:
            parent[key] = not before if isinstance(before, bool) else (before or 0) + 1
        with pytest.raises(InputError):
            Receipt.from_json(json.dumps(document)).verify(outcome.receipt.keys)
        parent[key] = before
    Receipt.from_json(json.dumps(document, sort_keys=True)).verify(outcome.receipt.keys)


def test_the_owner_alone_cannot_make_a_rejected_result_accepted(outcome):
    key = signing.new_key()
    keys = PublicKeys(signing.public_key(key), outcome.receipt.keys.verifier)
    forged = msgspec.structs.replace(
        outcome.receipt,
        keys=keys,
        attempts=outcome.receipt.attempts[:1],
        verdicts=outcome.receipt.verdicts[:1],
    )
    with pytest.raises(MalformedError, match="did not accept"):
        forged.signed(key).verify(keys)


def test_a_finding_survives_json_whatever_a_cheat_made_of_it():
    finding = Finding(accepted=False, check="c", statement="x" * 10**6, figures={"gap": np.inf})
    text = msgspec.json.encode(finding)
    assert msgspec.json.decode(text, type=Finding) == finding
    assert len(text) < 2000


@pytest.fixture
def saved(tmp_path):
    np.save(tmp_path / "rows.npy", small_job().rows)
    assert (
        main(["kmeans", str(tmp_path / "rows.npy"), "-k", "3", "--out", str(tmp_path / "out")]) == 0
    )
    return tmp_path / "out"


def test_the_command_notices_an_edited_label(saved, capsys):
    assert main(["receipt", str(saved)]) == 0
    assert "not who signed it" in capsys.readouterr().out
    header, first, *rest = (saved / "labels.csv").read_text().splitlines()
    (saved / "labels.csv").write_text("\n".join([header, f"0,{(int(first[2]) + 1) % 3}", *rest]))
    assert main(["receipt", str(saved / "receipt.json")]) == 1
    assert "labels.csv does not hold" in capsys.readouterr().out


def test_the_command_compares_the_data(saved, tmp_path, capsys):
    assert main(["receipt", str(saved), "--data", str(tmp_path / "rows.npy")]) == 0
    np.save(tmp_path / "other.npy", small_job(1).rows)
    assert main(["receipt", str(saved), "--data", str(tmp_path / "other.npy")]) == 1
    assert "other rows" in capsys.readouterr().out


def test_no_deployment_vouches_for_a_receipt_that_it_did_not_sign(saved, tmp_path, capsys):
    where = ["--deployment", str(tmp_path / "other")]
    assert main(["init", where[1]]) == 0
    assert main(["receipt", str(saved), *where]) == 1
    assert "embedded job" in capsys.readouterr().out
    assert main(["receipt", str(Path(__file__).parents[2] / "stored/format-1/result"), *where]) == 1
    assert "another deployment" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"), [("[]", "not a vericlust"), ('{"format": 9}', "upgrade")]
)
def test_what_is_not_a_receipt_is_bad_input(tmp_path, capsys, text, message):
    (tmp_path / "receipt.json").write_text(text)
    assert main(["receipt", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
