"""Usage, prices and stored bytes."""

import shutil
import time
from contextlib import closing

import pytest

from tests.paths import STORED
from vericlust_common.protocol.records import ClientTerms, Placement, PoolTerms
from vericlust_owner.ledger import Ledger

HOUR = 3600


def usage(ledger, since=0, until=1e10, client=None):
    rows = ledger.usage_page(since, until, client, ("", ""), 100)
    return [
        (row.pool, row.accepted_seconds, row.wasted_seconds, row.accepted_cost, row.wasted_cost)
        for row in rows
    ]


@pytest.fixture
def ledger():
    with closing(Ledger()) as ledger:
        yield ledger


def test_work_keeps_its_price_and_work_without_one_takes_the_present_one(ledger):
    ledger.count_work("a", "x", HOUR, 2 * HOUR)
    assert usage(ledger) == [("a", HOUR, 2 * HOUR, None, None)]
    for price in 0, 3, 10:
        ledger.put_terms("pool:a", PoolTerms(price=price))
        ledger.count_work("a", "x", HOUR, 0)
    assert usage(ledger) == [("a", 4 * HOUR, 2 * HOUR, 10 + 0 + 3 + 10, 20)]
    assert usage(ledger, client="y") == []


def test_periods_that_meet_at_a_quarter_of_an_hour_count_everything_once(ledger, monkeypatch):
    for now, seconds in (899.9, 1), (900, 2), (1799.9, 4), (1800, 8):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        ledger.count_work("a", "x", seconds, 0)
    periods = (0, 900), (900, 1800), (1800, 2700), (1000, 1801)
    assert [usage(ledger, *period)[0][1] for period in periods] == [1, 6, 8, 14]


def test_a_rollback_drops_the_work_that_was_not_committed(ledger):
    ledger.count_work("a", "x", 1, 0)
    ledger.commit()
    ledger.count_work("a", "x", 2, 0)
    ledger.rollback()
    assert usage(ledger)[0][1] == 1


def test_only_work_that_was_still_undecided_is_wasted_by_a_restart_and_only_once(ledger):
    for job, seconds in ("running", 10), ("running", 20), ("ended", 5), ("ended", 0):
        ledger.set_undecided_work(job, "a", "x", seconds)
    ledger.waste_undecided_work()
    ledger.waste_undecided_work()
    assert usage(ledger) == [("a", 0, 20, None, None)]


def sample(number, folder):
    path = STORED / f"format-{number}/deployment/state/ledger.sqlite"
    return closing(Ledger(shutil.copy(path, folder / str(number))))


def test_the_stored_sample_keeps_its_terms_usage_and_placement(tmp_path):
    with sample(5, tmp_path) as ledger:
        ledger.waste_undecided_work()
        assert usage(ledger) == [("honest", 2 * HOUR, HOUR, 1, 0.5), ("lazy", 0, 1800, None, None)]
        assert ledger.client_terms("operator") == ClientTerms(
            avoid_pools=("lazy",), max_running=2, max_queued=10, max_stored=10**9
        )
        (status,) = map(ledger.status, list(ledger.open_jobs()))
        assert (status.name, status.priority) == ("the line", "high")
        assert status.placement == Placement(("honest",))


def test_jobs_from_before_format_5_count_toward_what_a_client_stores(tmp_path):
    with sample(4, tmp_path) as ledger:
        (queued,) = ledger.open_jobs()
        _, ended = ledger.page(None, None, "", 2)
        jobs = ledger.inputs(queued.submission.job).size + ended.ending.size
        assert ledger.stored_bytes("operator") - ledger.dataset_bytes("operator") == jobs > 0
