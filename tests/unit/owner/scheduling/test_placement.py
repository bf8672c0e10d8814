from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.unit.owner.scheduling.support import World, batch, rounds
from vericlust_common.protocol.records import Attempt, AttemptState
from vericlust_owner.scheduling.backoff import PoolBackoff

POOLS = st.sampled_from("abcd")


@given(st.dictionaries(POOLS, st.integers(1, 3), min_size=1), st.integers(0, 8), st.lists(POOLS))
def test_a_job_goes_to_a_free_slot_of_a_pool_that_has_failed_it_least(slots, others, tried):
    world = World("")
    for pool, number in slots.items():
        world.join(f"{pool}1", number)
    for _ in range(others):
        world.submit()
    busy = Counter(task.pool for task in world.tasks)
    assert busy.total() == min(others, sum(slots.values()))
    lost = [Attempt(number=1, pool=pool, state=AttemptState.LOST, started=0) for pool in tried]
    job = world.submit(attempts=lost)
    least = min(map(tried.count, slots))
    wanted = {pool for pool in slots if tried.count(pool) == least and busy[pool] < slots[pool]}
    chosen = {task.pool for task in world.tasks if task.job == job}
    assert chosen <= wanted
    assert bool(chosen) == bool(wanted)


def test_a_retry_waits_for_a_busy_pool_and_lets_a_new_job_pass():
    world = World("ab")
    retry, running = world.submit(), world.submit()
    world.fail(world.tasks[0])
    new = world.submit()
    assert [task.job for task in world.tasks] == [running, new]
    world.answer(world.tasks[0])
    assert world.history(retry) == ["a lost", "b running"]


def test_only_losses_in_a_row_rest_a_pool():
    backoff = PoolBackoff(seconds=30)
    states = ["lost", "lost", "accepted", "lost", "interrupted", "returned"]
    assert not any(backoff.note(AttemptState(state), 0) for state in states)
    assert backoff.note(AttemptState.LOST, 0)
    assert (backoff.resting(29), backoff.resting(30)) == (True, False)


def test_a_resting_pool_gets_work_only_while_no_other_has_workers():
    world = World(slots=2, rest_seconds=10)
    world.submit(max_attempts=9)
    for _ in range(3):
        world.fail(world.tasks[0])
    world.take(world.tasks[0])
    world.join("b1")
    world.submit()
    last = world.submit()
    assert [task.pool for task in world.tasks] == ["a", "b"]
    world.wait(10)
    assert world.history(last) == ["a running"]


def test_a_pool_that_claims_endless_slots_holds_only_its_share_of_the_jobs():
    world = World("b", max_running=10)
    world.join("a1", 1024)
    for _ in range(20):
        world.submit()
    assert Counter(task.pool for task in world.tasks) == {"a": 5, "b": 1}


def test_a_task_goes_only_to_a_worker_that_offers_its_kind():
    world = World("")
    world.join("a1", 4, kinds=["other"])
    world.submit()
    assert (world.tasks, len(world.events("job.waiting"))) == ([], 1)
    world.join("a2", kinds=["toy", "unknown"])
    assert [task.worker for task in world.tasks] == ["a2"]


def test_a_pool_that_is_ejected_and_added_again_has_no_workers_yet():
    world = World()
    world.set_pool("a", "ejected")
    world.submit()
    world.set_pool("a", "active")
    assert world.tasks == []


def test_a_job_of_many_tasks_neither_keeps_small_jobs_waiting_nor_starves():
    world = World(slots=3)
    large = world.submit(batch(50))
    small = [world.submit() for _ in range(10)]
    for _ in range(20):
        assert len(world.tasks) == 3
        assert large in {task.job for task in world.tasks}
        world.answer(world.tasks[0])
        world.judge_all()
    assert all(world.ending(job) for job in small)


def test_two_jobs_of_many_tasks_each_keep_a_slot():
    world = World(slots=4)
    jobs = {world.submit(batch(50)), world.submit(batch(50))}
    for _ in range(20):
        world.answer(world.tasks[0])
        assert {task.job for task in world.tasks} == jobs


def test_each_shard_goes_back_to_the_worker_and_the_verifier_that_have_it():
    world = World("abc")
    world.join("v2")
    world.join("v3")
    world.submit(rounds(3, number=2))
    world.join("a0")
    seen = []
    for _ in range(2):
        workers = {task.payload.params: task.worker for task in world.tasks}
        for task in world.tasks:
            world.answer(task)
        seen.append((workers, [check.worker for check in world.checks]))
        world.join("v4", 8)
        world.judge_all()
    assert seen[0] == seen[1]
    assert sorted(seen[0][1]) == ["v1", "v2", "v3"]


def test_a_check_goes_to_a_verifier_that_knows_its_kind():
    world = World()
    world.join("v2", 8, kinds=["other"])
    world.submit()
    world.answer(world.tasks[0])
    assert [check.worker for check in world.checks] == ["v1"]


def test_a_check_that_waits_for_a_verifier_that_has_left_goes_to_another():
    world = World()
    world.join("v2")
    job = world.submit(rounds(1))
    world.answer(world.tasks[0])
    (waiting,) = world.checks
    world.leave(waiting.worker)
    world.wait(1)
    assert [check.worker for check in world.checks] == [""]
    assert world.history(job) == ["a running"]


def test_work_that_only_a_resting_pool_can_take_asks_for_workers_elsewhere():
    world = World("a")
    world.set_pool("b", "active")
    world.submit(max_attempts=9)
    assert world.scheduler.slots_wanted() == {"a": 1, "b": 0}
    for _ in range(3):
        world.fail(world.tasks[0])
    assert world.scheduler.slots_wanted() == {"a": 1, "b": 1}
