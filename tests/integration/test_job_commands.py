import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.integration.support import running_stack
from vericlust import Client, KMeans
from vericlust.cli import main

ROWS = np.random.default_rng(0).random((2000, 2)) * [1, 1000]
KMEANS = "kmeans data.csv -k 4 --id who --missing drop --scale standard"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = [f"C{number},{a},{b}" for number, (a, b) in enumerate(ROWS)]
    Path("data.csv").write_text("\n".join(["who,a,b", "gap,,1", *lines]))
    return lambda command: (main(command.split()), *capsys.readouterr())


@pytest.fixture
def folder(honest_deployment):
    return honest_deployment[0].layout.root


def test_a_detached_job_is_saved_later_without_its_data_file(cli, folder, monkeypatch):
    monkeypatch.delenv("VERICLUST_DEPLOYMENT", raising=False)
    assert cli(f"{KMEANS} --out embedded")[0] == 0
    monkeypatch.setenv("VERICLUST_DEPLOYMENT", str(folder))
    job = cli(f"{KMEANS} --detach --idempotency-key once")[1].strip()
    assert json.loads(cli(f"{KMEANS} --detach --idempotency-key once --json")[1]) == {"job": job}
    Path("data.csv").unlink()

    status, printed, _ = cli(f"result {job} --wait --out fetched --json")
    assert (status, json.loads(printed)["columns"]) == (0, ["a", "b"])
    for name in ("labels.csv", "centers.csv", "scaling.json"):
        assert Path("fetched", name).read_bytes() == Path("embedded", name).read_bytes()
    assert "row 1 (C0)" in Path("fetched/report.html").read_text()
    assert cli("receipt fetched")[0] == 0
    labels = Path("fetched/labels.csv")
    labels.write_text(labels.read_text().replace(",C0", ",C00"))
    assert cli(f"receipt fetched --keys {folder}/public-keys.json")[0] == 1


def test_a_detached_job_and_one_on_a_dataset_give_the_model_of_an_embedded_one(cli, folder):
    reading, deployment = "--id who --missing median --scale log", f"--deployment {folder}"
    saving = "--distances --annotate"
    assert cli(f"kmeans data.csv -k 2 {reading} {saving} --out embedded")[0] == 0
    assert cli(f"dataset add modelled data.csv {reading} {deployment}")[0] == 0
    for data in f"data.csv {reading}", "@modelled":
        job = cli(f"kmeans {data} -k 2 --detach {deployment}")[1].strip()
        assert cli(f"result {job} --wait --out fetched {deployment}")[0] == 0
        assert (
            cli("predict fetched data.csv --distances")[1]
            == Path("embedded/labels.csv").read_text()
        )
        ours, embedded = (
            json.loads(Path(each, "model.json").read_text()) for each in ("fetched", "embedded")
        )
        assert ours == embedded | {"job": job}

        assert cli(f"result {job} --data data.csv {saving} --out fetched {deployment}")[0] == 0
        for name in "labels.csv", "annotated.csv":
            assert Path("fetched", name).read_bytes() == Path("embedded", name).read_bytes()
        assert cli(f"receipt fetched --data data.csv {deployment}")[0] == 0
    Path("other.csv").write_text(Path("data.csv").read_text().replace("C1,", "D1,"))
    assert (
        "other ids" in cli(f"result {job} --data other.csv {saving} --out fetched {deployment}")[2]
    )


def test_a_job_submitted_again_with_other_ids_keeps_those_that_were_signed(cli, folder):
    again = f"{KMEANS} --deployment {folder} --idempotency-key twice --out out"
    cli(again)
    Path("data.csv").write_text(Path("data.csv").read_text().replace("C", "D"))
    assert "ids of that submission" in cli(again)[2]
    assert cli(f"receipt out --deployment {folder}")[0] == 0


def test_an_attached_job_shows_its_progress_and_claims_isolation(cli, folder):
    status, printed, told = cli(f"{KMEANS} --deployment {folder} --json")
    assert (status, json.loads(printed)["isolated"]) == (0, True)
    assert "Attempt 1: sent to the pool" in told
    assert "no isolation" not in told


def test_the_commands_that_an_interrupted_job_prints_can_be_pasted(cli, folder, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.delenv("VERICLUST_DEPLOYMENT", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(Client, "result", interrupt)
        told = cli(f"{KMEANS} --deployment {folder}")[2]
    assert "The job keeps running" in told
    fetch, cancel = re.findall("`vericlust (.*?)`", told)
    assert (cli(fetch)[0], cli(cancel)[0]) == (0, 0)


def test_the_estimator_runs_on_a_deployment(folder):
    remote, local = (KMeans(4, random_state=0, deployment=at).fit(ROWS) for at in (folder, None))
    assert remote.receipt_.isolated
    assert remote.labels_.tolist() == local.labels_.tolist()


def test_a_result_that_is_not_there_is_no_rejection(cli, tmp_path):
    with running_stack(tmp_path / "idle", {"a": None}):
        job = cli(f"{KMEANS} --deployment idle --detach")[1].strip()
        for waiting in ("", "--timeout 0.1"):
            status, _, told = cli(f"result {job} --deployment idle --out out {waiting}")
            assert (status, "queued" in told or "running" in told) == (3, True)
        assert cli("result 0123456789abcdef --deployment idle")[0] == 2
    assert not Path("out").exists()
