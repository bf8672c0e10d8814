"""The overview's verdict on a deployment's health, and its charts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.gateway.dashboard.test_live_timeline import pool
from vericlust_common.protocol.monitoring import Overview, Period, Step, WaitingGroup
from vericlust_common.protocol.records import Waiting
from vericlust_gateway.dashboard.charts import charts
from vericlust_gateway.dashboard.health import problems


def overview(**changes):
    lists = ("longest_running", "waiting_groups", "trend", "rejections", "losses")
    healthy = {"now": 6030, "started": 0, "paused": False, "disk_full": False, "verifiers": 1}
    healthy |= {"pools": [pool("a")], "workers": 1, "running": 0, "waiting": 0, "failed_lately": 0}
    return Overview(**healthy | {name: [] for name in lists} | changes)


def waiting(cause):
    return [WaitingGroup(Waiting(cause, ""), 2, "job", 0)]


@pytest.mark.parametrize(
    ("changes", "tone", "words"),
    [
        ({"paused": True}, "bad", "Redis"),
        ({"disk_full": True}, "bad", "disk is full"),
        ({"verifiers": 0}, "bad", "No verifier"),
        ({"pools": [pool("a", "quarantined")]}, "bad", "Every pool is out of service"),
        ({"waiting_groups": waiting("no_pool")}, "bad", "No pool can take 2 waiting jobs"),
        ({"workers": 0}, "warn", "has a worker"),
        ({"pools": [pool("a"), *(pool(n, "quarantined") for n in "bc")]}, "warn", "b and c are"),
        ({"failed_lately": 1}, "warn", "1 job failed"),
    ],
)
def test_the_gravest_problem_comes_first(changes, tone, words):
    first = problems(overview(**changes))[0]
    assert first.tone == tone
    assert words in first.text


def test_busy_pools_and_an_ejected_one_are_healthy():
    pools = [pool("a"), pool("b", "ejected")]
    assert problems(overview(pools=pools, waiting_groups=waiting("busy"))) == []


def test_a_rate_counts_only_the_time_for_which_the_owner_has_watched():
    trend = [Period(5880, accepted=10), Period(6000, accepted=10)]
    _, throughput, _ = charts(overview(started=5925, trend=trend), Step.HOUR)
    assert throughput.series[0].readings[-4:] == ["none", "40", "0", "20"]


@settings(max_examples=25)
@given(st.integers(0, 10**7), st.floats(1e-4, 1e7), st.sampled_from(Step), st.floats(0, 6030))
def test_any_values_are_drawn_without_what_the_policy_forbids(count, seconds, step, started):
    period = Period(6025 // step * step, count, 0, count, 1, seconds, seconds)
    for chart in charts(overview(trend=[period], started=started), step):
        assert chart.svg.count("<text") >= 5
        assert "style" not in chart.svg
        assert "<script" not in chart.svg
