"""When an owner may start, and what it can do on a full disk."""

import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from tests.unit.owner.ledger.support import add_job, end_job, fill
from vericlust import InputError
from vericlust.cli import main
from vericlust.deployment.creation import create_deployment
from vericlust.deployment.first_start import prepare_state
from vericlust_owner.ledger import DiskFullError
from vericlust_owner.state import RESERVE_BYTES, StateFolder


def start(root, state):
    """What `vericlust owner` does before it serves. Returns the ids of the open jobs."""
    prepare_state(root, state)
    folder = StateFolder(state)
    try:
        with closing(folder.open_ledger()) as ledger:
            return [entry.submission.job for entry in ledger.open_jobs()]
    finally:
        folder.unlock()


@pytest.fixture
def root(tmp_path):
    return create_deployment(tmp_path / "deployment").root


@pytest.fixture
def state(root):
    """The state folder of a deployment that has run, with one job."""
    prepare_state(root, root / "state")
    folder = StateFolder(root / "state")
    with closing(folder.open_ledger()) as ledger:
        add_job(ledger, "job", folder=folder.path / "jobs/job")
        ledger.commit()
    folder.unlock()
    return folder.path


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4096)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(statement)


DAMAGE = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "emptied, with a log": lambda path: (
        path.write_bytes(b""),
        path.with_name("ledger.sqlite-wal").write_bytes(b"commits"),
    ),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "header overwritten": lambda path: overwrite(path, 0),
    "page overwritten": lambda path: overwrite(path, 4 * 4096),
    "table dropped": lambda path: execute(path, "DROP TABLE requests"),
    "another database": lambda path: (path.unlink(), execute(path, "CREATE TABLE other (a)")),
    "folder removed": lambda path: shutil.rmtree(path.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_without_a_good_ledger_the_owner_refuses_and_changes_no_file(root, state, damage, capsys):
    DAMAGE[damage](state / "ledger.sqlite")
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    for _ in range(2):
        assert main(["owner", str(root)]) == 2
        assert "vericlust restore" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in before} == before


def test_a_first_start_may_name_any_folder_but_a_later_one_must_name_the_same(root, tmp_path):
    assert start(root, tmp_path / "new/state") == start(root, tmp_path / "new/state") == []
    with pytest.raises(InputError, match="--state"):
        start(root, root / "state")


def test_with_read_only_credentials_a_removed_state_folder_is_still_noticed(tmp_path):
    unwritable, state = tmp_path / "missing/secrets", tmp_path / "volume/state"
    assert start(unwritable, state) == []
    shutil.rmtree(state)
    with pytest.raises(InputError, match="vericlust restore"):
        start(unwritable, state)


@pytest.mark.parametrize("trace", ["state/jobs/job/array", "logs/owner.log"])
def test_a_deployment_that_ran_before_there_were_markers_is_known_by_its_traces(root, trace):
    (root / trace).parent.mkdir(parents=True)
    (root / trace).write_text('{"action": "owner.started"}\n')
    with pytest.raises(InputError, match="vericlust restore"):
        start(root, root / "state")


def test_a_new_ledger_is_made_on_request_and_the_old_state_is_kept(root, state):
    assert start(root, state) == ["job"]
    assert main(["owner", str(root), "--new-ledger"]) == 0
    assert start(root, state) == []
    (replaced,) = (state / "replaced").iterdir()
    assert any((replaced / "jobs/job").iterdir())
    assert start(root, replaced) == ["job"]


def test_one_owner_at_a_time_has_the_folder(root, state, capsys):
    StateFolder(state).lock()
    for options in ([], ["--new-ledger"]):
        assert main(["owner", str(root), *options]) == 2
        assert "another owner" in capsys.readouterr().err


def test_deleting_excludes_other_threads_and_clears_only_abandoned_pins(state):
    folder, entered = StateFolder(state), threading.Event()

    def delete():
        with folder.deleting():
            entered.set()

    with folder.pins() as pins:
        with folder.deleting():
            (state / "pinned/abandoned").mkdir()
            threading.Thread(target=delete).start()
            assert not entered.wait(0.2)
        assert entered.wait(30)
        assert list((state / "pinned").iterdir()) == [pins]
    assert not pins.exists()


def test_with_no_byte_free_the_ledger_opens_answers_and_is_pruned(disk):
    folder = StateFolder(disk / "state")
    folder.create()
    with closing(folder.open_ledger()) as ledger:
        assert folder.has_room(2**20)
        assert not folder.has_room(40 * 2**20)
        for job in map(str, range(800)):
            add_job(ledger, job)
            end_job(ledger, job, bytes(30_000))
            ledger.commit()
        ledger.scrub()
        fill(disk)
        add_job(ledger, "refused")
        with pytest.raises(DiskFullError):
            ledger.commit()
        ledger.rollback()
        assert ledger.job("799").ending.result
    for _ in range(2):  # Whatever filled the disk also takes what the owner frees.
        fill(disk)
        folder.open_ledger().close()
    fill(disk)
    with closing(folder.open_ledger()) as ledger:
        assert ledger.job("799").ending.result
        assert not folder.has_room(0)
        assert not folder.restore_reserve()
        fill(disk)
        pruned = []
        while batch := folder.using_reserve(lambda: ledger.prune_batch(time.time())):
            pruned += batch
        assert len(set(pruned)) == 800
        assert folder.has_room(2**20)
        assert folder.restore_reserve()
        assert (folder.path / "reserve").stat().st_blocks * 512 >= RESERVE_BYTES


def test_a_state_folder_shared_with_other_files_keeps_them_through_a_new_ledger(root):
    start(root, root)
    assert main(["owner", str(root), "--state", str(root), "--new-ledger"]) == 0
    assert (root / "pools/a.toml").exists()
