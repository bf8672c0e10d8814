"""Whose job goes next, and what a waiting job and an autoscaler are told."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.owner.scheduling.support import World, batch, rounds
from vericlust_common.protocol.records import JobState, Priority
from vericlust_owner.scheduling import decisions, stimuli
from vericlust_owner.scheduling.queue import MAX_OVERTAKES

PRIORITIES = st.sampled_from(Priority)
POOLS = st.sampled_from([None, ("a",), ("b",)])


def finish_one(world, index=0):
    world.answer(world.tasks[index % len(world.tasks)])
    world.judge_all()


@pytest.mark.parametrize("slots", [1, 4])
def test_behind_a_thousand_of_one_clients_jobs_anothers_starts_at_the_next_free_slot(slots):
    world = World(slots=slots)
    for _ in range(1000 + slots):
        world.submit(client="bulk", priority=Priority.HIGH)
    job = world.submit(client="other", priority=Priority.LOW)
    assert world.scheduler.client_load("bulk") == (slots, 1000)
    assert world.scheduler.why_waiting(job).place == 1
    world.answer(world.tasks[0])
    assert world.started[slots:] == [job]


def test_a_client_of_long_jobs_gets_no_more_slots_than_one_of_short_jobs():
    world = World("ab", slots=2)
    long = [world.submit(client="long") for _ in range(20)]
    short = [world.submit(client="short") for _ in range(20)]
    finish_one(world)
    finish_one(world)
    for _ in range(10):
        assert sum(task.job in long for task in world.tasks) == 2
        world.answer(next(task for task in world.tasks if task.job in short))
        world.judge_all()


def test_two_clients_divided_jobs_come_to_hold_as_many_slots():
    world = World(slots=6)
    first, second = (world.submit(rounds(30), client=client) for client in "xy")
    for _ in range(12):
        world.answer(world.tasks[0])
    assert sorted(task.job for task in world.tasks) == [first] * 3 + [second] * 3


def test_a_job_waits_for_no_more_than_one_preparation_of_another_clients_thousand():
    world = World(max_preparing=2)
    first, *_ = [world.submit(client="bulk", prepared=False) for _ in range(1000)]
    job = world.submit(client="other", prepared=False)
    assert world.scheduler.why_waiting(job).cause == "preparing"
    world.handle(stimuli.JobPrepared(first))
    assert [each.job for each in world.decided(decisions.PrepareJob)][2:] == [job]


def test_priority_orders_one_clients_jobs_and_age_breaks_ties():
    world = World()
    world.submit()
    names = ["low", "normal", "high", "normal", "high"]
    jobs = [world.submit(priority=Priority(name)) for name in names]
    world.finish_all()
    assert world.started[1:] == [jobs[at] for at in (2, 4, 1, 3, 0)]


@settings(max_examples=60)
@given(
    waiting=st.tuples(PRIORITIES, POOLS),
    floods=st.lists(st.tuples(st.sampled_from("xyz"), PRIORITIES, POOLS), min_size=1, max_size=4),
    choices=st.randoms(),
)
def test_no_stream_of_later_jobs_starves_one(waiting, floods, choices):
    world = World("ab", slots=2)

    def flood():
        for client, priority, pools in floods:
            world.submit(client=client, priority=priority, pools=pools)

    for _ in range(4):
        flood()
    job = world.submit(client="x", priority=waiting[0], pools=waiting[1])
    # Its own client's older jobs, each of which may wait for its turn among three clients.
    for _ in range(3 * 17 * (MAX_OVERTAKES + 1)):
        if job in world.started:
            return
        flood()
        for task in choices.sample(world.tasks, len(world.tasks)):
            world.answer(task)
            world.judge_all()
    pytest.fail("the job never started")


def test_a_low_job_is_overtaken_only_so_often():
    world = World()
    world.submit()
    low = world.submit(priority=Priority.LOW)
    for _ in range(30):
        world.submit(priority=Priority.HIGH)
    world.finish_all()
    assert world.started.index(low) == 1 + MAX_OVERTAKES


def test_work_on_one_pool_does_not_cost_a_client_its_turn_on_another():
    world = World("ab")
    world.submit(client="x", pools=("a",))  # It never ends.
    for _ in range(5):
        world.submit(client="y", pools=("b",))
    job = world.submit(client="x", pools=("b",))
    world.answer(world.tasks[1])
    assert world.started[2:] == [job]


@given(st.lists(st.tuples(st.sampled_from("xyz"), PRIORITIES), max_size=MAX_OVERTAKES))
def test_on_one_slot_jobs_start_in_the_places_that_they_were_told(submissions):
    world = World()
    world.submit(client="first")
    jobs = [world.submit(client=client, priority=priority) for client, priority in submissions]
    places = {job: world.scheduler.why_waiting(job).place for job in jobs}
    world.finish_all()
    assert [places[job] for job in world.started[1:]] == list(range(1, len(jobs) + 1))


def test_choosing_the_next_job_takes_as_many_steps_behind_a_long_queue_as_behind_a_short_one():
    def steps(queued):
        world, counted = World("ab"), []
        for index in range(queued):
            priority, pools = list(Priority)[index % 3], [None, ("a",)][index % 2]
            world.submit(client=f"c{index % 5}", priority=priority, pools=pools)

        def trace(frame, event, _):
            counted.append(event)
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            finish_one(world)
            world.scheduler.slots_wanted()
        finally:
            sys.settrace(earlier)
        return len(counted)

    assert steps(6000) < 1.02 * steps(120)


def test_a_client_at_its_limit_leaves_slots_to_others_and_goes_on_when_it_is_raised():
    world = World(slots=4)
    world.set_terms("x", max_running=1)
    first, second, third = (world.submit(client="x") for _ in range(3))
    other = world.submit(client="y")
    assert world.started == [first, other]
    assert world.scheduler.why_waiting(second).cause == "client_limit"
    assert world.scheduler.slots_wanted() == {"a": 2}
    world.set_terms("x")
    assert world.started[2:] == [second, third]


def test_each_reason_to_wait_is_told_apart():
    world = World("ab", max_running=2)
    why = world.scheduler.why_waiting
    running, busy = world.submit(pools=("a",)), world.submit(pools=("a",))
    assert (why(running), why(busy).cause) == (None, "busy")
    world.submit()
    assert why(busy).cause == "owner_limit"
    world.leave("v1")
    world.answer(world.tasks[0])
    assert why(running).cause == "no_verifier"
    world.leave("a1")
    assert why(busy).detail == "no pool that it may use (only a) has a worker for toy yet"
    world.set_pool("a", "quarantined")
    assert why(busy).detail == "every pool that it may use (only a) is out of service"
    world.handle(stimuli.Paused())
    assert why(busy).cause == "paused"


def test_pools_without_workers_want_a_slot_for_each_job_that_they_may_take():
    world = World(pools="", max_running=5)
    for pool in "abc":
        world.set_pool(pool, "active")
    wanted = world.scheduler.slots_wanted
    assert (wanted(), world.scheduler.oldest_waiting_seconds) == (dict.fromkeys("abc", 0), 0)
    oldest = world.submit(prepared=False)
    world.wait(3)
    world.submit(pools=("a",))
    world.submit(avoid_pools=("b",))
    world.wait(4)
    assert (wanted(), world.scheduler.oldest_waiting_seconds) == ({"a": 3, "b": 1, "c": 2}, 7)
    world.handle(stimuli.JobStopped(oldest, JobState.CANCELLED, ""))
    assert (wanted(), world.scheduler.oldest_waiting_seconds) == ({"a": 2, "b": 0, "c": 1}, 4)
    world.set_pool("c", "quarantined")
    for _ in range(10):
        world.submit()
    assert wanted() == {"a": 5, "b": 5, "c": 0}


@pytest.mark.parametrize(("plan", "elsewhere"), [(rounds(6), 4), (batch(6), 0)])
def test_a_running_jobs_unsent_tasks_count_for_the_pools_that_may_take_them(plan, elsewhere):
    world = World(slots=2)
    for pool in "bc":
        world.set_pool(pool, "active")
    world.submit(plan, avoid_pools=("c",))
    assert world.scheduler.slots_wanted() == {"a": 6, "b": elsewhere, "c": 0}


def test_a_kind_that_few_of_a_pools_workers_offer_is_not_starved_by_the_others():
    world = World(pools="")
    world.join("a1", 3, kinds=["toy"])
    world.join("a2", 1, kinds=["toy", "rare"])
    for _ in range(50):
        world.submit(client="x")
    for task, worker in zip(world.tasks, ["a1", "a1", "a1", "a2"], strict=True):
        world.take(task, worker)
    rare, later = (world.submit(client="y", kind="rare") for _ in range(2))
    for task in world.tasks:
        world.answer(task)
    assert [task.worker for task in world.tasks if task.job == rare] == ["a2"]
    assert later not in world.started
