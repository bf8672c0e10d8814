"""A task that returns parts as it goes, which are checked and kept in checkpoints."""

import pytest

from tests.unit.owner.scheduling.support import RIGHT, WRONG, World, stream
from vericlust_common.errors import MalformedError
from vericlust_common.plans import Check, Done, Send
from vericlust_common.protocol.messages import TaskResult
from vericlust_owner.scheduling import decisions, stimuli


def streaming(pools="a", plan=None, **options):
    """A world whose one task has returned a part, which is being checked."""
    world = World(pools)
    job, (task,) = world.submit(plan or stream(), **options), world.tasks
    world.answer(task, final=False)
    return world, job, task


def test_parts_are_checked_while_the_task_runs_and_only_the_last_verdict_is_kept():
    world, job, task = streaming()
    world.judge_all()
    assert (world.checkpoints[job].params, world.tasks) == (b"1", [task])
    world.finish_all()
    assert world.history(job) == ["a accepted"]
    assert len(world.decided(decisions.SaveAttempt)[-1].verdicts) == 1


def test_parts_from_before_a_loss_are_delivered_first_and_the_loss_uses_no_attempt():
    world, job, task = streaming(max_attempts=1)
    world.answer(task, final=False)
    world.answer(task, final=False)
    world.fail(task)
    world.judge_all()
    assert [each.payload.params for each in world.tasks] == [b"3"]
    assert world.history(job) == ["a running"]


def test_a_loss_without_new_progress_uses_an_attempt():
    world, job, task = streaming(max_attempts=1)
    world.judge_all()
    world.fail(task)
    world.fail(world.tasks[0])
    assert world.ending(job).state == "failed"


def test_a_wrong_part_stops_the_task_and_another_pool_goes_on_from_the_checkpoint():
    world, job, task = streaming("ab")
    world.judge_all()
    world.answer(task, WRONG, final=False)
    world.judge_all()
    assert [(each.pool, each.payload.params) for each in world.tasks] == [("b", b"1")]
    assert world.history(job) == ["a rejected", "b running"]


def test_a_part_counts_once_and_a_gap_is_a_loss():
    world, _, task = streaming()

    def send(part):
        about = {"lease": task.lease, "worker": "a1", "payload": RIGHT.wire, "seconds": 0}
        world.handle(stimuli.ResultReceived("pool:a", TaskResult(**about, part=part), RIGHT))

    with pytest.raises(MalformedError, match="come before"):
        send(0)
    send(2)
    assert "did not arrive whole" in world.events("task.lost")[0].detail


def test_a_pool_cannot_pile_up_parts_and_is_not_blamed_for_being_fast():
    world, job, task = streaming()
    for _ in range(64):
        world.answer(task, final=False)
    assert world.tasks == []
    world.judge_all()
    assert [each.payload.params for each in world.tasks] == [b"65"]
    assert world.history(job) == ["a running"]


@pytest.mark.parametrize("max_attempts", [1, 3])
def test_a_stalled_worker_loses_its_task_once_another_is_idle(max_attempts):
    world, job, task = streaming(plan=stream(silence_seconds=1), max_attempts=max_attempts)
    world.judge_all()
    world.wait(100)
    assert world.tasks == [task]
    world.join("a2")
    world.wait(1)
    assert "no progress for 60 s" in world.attempts(job)[0].reason
    assert [(each.worker, each.payload.params) for each in world.tasks] == [("a2", b"1")]


def test_a_worker_that_keeps_returning_parts_has_not_stalled():
    world, _, task = streaming("ab", stream(silence_seconds=100))
    for _ in range(3):
        world.wait(99)
        world.answer(task, final=False)
    assert world.tasks == [task]


def test_a_job_leaves_a_pool_whose_last_worker_has_gone():
    world, job, _ = streaming("ab")
    world.judge_all()
    world.leave("a1")
    world.wait(1)
    assert world.history(job) == ["a returned", "b running"]
    assert world.tasks[0].payload.params == b"1"


def test_the_loss_of_a_task_that_the_plan_has_replaced_is_forgotten():
    def plan(checkpoint):
        yield Send([RIGHT], 100, streams=True)
        yield Check([RIGHT])
        yield Send([RIGHT], 100)
        yield Check([RIGHT])
        return Done(RIGHT)

    world, job, task = streaming(plan=plan)
    world.fail(task)
    world.judge_all()
    world.wait(1)
    assert world.history(job) == ["a running"]
