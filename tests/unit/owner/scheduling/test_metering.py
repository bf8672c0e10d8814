"""Slot time on the owner's clock. In these tests every result claims to have taken one second."""

from tests.unit.owner.scheduling.support import WRONG, World, rounds, stream
from vericlust_common.protocol.records import JobState
from vericlust_owner.scheduling import decisions, stimuli


def run_for(world, seconds, task=None):
    world.take(task := task or world.tasks[0])
    world.wait(seconds)
    return task


def test_a_rejected_result_is_wasted_an_accepted_one_is_not_and_checks_cost_no_pool():
    world = World("ab")
    world.submit()
    world.answer(run_for(world, 25), WRONG)
    world.judge_all()
    world.answer(run_for(world, 7))
    run_for(world, 30, world.checks[0])
    world.judge_all()
    assert (world.work("a"), world.work("b")) == ((0, 25), (7, 0))


def test_a_dead_worker_counts_until_its_last_heartbeat_and_an_untaken_task_not_at_all():
    world = World("ab")
    job = world.submit()
    world.silent.add(run_for(world, 5).lease)
    world.wait(12)
    world.handle(stimuli.JobStopped(job, JobState.CANCELLED, ""))
    assert world.history(job) == ["a lost", "b interrupted"]
    assert (world.work("a"), world.work("b")) == ((0, 4), (0, 0))


def test_work_up_to_a_checkpoint_stays_accepted_when_the_rest_is_rejected():
    world = World()
    world.submit(stream())
    world.answer(task := run_for(world, 6), final=False)
    world.judge_all()
    world.answer(run_for(world, 3, task), WRONG)
    world.judge_all()
    assert world.work("a") == (6, 3)


def test_a_stragglers_time_is_wasted_although_its_attempt_is_accepted():
    world = World("ab", stall_seconds=2)
    job = world.submit(rounds(1))
    run_for(world, 7)
    world.answer(run_for(world, 2, world.tasks[1]))
    world.judge_all()
    assert world.history(job) == ["a accepted", "b accepted"]
    assert (world.work("a"), world.work("b")) == ((0, 8), (2, 0))


def test_running_work_is_written_down_in_case_the_owner_is_killed():
    world = World()
    world.submit()
    run_for(world, 35)
    assert world.decided(decisions.CountWork)[-1].undecided == 29
    assert world.work("a") == (0, 0)


def test_an_outage_is_not_charged_beyond_one_lease():
    world = World(lease_seconds=8)
    world.submit()
    world.silent.add(run_for(world, 0).lease)
    world.handle(stimuli.Paused())
    world.wait(100)
    world.handle(stimuli.Resumed())
    world.finish_all()
    assert world.work("a") == (8, 0)
