"""What users stored with an earlier release still opens, whole."""

import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.integration.support import history
from tests.paths import STORED
from vericlust import Client, InputError, restore
from vericlust.cli import main
from vericlust.deployment.archive import BACKUP_FORMAT
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import Stack
from vericlust_owner.ledger import LEDGER_FORMAT, Ledger

BACKUPS = sorted(STORED.glob("*/backup.zip"))


def test_the_current_formats_have_a_sample():
    ledgers = [path.read_bytes() for path in STORED.glob("*/deployment/state/ledger.sqlite")]
    assert LEDGER_FORMAT in [int.from_bytes(data[60:64]) for data in ledgers]  # user_version
    indexes = [json.loads(zipfile.Path(path, "backup.json").read_text()) for path in BACKUPS]
    assert BACKUP_FORMAT in [index["format"] for index in indexes]


@pytest.mark.parametrize("file", BACKUPS, ids=lambda path: path.parent.name)
def test_a_backup_still_restores_to_its_deployment(file, tmp_path):
    assert restore(file, tmp_path).jobs == 2
    expected = file.with_name("deployment")
    for path in filter(Path.is_file, expected.rglob("*")):
        assert (tmp_path / path.relative_to(expected)).read_bytes() == path.read_bytes()


def test_a_receipt_of_format_1_still_matches_its_keys_files_and_data():
    sample = STORED / "format-1"
    keys = ["--keys", str(sample / "deployment/public-keys.json")]
    data = ["--data", str(sample / "points.csv"), "--scale", "standard"]
    assert main(["receipt", str(sample / "result"), *keys, *data]) == 0


@pytest.mark.parametrize(
    "result", ["format-1/result", "format-2/deployment-result", "format-3/deployment-result"]
)
def test_a_deployment_keeps_its_results_and_finishes_its_queue(result, tmp_path, monkeypatch):
    sample = (STORED / result).parent
    root, port = shutil.copytree(sample / "deployment", tmp_path / "deployment"), any_free_port()
    configuration = root / "redis/redis.conf"
    configuration.write_text(re.sub(r"(?m)^port \d+", f"port {port}", configuration.read_text()))
    monkeypatch.setenv("VERICLUST_REDIS", f"redis://127.0.0.1:{port}")
    with Stack(root) as stack, Client(root) as client:
        stack.start_redis()
        stack.start_owner()
        stack.start_verifier("--slots", "1")
        stack.start_worker("honest", "--slots", "1")
        stack.wait_until_ready()
        queued, finished = client.jobs()
        assert history(finished) == [("lazy", "rejected"), ("honest", "accepted")]
        assert [pool.state for pool in client.pools()] == ["quarantined", "active"]
        assert list(client.events(finished.job))[-1].action == "job.accepted"
        assert np.bincount(client.result(queued.job).labels).tolist() == [4200, 4200]
        out = tmp_path / "out"
        assert main(["result", finished.job, "--deployment", str(root), "--out", str(out)]) == 0
    for name in ("labels.csv", "centers.csv"):
        assert (out / name).read_text() == (STORED / result / name).read_text()


def test_a_ledger_from_a_later_release_is_refused_by_name(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger")) as database:
        database.execute(f"PRAGMA user_version = {LEDGER_FORMAT + 1}")
    with pytest.raises(InputError, match="upgrade vericlust"):
        Ledger(tmp_path / "ledger")
