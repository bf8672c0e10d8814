"""Work stays on the pools that its job may use, and off workers that are too old."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.owner.scheduling.support import WRONG, World, batch, rounds
from vericlust_common.protocol.records import Placement
from vericlust_common.protocol.versions import is_older
from vericlust_owner.scheduling import decisions

NAMES = st.lists(st.sampled_from("abcd")).map(tuple)
PLACEMENTS = st.builds(Placement, st.none() | NAMES, NAMES)


def pools_sent_to(world):
    return {each.login for each in world.decided(decisions.SendTask)} - {"verifier"}


@given(PLACEMENTS, PLACEMENTS)
def test_two_placements_together_allow_just_what_both_do(one, other):
    assert one & other == other & one
    for pool in "abcde":
        assert (one & other).allows(pool) == (one.allows(pool) and other.allows(pool))


def test_a_retry_goes_back_to_its_only_pool_while_another_idles():
    world = World("ab")
    job = world.submit(pools=("b",))
    world.fail(world.tasks[0])
    world.finish_all()
    assert world.history(job) == ["b lost", "b accepted"]


def test_a_job_whose_pools_all_cheat_is_rejected_and_its_untried_sibling_waits():
    world = World("ab")
    job, sibling = world.submit(avoid_pools=("a",)), world.submit(avoid_pools=("a",))
    world.answer(world.tasks[0], WRONG)
    world.judge_all()
    assert (world.ending(job).state, world.ending(sibling)) == ("rejected", None)
    assert pools_sent_to(world) == {"pool:b"}


def test_no_shard_and_no_stragglers_copy_goes_to_an_idle_pool_that_is_ruled_out():
    world = World("abc", stall_seconds=2)
    job = world.submit(rounds(4), pools=("b", "c"))
    assert world.scheduler.slots_for(job) == (2, 1)
    straggler = world.tasks[0]
    world.take(straggler)
    while others := [task for task in world.tasks if task is not straggler]:
        world.answer(others[0])
    world.wait(6)
    assert [task.payload for task in world.tasks] == [straggler.payload] * 2
    world.finish_all()
    assert (world.ending(job).state, pools_sent_to(world)) == ("accepted", {"pool:b", "pool:c"})


def test_a_job_that_no_pool_can_take_holds_up_no_other():
    world = World("ab")
    world.leave("b1")
    world.submit(pools=("b",))
    assert [world.submit()] == world.started


@pytest.mark.parametrize("plan", [batch(3), rounds(3)])
def test_a_run_whose_only_pool_is_deserted_gives_up_its_place_when_another_job_needs_it(plan):
    world = World("ab", max_running=1)
    stuck = world.submit(plan, pools=("b",))
    world.take(world.tasks[0])
    world.leave("b1")
    world.wait(5)
    assert world.history(stuck) == ["b running"]
    job = world.submit()
    world.wait(1)
    assert (world.started, world.history(stuck)) == ([stuck, job], ["b interrupted"])


def test_narrower_terms_take_back_a_clients_running_and_queued_jobs_but_widen_none():
    world = World("ab")
    world.leave("b1")
    running, queued = world.submit(client="x"), world.submit(client="x")
    own = world.submit(client="x", pools=("a",))
    world.join("b1")
    world.set_terms("x", pools=("b",))
    world.finish_all()
    assert world.history(running) == ["a interrupted", "b accepted"]
    assert (world.history(queued), world.history(own)) == (["b accepted"], [])
    world.set_terms("x")
    assert world.history(own) == ["a running"]


def test_versions_compare_by_their_numbers():
    rising = ["", "0.1.0", "0.2", "0.2.1rc1", "0.10.0+local", "1.0.0"]
    for at, version in enumerate(rising):
        assert [each for each in rising if is_older(each, version)] == rising[:at]


def test_tasks_and_checks_are_addressed_past_those_who_are_too_old():
    world = World(pools="", oldest_worker="1.0")
    world.join("a1", version="0.9")
    world.join("v0", version="")
    job = world.submit()
    assert "version 1.0 or later" in world.scheduler.why_waiting(job).detail
    world.join("a2")
    assert (world.scheduler.pool_load("a").too_old, world.tasks[0].worker) == (["a1"], "a2")
    world.answer(world.tasks[0])
    assert world.checks[0].worker == "v1"


def test_a_task_that_an_old_worker_took_from_the_shared_queue_is_taken_back_for_free():
    world = World(oldest_worker="1.0")
    job = world.submit(max_attempts=1)
    world.join("a0", version="0.9")
    world.take(world.tasks[0], "a0")
    world.finish_all()
    assert world.history(job) == ["a returned", "a accepted"]
