"""A study's terms, key and result as they are stored, and what happens when they are changed."""

import json
import math
import re
import shutil
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from tests.paths import STORED
from vericlust import InputError, load_model, studies, verify_receipt
from vericlust.results.study_receipt import StudyReceipt, read_receipt
from vericlust.studies.encryption import decrypt_answer
from vericlust.studies.folder import read_keys
from vericlust_common.meanshift.ckks import SavedSecret
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_common.study.blocks import PROFILE
from vericlust_owner.ledger import Ledger

SAMPLE = STORED / "study-1"
KEYS = SAMPLE / "public-keys.json"
TERMS = studies.read_terms(SAMPLE / "study")
RECEIPT = read_receipt(SAMPLE / "result/receipt.json")
SIGNING_KEY = read_keys(SAMPLE / "study", TERMS).signing_key


@pytest.fixture
def result(tmp_path):
    return Path(shutil.copytree(SAMPLE / "result", tmp_path / "result"))


def edit(file, change):
    fields = json.loads(file.read_text())
    change(fields)
    file.write_text(json.dumps(fields))


def test_a_stored_key_still_decrypts_a_stored_answer():
    secret = SavedSecret(PROFILE, Blob(read_keys(SAMPLE / "study", TERMS).secret_key))
    answer = Payload.of(None, **{"answer-0": (SAMPLE / "answer").read_bytes()})
    sums = decrypt_answer(secret, RECEIPT.requests[0].question, answer)
    assert sums[:, -1].mean() == pytest.approx(3600, abs=50)


def test_a_stored_result_is_still_valid_and_labels_rows():
    found = verify_receipt(SAMPLE / "result", KEYS)
    assert (found.problem, found.compared) == ("", ["model.json", "centers.csv"])
    for rows in [[54], [31], [99]], pd.DataFrame({"bmi": 20, "Age": [54, 31, 99]}):
        assert load_model(SAMPLE / "result").predict(rows).tolist() == [0, 1, 2]


def test_a_stored_ledger_keeps_its_study_and_the_charge(tmp_path):
    file = shutil.copy(STORED / "format-7/deployment/state/ledger.sqlite", tmp_path)
    with closing(Ledger(Path(file))) as ledger:
        (entry,) = ledger.studies()
    assert (entry.terms, entry.spent, list(entry.contributions)) == (TERMS, 200, ["x"])


def test_terms_survive_reformatting_and_no_change_of_meaning(tmp_path):
    fields, file = json.loads(TERMS.to_json()), tmp_path / "terms.json"
    text = json.dumps(fields, indent=4, sort_keys=True).replace("18.0", "18").replace("\n", "\r\n")
    file.write_text(text, encoding="utf-8-sig")
    assert studies.read_terms(file).id == TERMS.id
    for change in [
        {"budget": {"epsilon": 1.0, "delta": 1e-6}},
        {"budget": {"epsilon": 1000}},
        {"public_key_sha256": "0" * 64},
        {"remarks": "approved"},
        {"format": "1"},
    ]:
        file.write_text(json.dumps(fields | change))
        with pytest.raises(InputError, match="were altered"):
            studies.read_terms(file)


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 1, 3, 10, 100])
def test_the_guarantee_in_words_is_no_stronger_than_the_budget(epsilon):
    terms = msgspec.structs.replace(TERMS, budget=type(TERMS.budget)(epsilon, 6e-4))
    found = re.search(r"at most (\S+) times .* 1 in 1,666\.", studies.disclose(terms).guarantee)
    assert 1 <= float(found[1].replace(",", "")) / math.exp(epsilon) < 1.01


def test_a_site_sees_the_terms_before_anything_is_sent(cli, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(studies, "contribute", interrupted)
    ran = cli(f"study contribute {SAMPLE}/study rows.csv --deployment nowhere", rows="age\n30\n")
    assert ran.status == 130
    assert "Who could learn what" in ran.out
    assert "study status" in ran.err


def test_a_study_is_not_created_in_a_file():
    with pytest.raises(InputError, match="is a file"):
        studies.create("s", {"age": (18, 100)}, KEYS, deployment="nowhere")


@pytest.mark.parametrize(
    ("file", "change", "problem"),
    [
        ("model.json", lambda f: f["centers"].reverse(), "not the model that the analyst signed"),
        ("model.json", lambda f: f["scaling"].update(mean=[0]), "not the model"),
        ("receipt.json", lambda f: f["clusters"]["sizes"].reverse(), "the analyst's signature"),
        ("receipt.json", lambda f: f["answers"].pop(), "the analyst's signature"),
        ("receipt.json", lambda f: f["terms"]["budget"].update(epsilon=1), "were altered"),
    ],
)
def test_a_changed_result_is_not_valid_and_labels_nothing(result, file, change, problem):
    edit(result / file, change)
    assert problem in verify_receipt(result, KEYS).problem
    with pytest.raises(InputError, match=problem):
        load_model(result)


def test_changed_centers_and_another_deployments_keys_are_not_valid(result):
    assert "another deployment" in verify_receipt(result, STORED / "format-1/deployment").problem
    (result / "centers.csv").write_text("age\n55\n30\n80\n")
    assert "centers.csv does not hold" in verify_receipt(result, KEYS).problem


@pytest.mark.parametrize(
    ("answers", "epsilon"),
    [(slice(1, None), 3), (slice(None), 1)],
)
def test_the_analyst_cannot_sign_away_a_charge(result, answers, epsilon):
    terms = msgspec.structs.replace(TERMS, budget=type(TERMS.budget)(epsilon))
    forged = StudyReceipt.sign(SIGNING_KEY, terms, RECEIPT.clusters, RECEIPT.answers[answers])
    (result / "receipt.json").write_bytes(forged.to_json())
    assert "belongs to another question" in verify_receipt(result, KEYS).problem


def test_a_result_replaces_only_an_earlier_one_and_markup_stays_text(tmp_path):
    columns = (msgspec.structs.replace(TERMS.columns[0], name="=<b>age</b>"),)
    terms = msgspec.structs.replace(TERMS, columns=columns)
    result = studies.StudyResult(
        StudyReceipt.sign(SIGNING_KEY, terms, RECEIPT.clusters, RECEIPT.answers)
    )
    for _ in range(2):
        result.save(tmp_path / "out")
    assert "<b>age" not in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "out/centers.csv").read_text().startswith("'=")
    (tmp_path / "centers.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        result.save(tmp_path)
    with pytest.raises(InputError, match="holds a secret key"):
        result.save(SAMPLE / "study")
    assert np.array_equal(
        result.centers, np.loadtxt(tmp_path / "out/centers.csv", skiprows=1, ndmin=2)
    )
