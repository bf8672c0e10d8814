"""One job's tasks on the workers of several pools."""

from tests.unit.owner.scheduling.support import RIGHT, WRONG, World, rounds
from vericlust_owner.scheduling import decisions


def shards(world):
    return [(task.worker, task.payload.params) for task in world.tasks]


def test_each_pool_has_an_attempt_of_its_own():
    world = World("ab")
    job = world.submit(rounds(4))
    world.finish_all()
    assert world.history(job) == ["a accepted", "b accepted"]
    assert len(world.ending(job).verdicts) == 4


def test_a_wrong_shard_rejects_its_pool_alone_and_only_it_is_done_again():
    world = World("ab")
    job = world.submit(rounds(2))
    for task in world.tasks:
        world.answer(task, WRONG if task.pool == "b" else RIGHT)
    world.judge_all()
    assert (world.quarantined, shards(world)) == (["b"], [("a1", b"1")])
    (verdict,) = world.decided(decisions.SaveAttempt)[-1].verdicts
    assert not verdict.finding.accepted
    world.finish_all()
    assert world.history(job) == ["a accepted", "b rejected"]


def test_a_job_whose_every_pool_is_caught_is_rejected():
    world = World("ab")
    job = world.submit(rounds(2))
    for task in world.tasks:
        world.answer(task, WRONG)
    world.judge_all()
    assert world.ending(job).state == "rejected"


def test_the_shards_of_a_pool_that_is_quarantined_go_to_the_others():
    world = World("ab")
    job = world.submit(rounds(2))
    world.set_pool("a", "quarantined")
    world.finish_all()
    assert world.history(job) == ["a interrupted", "b accepted"]


def test_a_lost_shard_goes_to_another_pool_until_it_has_used_the_jobs_attempts():
    world = World("ab")
    job = world.submit(rounds(1))
    for worker in ("a1", "b1", "a1"):
        assert shards(world) == [(worker, b"0")]
        world.fail(world.tasks[0])
    assert "lost 3 times" in world.ending(job).reason


def test_a_stragglers_shard_is_copied_and_its_worker_is_then_avoided():
    world = World("ab")
    world.submit(rounds(2, number=2))
    slow, quick = world.tasks
    world.take(slow)
    world.answer(quick)
    world.wait(4)
    assert shards(world) == [("a1", b"0"), ("b1", b"0")]
    world.answer(world.tasks[1])
    assert (world.tasks, len(world.checks)) == ([], 2)
    world.judge_all()
    assert [task.worker for task in world.tasks] == ["b1"]


def test_a_pool_of_many_workers_does_not_get_the_copy_of_a_shard_that_it_holds_up():
    world = World("b")
    world.join("a1", 9)
    world.join("a2", 9)
    world.submit(rounds(1))
    world.take(world.tasks[0])
    world.wait(181)
    assert [task.pool for task in world.tasks] == ["a", "b"]


def test_a_shard_with_two_stragglers_gets_one_more_copy():
    world = World("abc")
    world.submit(rounds(3))
    slow, quick, other = world.tasks
    world.take(slow)
    world.answer(quick)
    world.answer(other)
    world.leave("c1")
    world.wait(4)
    world.take(world.tasks[1])
    for worker in ("d1", "e1"):
        world.join(worker)
    world.wait(4)
    assert [task.payload.params for task in world.tasks] == [b"0"] * 3
    world.answer(world.tasks[2])
    assert (world.tasks, len(world.checks)) == ([], 3)
