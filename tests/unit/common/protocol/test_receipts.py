import base64
import json
import pickle

import msgspec
import numpy as np
import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integration.support import small_job
from tests.paths import STORED
from vericlust import InputError, Job, KMeansSpec, Receipt
from vericlust.cli import main
from vericlust.embedded import Embedded
from vericlust_common.errors import MalformedError
from vericlust_common.protocol import canonical, signing
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Blob, Manifest, Payload
from vericlust_common.protocol.receipts import PublicKeys, sign_receipt
from vericlust_common.protocol.verdicts import Verdict
from vericlust_worker.cheating import Cheater

FORMAT_1 = STORED / "format-1/result/receipt.json"
OWNER = signing.new_key()


@pytest.fixture(scope="module")
def outcome():
    return Embedded({"lazy": Cheater(["stop-early"]), "honest": Cheater()}).run(small_job())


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


def sign(fields, key, prefix):
    fields.pop("signature", None)
    signature = signing.sign(key, prefix + rfc8785.dumps(fields))
    fields["signature"] = base64.b64encode(signature).decode()


def signed_again(receipt, change):
    """The receipt as an owner could sign it, without the verifier."""
    document = canonical.loads(receipt.to_json())
    document["keys"]["owner"] = base64.b64encode(signing.public_key(OWNER)).decode()
    change(document)
    if document["format"] == 1:
        del document["signature"]
        text = json.dumps(document, sort_keys=True, separators=(",", ":"))
        signature = signing.sign(OWNER, f"vericlust receipt\n{text}".encode())
        document["signature"] = base64.b64encode(signature).decode()
    else:
        sign(document, OWNER, b"vericlust receipt\n")
    return Receipt.from_json(json.dumps(document))


def other_labels(document):
    document["released"]["labels"]["sha256"] = "0" * 64


def other_labels_and_traps(document):
    other_labels(document)
    document["parameters"]["check"] = "traps"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(attempts=d["attempts"][:1], verdicts=d["verdicts"][:1]), "not accept"),
        (other_labels, "not those that the verifier checked"),
        (other_labels_and_traps, "other parameters"),
        (lambda d: d["released"].update(centers=d["verdicts"][0]["checked"]["centers"]), "not tho"),
        (lambda d: d["released"].update(outliers=d["released"]["labels"]), "not those"),
        (lambda d: d.update(kind="meanshift"), "another job"),
        (lambda d: d.update(verdict="rejected"), "not accepted"),
        (lambda d: d["inputs"]["rows"].update(sha256="0" * 64), "other 'rows'"),
        (lambda d: d["inputs"].clear(), "other 'rows'"),
        (lambda d: d["inputs"].update(weights=d["inputs"]["rows"]), "other 'weights'"),
        (lambda d: d["parameters"].update(seed=1), "other parameters"),
        (lambda d: d["summary"].update(inertia=0.5), "disagree on 'inertia'"),
    ],
)
def test_the_owner_alone_cannot_change_what_the_verifier_checked(outcome, change, message):
    honest = signed_again(outcome.receipt, lambda document: None)
    assert all(honest.verify(honest.keys))
    with pytest.raises(MalformedError, match=message):
        signed_again(outcome.receipt, change).verify(honest.keys)


def test_nor_can_it_do_so_in_format_1():
    forged = signed_again(Receipt.from_json(FORMAT_1.read_bytes()), other_labels_and_traps)
    with pytest.raises(MalformedError, match="not those that the verifier checked"):
        forged.verify(forged.keys)


def test_of_several_starts_only_the_best_can_be_released():
    receipt = Embedded().run(small_job(1, n_init=6, check="replay")).receipt
    assert receipt.verify(receipt.keys).released
    checked = json.loads(receipt.to_json())["verdicts"][0]["checked"]
    best = receipt.findings[0].figures["best_start"]
    assert best > 0
    first = {name: checked[name] for name in ("labels", "centers")}
    forged = signed_again(receipt, lambda document: document.update(released=first))
    with pytest.raises(MalformedError, match="not those"):
        forged.verify(forged.keys)


def test_the_inertia_of_a_sharded_job_is_the_sum_that_the_verifier_signed():
    receipt = Embedded().run(small_job(1, shards=3)).receipt
    assert receipt.verify(receipt.keys).released
    forged = signed_again(receipt, lambda document: document["summary"].update(inertia=1.5))
    with pytest.raises(MalformedError, match="disagree on 'inertia'"):
        forged.verify(forged.keys)


def test_fields_of_a_later_release_are_verified_and_kept(outcome):
    verifier = signing.new_key()

    def extend(document):
        document["keys"]["verifier"] = base64.b64encode(signing.public_key(verifier)).decode()
        document["kind"] = "later"
        for verdict in document["verdicts"]:
            verdict["kind"] = "later"
            verdict["new"] = verdict["finding"]["new"] = [1.5, "\u00e9"]
            sign(verdict, verifier, b"vericlust verdict\n")
        document["new"] = document["attempts"][0]["new"] = document["keys"]["new"] = {"a": 1}

    later = pickle.loads(pickle.dumps(signed_again(outcome.receipt, extend)))
    Receipt.from_json(later.to_json()).verify(later.keys)
    for unsigned in ('{"more": 1,', '{"new": 2,'):
        with pytest.raises(InputError):
            Receipt.from_json(unsigned + later.to_json().decode()[1:]).verify(later.keys)


@pytest.mark.parametrize("size", [1.0, 1e-9, 1e10, 1e30])
def test_a_receipt_survives_a_reader_that_has_only_doubles(size):
    rows = size * np.array([[0.0], [2], [10], [12]])
    outcome = Embedded().run(Job(KMeansSpec(k=2, seed=2**60 + 1), rows))
    assert outcome.receipt.parameters["seed"] == str(2**60 + 1)
    assert isinstance(outcome.summary["inertia"], float)
    doubles = json.loads(outcome.receipt.to_json(), parse_int=float)
    Receipt.from_json(rfc8785.dumps(doubles)).verify(outcome.receipt.keys)


def test_the_check_that_the_first_release_documented_still_passes():
    receipt = Embedded().run(Job(KMeansSpec(k=2), np.array([0.0, 2, 10, 12]))).receipt
    document = json.loads(receipt.to_json())
    assert document["summary"]["inertia"] == 4
    for name, key, fields in (
        ("receipt", receipt.keys.owner, document),
        ("verdict", receipt.keys.verifier, dict(document["verdicts"][0])),
    ):
        signature = base64.b64decode(fields.pop("signature"))
        text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
        signing.verify(key, signature, f"vericlust {name}\n{text}".encode())


_TEXT = st.text(st.characters(max_codepoint=127)) | st.text()
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(_TEXT, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(_JSON)
def test_what_is_signed_is_the_canonical_form_of_what_is_written(value):
    value = canonical.representable(value)
    text, signed = canonical.encode(value)
    assert signed == rfc8785.dumps(value) == canonical.dumps(canonical.loads(text))


def receipt_with(old, verdicts, keys, attachment=None):
    result = Manifest(msgspec.msgpack.encode({}), old.released)
    text = sign_receipt(
        OWNER,
        keys=keys,
        isolated=True,
        job=old.job,
        kind=old.kind,
        request=Manifest(msgspec.msgpack.encode(old.parameters), old.inputs),
        attachment=attachment,
        result=result,
        attempts=old.attempts,
        verdicts=msgspec.msgpack.decode(msgspec.msgpack.encode(verdicts), type=list[Verdict]),
    )
    return Receipt.from_json(text)


@pytest.mark.parametrize("inertia", [22.5, 4.0, 1e-5, 1e18])
def test_verdicts_that_a_ledger_of_format_1_holds_verify_in_a_new_receipt(inertia):
    old, verifier = Receipt.from_json(FORMAT_1.read_bytes()), signing.new_key()
    verdicts = json.loads(FORMAT_1.read_text())["verdicts"]
    verdicts[1]["finding"]["figures"]["inertia"] = inertia
    for fields in verdicts:
        del fields["signature"]
        text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
        fields["signature"] = signing.sign(verifier, f"vericlust verdict\n{text}".encode())
    keys = PublicKeys(*map(signing.public_key, (OWNER, verifier)))
    receipt = receipt_with(old, msgspec.convert(verdicts, list[Verdict]), keys)
    assert (receipt.format, receipt.verify(keys)) == (2, (False, True, True))
    forged = signed_again(receipt, lambda d: d["verdicts"][1]["finding"].update(caveat=""))
    with pytest.raises(MalformedError, match="verifier's signature"):
        forged.verify(keys)


@pytest.mark.parametrize(
    "params", [{"private": "x"}, {"source": {"a": b"x"}}, {"source": {"a": "x" * 10**5}}, 7]
)
def test_of_another_programs_attachment_a_receipt_holds_only_the_hash(params):
    old, attachment = Receipt.from_json(FORMAT_1.read_bytes()), Payload.of(params).manifest
    keys = PublicKeys(signing.public_key(OWNER), old.keys.verifier)
    receipt = receipt_with(old, old.verdicts, keys, attachment)
    receipt.verify(keys)
    assert (receipt.attachment_sha256, receipt.source) == (attachment.sha256, msgspec.UNSET)


def test_an_outcome_with_another_attachment_is_refused(outcome):
    outcome.verify(outcome.receipt.keys, outcome.receipt.job)
    swapped = type(outcome)(outcome.receipt, outcome.result, Payload.of("other"))
    with pytest.raises(MalformedError, match="another attachment"):
        swapped.verify(outcome.receipt.keys, outcome.receipt.job)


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
    assert main(["receipt", str(STORED / "format-1/result"), *where]) == 1
    assert "another deployment" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"), [("[]", "not a vericlust"), ('{"format": 9}', "upgrade")]
)
def test_what_is_not_a_receipt_is_bad_input(tmp_path, capsys, text, message):
    (tmp_path / "receipt.json").write_text(text)
    assert main(["receipt", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
