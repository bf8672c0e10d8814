"""Every stored ledger reaches the current format with all of its rows."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.paths import STORED
from tests.unit.owner.ledger.support import add_job, end_job
from vericlust import InputError
from vericlust_owner.ledger import LEDGER_FORMAT, Ledger, database

LEDGER = "deployment/state/ledger.sqlite"


@pytest.fixture
def released(tmp_path):
    return shutil.copy(STORED / "format-1" / LEDGER, tmp_path / "ledger.sqlite")


def query(path, text):
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(text)]


def tables(path):
    names = query(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
    return {row["name"]: query(path, f"SELECT * FROM {row['name']}") for row in names}


def test_migrations_are_numbered_from_one_without_a_gap():
    scripts = sorted(Path(database.__file__).parent.glob("migrations/*"))
    assert [int(path.name[:4]) for path in scripts] == list(range(1, LEDGER_FORMAT + 1))


@pytest.mark.parametrize("sample", sorted(STORED.glob(f"*/{LEDGER}")), ids=lambda p: p.parts[-4])
def test_every_row_survives_and_the_schema_is_that_of_a_new_ledger(sample, tmp_path):
    path = shutil.copy(sample, tmp_path / "old")
    before = tables(path)
    assert all(before[name] for name in ("parties", "jobs", "inputs", "attempts", "events"))
    for each in (path, tmp_path / "new"):
        Ledger(each).close()
    after = tables(path)
    for name, rows in before.items():
        assert [old | new for old, new in zip(rows, after[name], strict=True)] == [
            new | old for old, new in zip(rows, after[name], strict=True)
        ]
    for text in ("SELECT sql FROM sqlite_master ORDER BY name", "PRAGMA user_version"):
        assert query(path, text) == query(tmp_path / "new", text)


def test_old_events_learn_their_client(released):
    with closing(Ledger(released)) as ledger:
        pairs = ledger.events_with_clients(0, 1000)
        assert {(bool(e.job), client) for e, client in pairs} == {(True, "operator"), (False, None)}
        assert ledger.events(0, 1000, client="operator") == [e for e, _ in pairs if e.job]


def test_a_migration_that_fails_changes_nothing(released, monkeypatch):
    before = tables(released)
    first, second, *_ = database.MIGRATIONS
    monkeypatch.setattr(database, "MIGRATIONS", [first, f"{second} SELECT * FROM nowhere;"])
    with pytest.raises(InputError, match="nowhere"):
        Ledger(released)
    assert tables(released) == before
    assert query(released, "PRAGMA user_version") == [{"user_version": 1}]


def test_a_released_ledger_shrinks_when_pruned(released):
    with closing(Ledger(released)) as ledger:
        for job in map(str, range(100)):
            add_job(ledger, job)
            end_job(ledger, job, bytes(30_000))
        ledger.commit()
        ledger.scrub()
        assert released.stat().st_size > 3_000_000
        assert len(ledger.prune(time.time())) == 101
        assert released.stat().st_size < 300_000
