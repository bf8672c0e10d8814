import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.owner.scheduling.support import RIGHT, WRONG, World, batch
from vericlust_common.errors import MalformedError
from vericlust_common.plans import Check, Done, Receive, Send
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import Attempt, AttemptState, JobOptions, JobState
from vericlust_owner.scheduling import InvalidTransitionError, decisions, stimuli
from vericlust_owner.scheduling.lifecycle import MAX_RETURNED_ATTEMPTS

SEND, CHECK = Send([RIGHT], 100), Check([RIGHT])


def play(world, state):
    """End the one running attempt in this state."""
    (task,) = world.tasks
    world.take(task)
    if state in ("accepted", "rejected"):
        world.answer(task, RIGHT if state == "accepted" else WRONG)
        world.judge_all()
    elif state == "returned":
        world.leave(f"{task.pool}1")
        world.join(f"{task.pool}1")
    else:
        if state == "interrupted":
            world.handle(stimuli.Paused())
            world.handle(stimuli.Resumed())
        world.fail(task)


def steps(*given_steps):
    def plan(checkpoint):
        for step in given_steps:
            if isinstance(step, Exception):
                raise step
            yield step
        return Done(RIGHT)

    return plan


@given(st.lists(st.sampled_from(["rejected", "lost", "returned", "interrupted"]), max_size=12))
def test_a_job_ends_once_and_as_its_attempts_dictate(misses):
    world, played = World("abc"), []
    job = world.submit()
    for state in [*misses, "accepted"]:
        played.append(state)
        play(world, state)
        if world.ending(job):
            break
    expected = "accepted"
    if played.count("rejected") == 3:
        expected = "rejected"
    if played.count("lost") == 3:
        expected = "failed"
    assert [attempt.state for attempt in world.attempts(job)] == played
    assert world.ending(job).state == expected
    assert (world.ending(job).result is not None) == (expected == "accepted")
    assert len(world.events(f"job.{expected}")) == 1
    assert len(set(world.quarantined)) == played.count("rejected")


def test_a_pool_cannot_hand_a_job_back_for_ever():
    world = World()
    job = world.submit()
    for _ in range(MAX_RETURNED_ATTEMPTS):
        play(world, "returned")
    assert world.ending(job).state == "failed"


def test_no_number_of_outages_fails_a_job():
    world = World()
    job = world.submit()
    for _ in range(2 * MAX_RETURNED_ATTEMPTS):
        play(world, "interrupted")
    assert world.ending(job) is None


def test_a_verifiers_loss_stays_off_the_pools_record():
    world = World()
    job = world.submit()
    world.answer(world.tasks[0])
    for _ in range(3):
        world.fail(world.checks[0])
    assert world.history(job) == ["a lost", "a running"]
    assert world.decided(decisions.CountAttempt) == []
    play(world, "lost")
    assert world.decided(decisions.CountAttempt) == [decisions.CountAttempt("a", "lost")]


def test_losing_the_last_pool_ends_a_rejected_job_and_keeps_an_untried_one():
    world = World("ab")
    tried = world.submit()
    play(world, "rejected")
    untried = world.submit()
    world.set_pool("b", "quarantined")
    assert (world.ending(tried).state, world.ending(untried)) == ("rejected", None)


def test_a_pool_that_is_caught_loses_its_other_jobs_too():
    world = World(slots=2)
    world.submit()
    other = world.submit()
    world.join("b1", 2)
    world.answer(world.tasks[0], WRONG)
    world.judge_all()
    assert world.history(other) == ["a interrupted", "b running"]


def test_a_restart_queues_a_running_job_again_at_no_cost():
    world = World()
    running = Attempt(number=1, pool="a", state=AttemptState.RUNNING, started=0)
    job = world.submit(attempts=[running], max_attempts=1)
    assert world.history(job) == ["a interrupted", "a running"]


def test_a_job_that_is_added_twice_runs_once():
    world = World(slots=2)
    job = world.submit()
    world.handle(stimuli.JobAdded(job=job, kind="toy", submitted=0, options=JobOptions()))
    assert len(world.tasks) == 1


def test_a_deadline_ends_a_job_even_in_an_outage():
    world = World()
    running, queued = world.submit(deadline=5), world.submit(deadline=5)
    world.handle(stimuli.Paused())
    world.wait(5)
    assert {world.ending(job).reason for job in (running, queued)} == {"its deadline passed"}
    assert world.open == {}


def test_only_so_many_jobs_are_prepared_at_a_time():
    world = World(max_preparing=1)
    jobs = [world.submit(prepared=False) for _ in range(3)]
    world.handle(stimuli.JobStopped(jobs[0], JobState.CANCELLED, ""))
    assert [each.job for each in world.decided(decisions.PrepareJob)] == jobs[:2]
    world.handle(stimuli.JobPrepared(jobs[1]))
    assert [task.job for task in world.tasks] == [jobs[1]]
    with pytest.raises(InvalidTransitionError, match="should be PREPARING"):
        world.handle(stimuli.JobPrepared(jobs[1]))


def test_a_pool_cannot_put_control_codes_into_the_history():
    world = World()
    job = world.submit()
    world.fail(world.tasks[0], "\x1b[2Jgone\n")
    reasons = {world.events("attempt.lost")[0].detail, world.attempts(job)[0].reason}
    assert reasons == {"its worker failed:  [2Jgone "}


@pytest.mark.parametrize(
    ("payload", "final", "flaw"),
    [
        (Payload.of({}, labels=bytes(101)), True, "the limit is 100"),
        (Payload(bytes(700_000)), True, "description"),
        (RIGHT, False, "in parts"),
    ],
)
def test_a_result_of_the_wrong_form_is_rejected_without_a_check(payload, final, flaw):
    world = World()
    job = world.submit()
    world.answer(world.tasks[0], payload, final)
    assert flaw in world.attempts(job)[0].reason
    assert (world.quarantined, world.checks) == (["a"], [])


def test_a_result_that_did_not_arrive_whole_is_lost_and_not_rejected():
    world = World()
    job = world.submit()
    world.answer(world.tasks[0], None)
    assert world.history(job) == ["a lost", "a running"]


@pytest.mark.parametrize("plan", [steps(), steps(SEND), steps(SEND, CHECK, SEND)])
def test_a_kind_cannot_release_what_was_not_checked(plan):
    world = World()
    job = world.submit(plan)
    world.finish_all()
    assert world.ending(job).state == "failed"
    assert "not checked" in world.ending(job).reason


@pytest.mark.parametrize(
    "plan",
    [
        batch(0),
        batch(2, cache_keys=["one"]),
        batch(spread=True, streams=True),
        steps(Check([])),
        steps(Receive()),
        steps(SEND, Receive()),
        steps(Send([RIGHT], 100, spread=True), SEND),
        steps("nonsense"),
    ],
)
def test_an_impossible_step_fails_its_job_and_blames_no_pool(plan):
    world = World()
    job = world.submit(plan)
    world.finish_all()
    assert "the owner failed: the job's kind" in world.ending(job).reason
    assert "not checked" not in world.ending(job).reason
    assert world.decided(decisions.CountAttempt) == []


@pytest.mark.parametrize(("before", "blamed"), [([], []), ([SEND], ["a"])])
def test_what_a_plan_cannot_parse_is_a_pools_fault_only_if_it_came_from_one(before, blamed):
    world = World()
    world.submit(steps(*before, MalformedError("it is cut short")))
    world.finish_all()
    assert world.quarantined == blamed
