import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.unit.drills.helpers import Script
from vericlust_drills.drills.measures import measure
from vericlust_drills.drills.record import Injection, LoggedWarning, MemorySample

LAZY = {"pools": [{"name": "a", "cheats": ["stop-early"]}, {"name": "b"}]}
KILL = {"faults": [{"do": "kill", "target": "a"}]}


def finished(count=1, **scenario):
    script = Script(**scenario)
    for _ in range(count):
        script.submit().finish()
    return script


def inject(script, at, effect=1, services=("a-1",), **fields):
    made = Injection(fault=0, services=list(services), began=at, ended=at, effect=effect, **fields)
    script.record.injections.append(made)
    return script


def killed_mid_task(**scenario):
    script = Script(**KILL | scenario).submit().say("attempt.started", "task.started")
    return inject(script, script.now + 0.5).say("task.lost", "attempt.lost")


@given(st.lists(st.sampled_from(["rejected", "lost", "returned", "interrupted"]), max_size=6))
def test_retries_of_any_kind_break_no_expectation(setbacks):
    script = Script(**LAZY).submit().reject()
    for setback in setbacks:
        script.say("attempt.started", "task.started", f"attempt.{setback}")
    assert script.finish("b").failures() == {}


@given(st.integers(1, 4), st.data())
def test_a_history_with_any_inner_event_missing_fails(count, data):
    script = finished(count)
    del script.record.events[data.draw(st.integers(0, len(script.record.events) - 2))]
    assert "gap" in script.failures()["no job finished twice"]


@given(
    st.integers(1, 4),
    st.data(),
    st.sampled_from(["job.accepted", "job.failed", "attempt.accepted"]),
)
def test_a_second_ending_of_any_job_fails(count, data, action):
    script = finished(count).say(action)
    number = data.draw(st.integers(1, count))
    script.record.events[-1] = replace(script.record.events[-1], job=f"id{number}")
    assert script.failures() == {"no job finished twice": f"job {number} was finished 2 times"}


def test_a_submission_that_became_two_jobs_fails():
    assert list(finished().say("job.submitted").failures()) == ["no job finished twice"]


@pytest.mark.parametrize(
    ("actions", "evidence"),
    [
        ([], "job 2 never ended"),
        (["job.failed"], "job 2 ended as failed"),
        (["job.cancelled"], "job 2 ended as cancelled"),
        (["job.accepted"], "job 2 could not be fetched"),
    ],
)
def test_a_job_without_its_result_is_lost(actions, evidence):
    assert evidence in finished().submit().say(*actions).failures()["no job lost"]


def test_a_job_that_should_fail_must_fail():
    assert Script().submit("failed").say("job.failed").failures() == {}
    assert list(Script().submit("failed").finish().failures()) == ["no job lost"]


def test_jobs_that_were_never_sent_or_ran_out_of_time_are_lost():
    assert "only 1 of 3" in finished(jobs=[{"count": 3}]).failures()["no job lost"]
    script = finished()
    script.record.timed_out = True
    assert "time limit" in script.failures()["no job lost"]


def test_a_wrong_result_fails_and_lowers_the_detection_rate():
    script = Script(**LAZY).submit().reject().finish("b").submit().finish("a", flaw="it is off")
    assert script.failures() == {"no wrong result": "job 2: it is off"}
    assert [pool.detection_rate for pool in measure(script.record).pools] == [0.5, None]


@pytest.mark.parametrize("action", ["attempt.rejected", "pool.quarantined", "pool.ejected"])
@pytest.mark.parametrize("cheats", [[], ["slow:seconds=1"], ["HANG"], ["crash:rows=3"]])
def test_blame_on_a_pool_that_is_honest_or_only_broken_fails(action, cheats):
    script = finished(pools=[{"name": "a", "cheats": cheats}]).say(action)
    assert "no honest pool blamed" in script.failures()


def test_a_dead_service_and_a_leftover_key_fail():
    script = finished()
    script.record.deaths["owner"], script.record.litter = "oh no", ["pool:a:in:1"]
    assert script.failures() == {
        "no service stopped by itself": "owner: oh no",
        "nothing left in Redis": "pool:a:in:1",
    }


def test_a_cheat_or_breakdown_that_never_showed_fails():
    assert list(finished(**LAZY).failures()) == ["a really cheated"]
    crashing = [{"name": "a", "cheats": ["crash"]}]
    assert list(finished(pools=crashing).failures()) == ["a really broke down"]


def test_a_kill_counts_only_if_it_cut_work_short():
    assert killed_mid_task().finish("b").failures() == {}
    never = finished(**KILL)
    while_idle = inject(finished(**KILL), at=1.5)
    after_the_answer_left = inject(finished(**KILL), at=3.5)
    for script in (never, while_idle, after_the_answer_left):
        assert list(script.failures()) == ["“kill a” really struck"]


def test_killing_the_owner_counts_only_while_an_attempt_runs():
    def failures(at):
        script = finished(faults=[{"do": "kill", "target": "owner"}])
        return list(inject(script, at, services=["owner"]).failures())

    assert failures(2.5) == []
    assert failures(1.5) == failures(7.5) == ["“kill owner” really struck"]


def test_a_full_redis_counts_only_if_it_refused_a_write():
    def failures(refused):
        script = finished(faults=[{"do": "fill", "target": "redis"}])
        return list(inject(script, 1, refused, ["redis"]).failures())

    assert (failures(1), failures(0)) == ([], ["“fill redis” really struck"])


def test_a_healed_service_must_work_again():
    def failures(worked_again):
        fault = {"do": "freeze", "target": "a", "for": 1}
        script = finished(faults=[fault], jobs=[{"outlast_faults": True}])
        return list(inject(script, 3.5, worked_again=worked_again).failures().values())

    assert failures(9.0) == []
    assert "no new work" in failures(None)[0]


@pytest.mark.parametrize(("limit", "fails"), [(3.5, False), (3.4, True)])
def test_a_rerun_is_timed_from_the_fault(limit, fails):
    assert bool(killed_mid_task(expect={"rerun_within": limit}).finish("b").failures()) == fails


def test_a_rerun_that_never_came_or_was_never_needed_fails():
    expect, name = {"rerun_within": 99}, "interrupted work runs again within 99 s"
    assert killed_mid_task(expect=expect).failures()[name] == "some never ran again"
    assert finished(expect=expect).failures()[name] == "none was interrupted"


@pytest.mark.parametrize(
    ("do", "target", "struck", "warning", "holds"),
    [
        ("damage-cache", "a", "a-1", (3, "a-1", "cache.damaged"), True),
        ("damage-cache", "a", "a-1", (3, "b-1", "cache.damaged"), False),
        ("damage-cache", "a", "a-1", (3, "a-1", "cache.full"), False),
        ("wipe", "store", "store", (3, "owner", "store.lost"), True),
        ("wipe", "store", "store", (3, "owner", "store.unavailable"), False),
        ("kill", "store", "store", (3, "a-1", "store.failed"), True),
        ("kill", "store", "store", (2, "a-1", "store.failed"), False),
    ],
)
def test_harm_to_a_cache_or_the_store_counts_only_once_a_service_has_met_it(
    do, target, struck, warning, holds
):
    script = finished(store=True, faults=[{"do": do, "target": target}])
    inject(script, 2.5, services=[struck]).record.warnings.append(LoggedWarning(*warning))
    assert list(script.failures()) == [f"“{do} {target}” really struck"] * (not holds)


def test_a_task_that_was_not_long_enough_fails():
    assert finished(expect={"longest_task": 1}).failures() == {}
    assert finished(expect={"longest_task": 2}).failures()


@pytest.mark.parametrize(
    ("bounds", "holds"),
    [
        ({}, True),
        ({"at_least": 3}, False),
        ({"at_most": 1}, False),
        ({"at_least": 2, "at_most": 2}, True),
        ({"pool": "b"}, False),
        ({"pool": "b", "at_most": 0}, True),
        ({"detail": "unsaid"}, False),
    ],
)
def test_expected_events_are_counted(bounds, holds):
    script = finished(2, expect={"events": [{"action": "task.finished", **bounds}]})
    assert (script.failures() == {}) == holds


@pytest.mark.parametrize(
    ("megabytes", "life", "evidence"),
    [
        (lambda age: min(100, 20 * age), 60, None),
        (lambda age: 100 + age / 2, 60, "owner grew by 15.0 MB"),
        (lambda age: 100, 10, "owner never lived long enough to tell"),
    ],
)
def test_restarts_and_warming_up_neither_hide_nor_fake_a_leak(megabytes, life, evidence):
    script = finished(expect={"memory_growth": 5})
    for second in range(180):
        pid, age = divmod(second, life)
        script.record.memory.append(MemorySample(second, "owner", pid, megabytes(age)))
        for service in ("redis", "a-1", "b-1", "verifier-1"):
            script.record.memory.append(MemorySample(second, service, 1, 50))
    assert script.failures().get("flat memory, within 5 MB") == evidence
