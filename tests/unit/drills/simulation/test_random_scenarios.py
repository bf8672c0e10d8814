"""Random scenarios test the scheduler, and faults that are planted in it test them."""

import pytest
from msgspec.structs import replace

from vericlust_drills.simulation import try_random
from vericlust_owner.scheduling import lifecycle, steps


def test_every_invariant_holds_in_hundreds_of_random_scenarios():
    failed, seen = {}, set()
    for record, failures in try_random(range(300)):
        failed |= {record.scenario.seed: failures} if failures else {}
        seen |= {event.action for event in record.events}
    assert not failed, "`vericlust simulate --random 1 --seed N` replays one"
    outcomes = ("lost", "returned", "interrupted")
    assert seen >= {
        f"{each} {outcome}".replace(" ", ".")
        for each in ("task", "attempt")
        for outcome in outcomes
    }
    assert seen >= {"check.lost", "job.progress", "pool.quarantined", "pool.resting"}


def forget_the_shards_of_a_pool_that_leaves(monkeypatch):
    real = lifecycle._leave_spread_run

    def planted(state, run, pool, outcome, reason):
        for lease in state.leases.of(run):
            if lease.pool is pool:
                lifecycle.close_lease(state, lease)
        real(state, run, pool, outcome, reason)

    monkeypatch.setattr(lifecycle, "_leave_spread_run", planted)


def overlook_a_rejection_in_a_later_attempt(monkeypatch):
    real = steps.deliver_findings

    def planted(state, run):
        if run.job.attempts > 1 and not run.spread:
            run.check_outputs = [
                each._replace(finding=replace(each.finding, accepted=True))
                for each in run.check_outputs
            ]
        real(state, run)

    monkeypatch.setattr(steps, "deliver_findings", planted)


def reject_the_first_pool_of_a_sharded_job(monkeypatch):
    real = lifecycle.reject_attempt

    def planted(state, run, attempt, reason):
        real(state, run, next(iter(run.attempts.values())), reason)

    monkeypatch.setattr(lifecycle, "reject_attempt", planted)


@pytest.mark.parametrize(
    ("plant", "invariant"),
    [
        (forget_the_shards_of_a_pool_that_leaves, "no job lost"),
        (overlook_a_rejection_in_a_later_attempt, "no wrong result"),
        (reject_the_first_pool_of_a_sharded_job, "no honest pool blamed"),
    ],
)
def test_a_planted_fault_is_found_and_its_seed_finds_it_again(monkeypatch, plant, invariant):
    plant(monkeypatch)
    found = next(
        trial
        for trial in try_random(range(300))
        if invariant in [failure.name for failure in trial.failures]
    )
    (replayed,) = try_random([found.record.scenario.seed])
    assert (replayed.failures, replayed.record.events) == (found.failures, found.record.events)
