import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.owner.scheduling.support import RIGHT, World, batch
from vericlust_common.errors import MalformedError
from vericlust_common.protocol.messages import Heartbeat, TaskResult
from vericlust_owner.scheduling import stimuli
from vericlust_owner.scheduling.fleet import MAX_WORKERS


def with_a_task(pools="a", **policy):
    world = World(pools, **policy)
    return world, world.submit(), world.tasks[0]


@given(st.lists(st.integers(0, 12), max_size=8))
def test_a_lease_expires_exactly_when_a_silence_outlasts_it(silences):
    world, job, task = with_a_task()
    world.silent.add(task.lease)
    for seconds in silences:
        world.take(task)
        world.wait(seconds)
        assert world.history(job)[0] == ("a lost" if seconds > 8 else "a running")
        if seconds > 8:
            break


@pytest.mark.parametrize(("alive", "state"), [(False, "a lost"), (True, "a running")])
def test_a_restarted_workers_task_is_lost_sooner_unless_a_namesake_still_runs_it(alive, state):
    world, job, task = with_a_task()
    if not alive:
        world.silent.add(task.lease)
    world.take(task)
    world.join("a1", process="second")
    world.wait(4)
    assert world.history(job)[0] == state


def test_a_task_waits_behind_brief_ones_that_send_no_heartbeat():
    world, job, _ = with_a_task(slots=2)
    for _ in range(10):
        world.submit()
        world.answer(world.tasks[-1])
        world.wait(5)
    assert world.history(job) == ["a running"]


def test_heartbeats_do_not_outlast_the_time_for_a_task_which_doubles_after_a_loss():
    world, job, _ = with_a_task(task_seconds=20)
    for seconds in (20, 40):
        world.take(world.tasks[0])
        world.wait(seconds + 1)
        assert f"no answer within {seconds} s" in world.attempts(job)[-2].reason


def test_a_replayed_heartbeat_renews_nothing():
    world, job, task = with_a_task()
    world.silent.add(task.lease)
    world.take(task)
    world.wait(5)
    with pytest.raises(MalformedError, match="stale"):
        world.say(Heartbeat(lease=task.lease, worker="a1", count=0))
    world.wait(5)
    assert world.history(job)[0] == "a lost"


def test_a_task_waits_behind_a_long_one_until_it_leaves_the_queue():
    world, _, running = with_a_task(slots=2)
    job = world.submit()
    world.take(running)
    world.wait(100)
    assert world.history(job) == ["a running"]
    world.taken[world.tasks[1].lease] = "nobody"
    world.wait(9)
    assert world.history(job)[0] == "a returned"


def test_a_task_is_taken_back_from_a_pool_that_only_says_it_has_workers():
    world, job, _ = with_a_task("ab")
    world.wait(17)
    assert world.history(job) == ["a returned", "b running"]


def test_a_check_waits_for_a_verifier_however_long():
    world, _, task = with_a_task(task_seconds=10)
    world.leave("v1")
    world.answer(task)
    waiting = world.checks
    world.wait(1000)
    assert world.checks == waiting != []


def test_a_worker_that_leaves_hands_back_its_own_tasks_only():
    world = World("ab")
    jobs = world.submit(), world.submit()
    for task in world.tasks:
        namesake = Heartbeat(lease=task.lease, worker="a1", count=0)
        world.handle(stimuli.MessageReceived(task.login, namesake))
    world.leave("a1")
    assert [world.history(job) for job in jobs] == [["a returned"], ["b running"]]


def test_leases_stand_still_in_an_outage_and_a_loss_is_then_not_held_against_the_pool():
    world, job, task = with_a_task()
    world.take(task)
    world.silent.add(task.lease)
    world.handle(stimuli.Paused())
    world.wait(100)
    assert world.history(job) == ["a running"]
    world.handle(stimuli.Resumed())
    world.wait(9)
    assert world.history(job) == ["a interrupted", "a running"]


def test_an_owner_that_was_frozen_does_not_take_that_for_its_workers_silence():
    world, job, task = with_a_task()
    world.take(task)
    world.now += 1000
    world.handle(stimuli.Tick())
    assert world.history(job) == ["a running"]


@pytest.mark.parametrize(("login", "worker"), [("pool:b", "a1"), ("pool:a", "a2")])
def test_a_result_counts_only_from_the_holder_of_its_lease_and_only_once(login, worker):
    world, _, task = with_a_task("ab")
    world.take(task)
    result = TaskResult(lease=task.lease, worker=worker, payload=RIGHT.wire, seconds=0)
    with pytest.raises(MalformedError):
        world.handle(stimuli.ResultReceived(login, result, RIGHT))
    assert world.checks == []
    world.answer(task)
    with pytest.raises(MalformedError, match="not open"):
        world.answer(task)
    assert len(world.checks) == 1


def test_one_task_of_several_is_sent_three_times_before_the_attempt_is_lost():
    world = World(slots=2)
    job = world.submit(batch(2))
    world.answer(world.tasks[0])
    for _ in range(3):
        assert world.history(job) == ["a running"]
        (task,) = world.tasks
        assert task.payload.params == b"1"
        world.fail(task)
    assert world.history(job)[0] == "a lost"


def test_a_pool_cannot_make_up_workers_without_end():
    world = World("")
    for number in range(MAX_WORKERS):
        world.join(f"a{number}", kinds=[f"kind{number}-{each}" for each in range(64)])
    with pytest.raises(MalformedError, match="at most"):
        world.join("a-last")
