"""Simulated figures against those that arithmetic, or queueing theory, gives."""

import pytest
from msgspec.structs import replace
from pytest import approx  # noqa: PT013

from tests.unit.drills.simulation.support import FREE, figures_of, jobs, record_of
from vericlust_common.runtime import runner, service
from vericlust_drills.simulation import Summary, find, simulate
from vericlust_drills.simulation.model import loop, machine, owner, plans, task
from vericlust_drills.simulation.scenario import Costs, JobCosts
from vericlust_owner import app
from vericlust_owner.broker import router, supervisor
from vericlust_owner.kmeans import rounds
from vericlust_worker.kmeans import tasks


def pool(name="a", **keys):
    return {"name": name, **keys}


def test_jobs_share_the_slots_at_their_speed_and_are_billed_for_them():
    pools = [pool(workers=2, slots=2, speed=2, price=36)]
    figures = figures_of(pools=pools, jobs=jobs(12, compute=10))
    assert figures.completion == approx(15, abs=0.01)
    assert figures.latency_median == approx(10, abs=0.01)
    assert figures.fleet.cost == approx(4 * 15 * 0.01, rel=0.01)
    assert figures.fleet.workers_busy == approx(1, abs=0.01)


def test_random_arrivals_at_one_worker_wait_as_long_as_queueing_theory_says():
    record = record_of(jobs=jobs(2000, compute=0.02, per_second=25, poisson=True))
    submitted = {event.job: event.time for event in record.by_action["job.submitted"]}
    latencies = [ending.time - submitted[job] for job, (ending,) in record.endings.items()]
    # M/D/1 at a load of one half: the mean wait is half of a job's length.
    assert sum(latencies) / len(latencies) == approx(0.03, rel=0.06)


@pytest.mark.parametrize(
    ("bottleneck", "rate"),
    [
        ({"costs": {"owner_job": 0.06, "owner_task": 0.02}}, 10),
        ({"jobs": jobs(200, compute=0.1, check=0.5), "verifiers": 4}, 8),
        ({"jobs": jobs(200, rows=125_000, columns=1), "costs": {"bandwidth": 18}}, 4),
    ],
    ids=["owner", "verifiers", "bandwidth"],
)
def test_the_scarcest_part_limits_the_rate(bottleneck, rate):
    keys = {"pools": [pool(workers=50)], "jobs": jobs(200, compute=0.1)} | bottleneck
    assert 200 / figures_of(**keys).completion == approx(rate, rel=0.05)


def test_a_slow_link_delays_only_the_first_round_of_a_sharded_job():
    sharded = jobs(compute=4, passes=4, rows=1000, columns=2500, spec={"k": 1, "shards": 2})
    figures = figures_of(pools=[pool(workers=2, bandwidth=1)], jobs=sharded)
    assert figures.completion == approx(10 + 2, abs=0.05)


def test_a_job_that_is_large_enough_is_sharded_unasked():
    large = jobs(compute=80, passes=2, rows=10**6, columns=128)
    assert figures_of(pools=[pool(workers=8)], jobs=large).completion == approx(10, abs=0.1)


@pytest.mark.parametrize(("check", "seconds", "wasted"), [("exact", 23, 0), ("sample", 33, 1 / 3)])
def test_only_a_job_whose_parts_are_checked_goes_on_from_where_it_was_killed(
    check, seconds, wasted
):
    figures = figures_of(
        jobs=jobs(compute=20, passes=20, spec={"check": check}),
        faults=[{"do": "kill", "target": "a", "at": 10.01, "for": 0}],
    )
    # A worker that starts again under its name loses its task after three eighths of a lease.
    assert figures.completion == approx(seconds, abs=0.3)
    assert figures.fleet.wasted == approx(wasted, abs=0.02)


def test_a_frozen_worker_goes_on_where_it_stood():
    fault = {"do": "freeze", "target": "a", "at": 1, "for": 2}
    assert figures_of(jobs=jobs(compute=5), faults=[fault]).completion == approx(7, abs=0.01)


@pytest.mark.parametrize(("notice", "lost"), [(0, True), (2, False)])
def test_preemption_loses_work_unless_the_notice_outlasts_a_job(notice, lost):
    spot = pool(workers=4, preempt_every=10, notice=notice, startup=5)
    figures = figures_of(pools=[spot], jobs=jobs(100, options={"max_attempts": 100}))
    assert (figures.pools[0].lost > 0) == lost
    assert figures.completion > 1.2 * 25


def test_an_autoscaler_pays_for_workers_from_their_start_until_it_drains_them():
    scale = {"max_workers": 5, "interval": 1, "linger": 2}
    figures = figures_of(
        pools=[pool(workers=0, autoscale=scale, startup=4, price=3600)],
        jobs=[*jobs(5, compute=3), *jobs(2, compute=0, per_second=0.01)],
    )
    assert figures.latency_median == approx(1 + 4 + 3, abs=0.1)
    assert 5 * (4 + 3) < figures.fleet.cost < 5 * (4 + 3 + 3) + (4 + 1)


def test_a_share_of_the_copies_cheat_and_only_those_are_caught():
    fleet = pool(copies=40, cheaters=0.1, cheats=["flip-labels"])
    record = record_of(pools=[fleet], jobs=jobs(80, compute=2, check=0.01), verifiers=40)
    caught = sorted(event.pool for event in record.by_action["pool.quarantined"])
    assert caught == ["a.15", "a.25", "a.35", "a.5"]
    summary = Summary.of(record)
    assert summary.passed
    assert summary.figures.fleet.time_to_catch == approx(2.01, abs=0.01)
    assert [each.pool for each in summary.figures.pools] == ["a.1 and 35 more", "a.5 and 3 more"]


def test_copies_that_cheat_rarely_are_judged_together():
    fleet = pool(copies=20, cheaters=0.5, cheats=["flip-labels"], probability=0.3)
    summary = Summary.of(record_of(pools=[fleet], jobs=jobs(20)))
    assert 0 < summary.figures.caught < 10
    assert summary.passed


def test_random_arrivals_do_not_wait_for_earlier_jobs_to_end():
    (batch,) = jobs(40, compute=10, per_second=20, poisson=True)
    del batch["at_once"]
    assert figures_of(pools=[pool(workers=40)], jobs=[batch]).completion == approx(12, abs=1)


def test_a_check_that_misses_cheats_releases_wrong_results_and_fails_the_verdict():
    liar = pool("liar", cheats=["collapse"], readmit_after=0)
    summary = Summary.of(record_of(pools=[liar, pool(speed=0.1)], jobs=jobs(300, 0.1, caught=0.3)))
    assert [each.name for each in summary.failures] == ["no wrong result"]
    assert summary.figures.pools[0].detection_rate == approx(0.3, abs=0.08)


def test_the_same_seed_gives_the_same_history_and_another_seed_another():
    keys = {
        "pools": [pool(workers=3, preempt_every=5)],
        "jobs": jobs(20, per_second=2, poisson=True, options={"max_attempts": 100}),
    }
    first, again, other = (record_of(seed=seed, **keys) for seed in (1, 1, 2))
    assert first.events == again.events != other.events
    assert first.fleet == again.fleet
    assert first.fleet.history_sha256 != other.fleet.history_sha256


@pytest.mark.parametrize(
    "name",
    """bad-day worker-killed verifier-killed owner-killed worker-frozen endless-heartbeats scaling
    redis-restarted redis-wiped redis-full redis-flapping connection-cut connection-silent
    duplicated-messages corrupted-messages cheating-shard straggler constant-preemption placement
    poison-job long-job stop-early""".split(),  # noqa: SIM905
)
def test_a_shipped_drill_passes_in_simulation_too(name):
    drill = find(name)
    costs = JobCosts(compute=0.01, check=0.005, passes=8, caught=1)
    scenario = replace(
        drill,
        costs=Costs(**FREE | {"task_delay": 0.003, "startup": 1, "warm_up": 0.3}),
        jobs=[replace(batch, costs=costs) for batch in drill.jobs],
    )
    assert not Summary.of(simulate(scenario)).failures


def test_the_models_timers_are_those_of_the_real_services():
    pairs = [
        (machine.PRESENCE_SECONDS, service._PRESENCE_SECONDS),
        (task.FIRST_HEARTBEAT_SECONDS, runner._TICK_SECONDS),
        (task.REPORT_SECONDS, tasks._REPORT_SECONDS),
        (task.DRAINING_REPORT_SECONDS, tasks._DRAINING_REPORT_SECONDS),
        (task.REPORT_SECONDS_PER_VALUE, tasks._REPORT_SECONDS_PER_VALUE),
        (plans.CHECKPOINT_SECONDS, rounds._CHECKPOINT_SECONDS),
        (plans.MAX_CLAIMS, rounds._MAX_CLAIMS),
        (owner.TICK_SECONDS, app._TICK_SECONDS),
        (owner.RECOVERY_SECONDS, supervisor._ROUND_SECONDS),
        (loop.BATCH, router._BATCH),
    ]
    assert [model for model, _ in pairs] == [real for _, real in pairs]


def test_a_pool_that_is_scaled_to_zero_is_woken_when_the_only_other_keeps_failing():
    broken, spare = pool(cheats=["crash"]), pool("spare", workers=0, autoscale={"max_workers": 1})
    figures = figures_of(pools=[broken, spare], jobs=jobs(options={"max_attempts": 30}))
    assert [each.accepted for each in figures.pools] == [0, 1]
