"""The owner's trends, on a given clock."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust_common.protocol.monitoring import PERIODS_KEPT, Period, Step
from vericlust_owner.api.trends import Trend, Trends

ENDINGS = st.lists(st.tuples(st.floats(1000, 1290), st.none() | st.floats(0.001, 1e6)), max_size=60)


@given(ENDINGS)
def test_each_job_counts_in_its_period_and_latencies_are_right_within_their_bin(endings):
    trend, periods = Trend(Step.FIVE_MINUTES), {}
    for time, latency in sorted(endings, key=lambda each: each[0]):
        trend.count_job(time, latency)
        periods.setdefault(time // 5 * 5, []).append(latency)
    found = trend.periods(1290)
    assert [period.start for period in found] == list(periods)
    for period, jobs in zip(found, periods.values(), strict=True):
        latencies = [each for each in jobs if each is not None]
        assert (period.accepted, period.failed) == (len(latencies), jobs.count(None))
        for value, share in ((period.median, 0.5), (period.p95, 0.95)):
            exact = np.quantile(latencies, share, method="inverted_cdf") if latencies else None
            assert value == (exact and pytest.approx(exact, rel=0.045))


def test_a_period_keeps_its_peak_load_and_old_periods_are_dropped():
    trend = Trend(Step.HOUR)
    for time, running, waiting in ((600, 2, 1), (630, 1, 7), (660, 0, 0)):
        trend.note_load(time, running, waiting)
    assert trend.periods(661) == [Period(600, running=2, waiting=7)]
    assert trend.periods(660 + 60 * PERIODS_KEPT) == []


def test_a_clients_trend_has_only_its_own_jobs():
    trends = Trends()
    for client in "xxy":
        trends.count_job(client, 5000, 1.0)
    accepted = [trends.periods(each, Step.DAY, 5001)[0].accepted for each in ("x", "y", None)]
    assert accepted == [2, 1, 3]
    assert trends.periods("z", Step.DAY, 5001) == []
