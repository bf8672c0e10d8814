"""A backup comes back whole, or is refused with nothing changed."""

import hashlib
import json
import shutil
import sqlite3
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.unit.owner.ledger.support import (
    add_job,
    add_job_on_dataset,
    end_job,
    fill,
    saved_payload,
)
from vericlust import InputError, UnfinishedError, backup, restore
from vericlust.cli import main
from vericlust.deployment.creation import Blueprint, create_deployment
from vericlust.deployment.first_start import credential_in_use, prepare_state
from vericlust_owner.ledger import Ledger
from vericlust_owner.state import StateFolder

ROWS = b"rows" * 10_000
ARRAY = f"state/jobs/job/{hashlib.sha256(ROWS).hexdigest()}"
LEDGER = "state/ledger.sqlite"


def add_state(root, state):
    prepare_state(root, state)
    with closing(Ledger(state / "ledger.sqlite")) as ledger:
        add_job(ledger, "job", ROWS, folder=state / "jobs/job")
        add_job_on_dataset(ledger, "shared", b"a dataset", state / "datasets/name")
        ledger.commit()


@pytest.fixture
def root(tmp_path):
    root = create_deployment(tmp_path / "deployment", Blueprint(tls=True)).root
    add_state(root, root / "state")
    return root


@pytest.fixture
def file(root, tmp_path):
    return Path(backup(root, tmp_path / "backup").file)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and "sqlite-" not in path.name)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def open_jobs(state):
    with closing(Ledger(state / "ledger.sqlite")) as ledger:
        return [entry.submission.job for entry in ledger.open_jobs()]


def rewrite(file, changes, *, rehash=True, compression=zipfile.ZIP_STORED, **index_fields):
    """Change, add or (with None) drop members, as someone who knows the format would."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    index = json.loads(members.pop("backup.json")) | index_fields
    members = {name: data for name, data in members.items() if data is not None}
    if rehash:
        index["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in {**members, "backup.json": json.dumps(index)}.items():
            archive.writestr(name, data)


def test_a_restored_folder_has_every_file_but_logs_and_scratch(root, tmp_path, capsys):
    with (root / "compose.env").open("a") as environment:
        environment.write("VERICLUST_PUBLISH=0.0.0.0\n")
    expected, file, new = contents(root), tmp_path / "backup", tmp_path / "new"
    for name in ("logs/owner.log", "redis/dump.rdb", "state/jobs/job/a.part"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("left out")
    saved_payload(b"left out", root / "state/scratch/attempt")
    assert main(["backup", str(root), str(file), "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {("jobs", 2), ("arrays", 2)}
    assert main(["restore", str(file), str(new), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["jobs"] == 2

    restored = contents(new)
    assert restored.keys() == expected.keys() >= {"redis/redis.key", "pools/a.toml", ARRAY}
    assert {name for name in expected if restored[name] != expected[name]} <= {
        "compose.env",
        LEDGER,
    }
    moved = expected["compose.env"].replace(bytes(root), bytes(new))
    assert sorted(restored["compose.env"].split()) == sorted(moved.split())
    assert open_jobs(new / "state") == ["job", "shared"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in (file, new, new / "owner.toml"))


def test_a_prune_during_the_copy_neither_waits_nor_spoils_it(root, tmp_path):
    state, progress = StateFolder(root / "state"), []

    def prune(done, total):
        if not progress:
            with closing(Ledger(state.ledger_file)) as ledger, state.deleting():
                end_job(ledger, "job")
                ledger.prune(time.time())
                shutil.rmtree(state.path / "jobs/job")
        progress.append(done / total)

    backup(root, tmp_path / "backup", on_progress=prune)
    assert progress[-1] == 1
    assert ROWS not in contents(root).values()
    restore(tmp_path / "backup", tmp_path / "new")
    assert (tmp_path / "new" / ARRAY).read_bytes() == ROWS
    assert open_jobs(tmp_path / "new/state") == ["job", "shared"]


def test_a_state_folder_on_a_full_disk_elsewhere_is_backed_up_and_restored(disk, tmp_path):
    root, file = create_deployment(tmp_path / "deployment").root, tmp_path / "backup"
    add_state(root, disk / "state")
    StateFolder(disk / "state").restore_reserve()
    with pytest.raises(InputError, match=r"name its folder with state$"):
        backup(root, file)
    fill(disk)
    backup(root, file, state=disk / "state")
    fill(disk)
    with pytest.raises(UnfinishedError, match="disk"):
        backup(root, disk / "backup", state=disk / "state")
    restore(file, tmp_path / "new", state=tmp_path / "volume")
    assert open_jobs(tmp_path / "volume") == ["job", "shared"]


def test_a_lost_ledger_is_restored_in_place_and_newer_files_are_kept_aside(root, file):
    (root / LEDGER).unlink()
    saved_payload(b"newer", root / "state/jobs/newer")
    (root / "pools/newer.toml").write_text("newer")
    old_state, old_files = map(Path, restore(file, root).replaced)
    assert open_jobs(root / "state") == ["job", "shared"]
    assert b"newer" in contents(old_state).values()
    assert contents(old_files)["pools/newer.toml"] == b"newer"
    assert sorted(path.stem for path in (root / "pools").iterdir()) == ["a", "b"]


def test_a_good_ledger_or_another_deployment_is_replaced_only_by_force(root, file, tmp_path):
    other = create_deployment(tmp_path / "other").root
    for folder, cause in ((root, "good ledger"), (other, "another deployment")):
        before = contents(folder)
        with pytest.raises(InputError, match=cause):
            restore(file, folder)
        assert contents(folder) == before
        assert restore(file, folder, force=True).replaced
        assert set(before.values()) <= set(contents(folder).values())
        assert (folder / "owner.toml").read_bytes() == (root / "owner.toml").read_bytes()


def test_a_running_deployment_is_never_replaced(root, file):
    with credential_in_use(root / "owner.toml"), pytest.raises(InputError, match="is running"):
        restore(file, root, force=True)
    StateFolder(root / "state").lock()
    with pytest.raises(InputError, match="already running"):
        restore(file, root, force=True)


def test_a_backup_replaces_no_other_file(root, file):
    backup(root, file)
    before = contents(root)
    for target in (root / "owner.toml", root / LEDGER, root / "pools"):
        with pytest.raises(InputError, match="not a backup"):
            backup(root, target)
    assert contents(root) == before


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"other")])
def test_a_lost_array_is_named_and_never_costs_a_good_backup(root, file, tmp_path, damage):
    good = file.read_bytes()
    damage(root / ARRAY)
    for target in (file, tmp_path / "partial"):
        with pytest.raises(UnfinishedError, match=ARRAY):
            backup(root, target)
    assert file.read_bytes() == good
    assert restore(tmp_path / "partial", tmp_path / "new").lost_arrays == [ARRAY]


def test_a_damaged_ledger_never_replaces_a_good_backup(root, file):
    good = file.read_bytes()
    with (root / LEDGER).open("r+b") as ledger:
        ledger.seek(4 * 4096)
        ledger.write(b"\xff" * 4096)
    with pytest.raises(InputError, match=f"{root / LEDGER} is damaged"):
        backup(root, file)
    assert file.read_bytes() == good


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"../escaped.toml": b""}, {}, "no file of a deployment"),
        ({"/escaped.toml": b""}, {}, "no file of a deployment"),
        ({ARRAY.replace("jobs/job", "../.."): ROWS}, {}, "no file of a deployment"),
        ({ARRAY.replace("jobs", "lock"): ROWS}, {}, "no file of a deployment"),
        ({".bashrc": b""}, {}, "no file of a deployment"),
        ({ARRAY: b"other"}, {}, "does not match its hash"),
        ({"settings.toml": b"other"}, {"rehash": False}, "does not match its hash"),
        ({ARRAY: None}, {}, f"lacks {ARRAY}"),
        ({ARRAY: None}, {"rehash": False}, f"lacks {ARRAY}"),
        ({LEDGER: None}, {}, f"lacks {LEDGER}"),
        ({LEDGER: b"no database" * 100}, {}, "damaged"),
        ({"owner.toml": b"a = 1"}, {}, "not an owner's credential"),
        ({}, {"compression": zipfile.ZIP_DEFLATED}, "compressed"),
        ({}, {"format": 2}, "format 2; upgrade vericlust"),
    ],
)
def test_a_forged_backup_is_refused_and_leaves_nothing(file, tmp_path, changes, options, cause):
    rewrite(file, changes, **options)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=cause):
        restore(file, tmp_path / "new")
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE jobs SET id = '..' WHERE id = 'job'; DELETE FROM inputs; DELETE FROM events;",
        "UPDATE inputs SET inputs = 7;",
        "CREATE TRIGGER t AFTER INSERT ON events BEGIN UPDATE parties SET state = 'active'; END;",
    ],
)
def test_a_backup_with_a_forged_ledger_is_refused(root, file, tmp_path, script):
    with closing(sqlite3.connect(root / LEDGER)) as connection:
        connection.executescript(script)
    rewrite(file, {LEDGER: (root / LEDGER).read_bytes()})
    with pytest.raises(InputError, match="damaged"):
        restore(file, tmp_path / "new")


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 4000) | st.integers(1, 10**6), st.none() | st.integers(1, 255))
def test_a_cut_or_changed_backup_is_refused_or_comes_back_whole(root, file, from_end, mask):
    data, changed, new = bytearray(file.read_bytes()), file.with_name("x"), file.with_name("new")
    position = -from_end % len(data)
    data[position] ^= mask or 0
    changed.write_bytes(data if mask else data[:position])
    try:
        restore(changed, new)
    except InputError:
        assert not new.exists()
    else:
        assert mask
        different = contents(root).items() - contents(new).items()
        assert {name for name, _ in different} <= {"compose.env", LEDGER}
        assert open_jobs(new / "state") == ["job", "shared"]
        shutil.rmtree(new)
