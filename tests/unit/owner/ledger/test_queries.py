"""What the ledger answers, and what it leaves on the disk."""

import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.owner.ledger.support import add_job, end_job, ledger_bytes, saved_payload
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import JobState
from vericlust_owner.ledger import DiskFullError, Inputs, Ledger
from vericlust_owner.ledger.inspection import snapshot

SECRET = b"private rows " * 20


@given(st.lists(st.sampled_from(["a1", "a2", "b1", ""])), st.integers(0, 9), st.integers(1, 9))
def test_a_client_gets_exactly_its_own_jobs_events(jobs, after, limit):
    ledger = Ledger()
    for job in ("a1", "a2", "b1"):
        add_job(ledger, job, client=job[0])
    for job in jobs:
        ledger.add_event(Event(action="something", job=job))
    events = ledger.events(after, 1000)
    assert ledger.events_with_clients(after, 1000) == [(e, e.job[:1] or None) for e in events]
    assert ledger.events(after, limit, client="a") == [e for e in events if "a" in e.job][:limit]
    assert ledger.events(after, limit, "a2", "a") == [e for e in events if e.job == "a2"][:limit]
    assert ledger.events(after, limit, "a2", "b") == ledger.events(after, limit, client="") == []


def test_ledgers_in_memory_share_nothing():
    first = Ledger()
    add_job(first, "job")
    first.commit()
    assert Ledger().job("job") is None


def test_open_jobs_of_any_kind_come_oldest_first(ledger):
    for job, kind in zip("dcba", ("new kind", "kmeans", "meanshift", "kmeans"), strict=True):
        add_job(ledger, job, kind=kind)
    ledger.set_job_state("c", JobState.RUNNING)
    end_job(ledger, "b")
    assert [entry.submission.job for entry in ledger.open_jobs()] == ["d", "c", "a"]


def test_inputs_and_checkpoints_can_be_replaced_until_the_job_ends(ledger, tmp_path):
    add_job(ledger, "job")
    assert ledger.checkpoint("job") is None
    for saved in (saved_payload(b"first"), saved_payload(SECRET)):
        ledger.put_checkpoint("job", saved)
        ledger.set_inputs("job", Inputs(saved))
        assert (ledger.checkpoint("job"), ledger.inputs("job")) == (saved, Inputs(saved))
    ledger.commit()
    end_job(ledger, "job")
    ledger.put_checkpoint("job", saved)
    ledger.set_inputs("job", Inputs(saved))
    ledger.commit()
    assert ledger.checkpoint("job") is None
    assert SECRET in ledger_bytes(tmp_path)
    assert ledger.scrub()
    assert SECRET not in ledger_bytes(tmp_path)


@settings(max_examples=25)
@given(st.integers(0, 10**6).map(Random), st.sampled_from([3, 30, 100, 1500]))
def test_no_deleted_row_stays_in_any_of_the_ledgers_files(random, most):
    with tempfile.TemporaryDirectory() as name, closing(Ledger(Path(name, "ledger.sqlite"))) as it:
        jobs = [f"{number:04}" for number in range(150)]
        open_jobs = []
        for job in jobs:
            add_job(it, job, f"<rows of {job}>".encode() * random.randint(1, most))
            open_jobs.append(job)
            if random.random() < 0.4:
                end_job(it, open_jobs.pop(random.randrange(len(open_jobs))))
        random.shuffle(open_jobs)
        while len(open_jobs) > 30:
            ended = open_jobs.pop()
            end_job(it, ended, f"<labels of {ended}>".encode() * random.randint(1, most))
        it.commit()
        assert it.scrub()
        stored = ledger_bytes(Path(name))
        assert {job for job in jobs if f"<rows of {job}>".encode() in stored} <= set(open_jobs)
        assert b"<rows of " in stored
        assert len(it.prune(time.time())) == len(jobs) - len(open_jobs)
        assert b"<labels of " not in ledger_bytes(Path(name))


def test_scrubbing_does_not_wait_for_a_backup_and_leaves_its_snapshot_whole(ledger, tmp_path):
    add_job(ledger, "job")
    end_job(ledger, "job", SECRET)
    ledger.commit()
    with snapshot(tmp_path / "ledger.sqlite") as reader:
        assert ledger.prune(time.time()) == ["job"]
        assert not ledger.scrub()
        assert reader.count_jobs() == 1
    assert ledger.scrub()
    assert SECRET not in ledger_bytes(tmp_path)


def test_pruning_takes_only_jobs_that_had_ended_by_then(ledger):
    for job in ("old", "recent", "open"):
        add_job(ledger, job)
    end_job(ledger, "old")
    moment = ledger.job("old").ended
    time.sleep(0.002)
    end_job(ledger, "recent")
    assert ledger.prune(moment) == ["old"]
    assert [event.job for event in ledger.events(0, 10)] == ["recent", "open"]


def test_after_a_failed_write_nothing_is_committed_until_a_rollback(ledger):
    add_job(ledger, "kept")
    ledger.commit()
    ledger.put_party(Party(role="pool", name="a", public_key=bytes(32), password_sha256="0" * 64))
    assert ledger.active_pools() == ["a"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(DiskFullError, match="disk is full"):
            add_job(ledger, "lost", bytes(2**23))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for action in (ledger.commit, lambda: add_job(ledger, "later")):
        with pytest.raises(DiskFullError):
            action()
    ledger.rollback()
    assert ledger.active_pools() == []
    add_job(ledger, "later")
    ledger.commit()
    assert [entry.submission.job for entry in ledger.open_jobs()] == ["kept", "later"]
