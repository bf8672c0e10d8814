import time

import msgspec
import numpy as np
import pytest

from tests.integration import toy_kind
from tests.unit.owner.support import NUMBERS
from vericlust_common.errors import InputError
from vericlust_common.plans import Check, Checkpoint, Done
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.protocol.records import JobState
from vericlust_owner.scheduling.stimuli import JobStopped

sort = toy_kind.plan


def damage(folder):
    for path in folder.iterdir():
        if path.is_file():
            path.write_bytes(b"\xff" + path.read_bytes()[1:])


def test_an_accepted_job_has_a_valid_receipt_and_only_its_result_stays_on_disk(owner):
    ending = owner.finish(owner.submit()).ending
    assert Receipt.from_json(ending.receipt).verify(owner.keys).released
    assert owner.stored() == [ending.result.blobs["ordered"].sha256]


@pytest.mark.parametrize(
    ("tasks", "calls"), [(0, 0), (0, 1), (0, 2), (0, 3), (1, 1), (2, 0), (2, 1)]
)
def test_work_that_ends_after_a_cancel_changes_nothing_and_leaves_no_file(owner, tasks, calls):
    job = owner.submit()
    for _ in range(tasks):
        owner.run_next_task()
    for _ in range(calls):
        owner.loop.run_calls()
    owner.executor.handle(JobStopped(job, JobState.CANCELLED, "by the test"))
    assert (owner.stored(), owner.tasks) == ([], {})
    assert owner.ledger.job(job).state == "cancelled"


def test_a_step_from_before_a_reset_does_not_reach_the_new_plan(owner):
    job = owner.submit()
    owner.run_next_task()
    owner.restart()
    assert owner.finish(job).state == "accepted"
    assert [each.state for each in owner.ledger.attempts(job)] == ["interrupted", "accepted"]


def test_the_receipt_counts_all_the_owners_work_also_from_before_a_restart(owner, monkeypatch):
    clock, admit, prepare = [0], toy_kind.admit, toy_kind.prepare

    def after(seconds, value):
        clock[0] += seconds
        return value

    def plan(job, context):
        if not context.checkpoint:
            yield after(100, Checkpoint(Payload.of({})))
        return after(1000, (yield from sort(job, context)))

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(toy_kind, "admit", lambda request: after(1, admit(request)))
    monkeypatch.setattr(toy_kind, "prepare", lambda *given: after(10, prepare(*given)))
    monkeypatch.setattr(toy_kind, "plan", plan)
    job = owner.submit()
    owner.turn()
    after(10_000, owner.restart())
    assert Receipt.from_json(owner.finish(job).ending.receipt).spent.owner == 1111


@pytest.fixture
def resumed_from(monkeypatch):
    """Make each plan store the next checkpoint first, and list the ones that it was given."""
    given = []

    def plan(job, context):
        given.append(int(context.checkpoint.array("state")[0]) if context.checkpoint else 0)
        yield Checkpoint(Payload.of({}, state=np.full(10_000, given[-1] + 1)))
        return (yield from sort(job, context))

    monkeypatch.setattr(toy_kind, "plan", plan)
    return given


def test_a_restart_resumes_from_the_newest_checkpoint_and_older_ones_are_deleted(
    owner, resumed_from
):
    owner.submit()
    for _ in range(2):
        owner.turn()
        owner.restart()
    assert len(owner.stored()) == 2  # The job's numbers, and one checkpoint.
    assert resumed_from == [0, 1, 2]


def test_a_damaged_checkpoint_costs_its_progress_once(owner, resumed_from):
    job = owner.submit()
    owner.turn()
    damage(owner.files.of_checkpoint(job, owner.ledger.checkpoint(job)).path)
    for _ in range(2):
        owner.restart()
        owner.turn()
    assert resumed_from == [0, 0, 1]
    assert owner.finish(job).state == "accepted"
    assert owner.ledger.checkpoint(job) is None


def test_damaged_inputs_fail_the_job_as_the_owners_fault(owner, monkeypatch):
    monkeypatch.setattr(toy_kind, "prepare", lambda job, _: job.in_memory())
    job = owner.submit()
    damage(owner.files.of_job(job).path)
    ending = owner.finish(job).ending
    assert ("is damaged" in ending.reason, ending.bad_input) == (True, False)


@pytest.mark.parametrize("stage", ["prepare", "plan"])
@pytest.mark.parametrize("error", [InputError("k is too large"), ZeroDivisionError("a bug")])
def test_a_kinds_error_ends_its_job_and_blames_no_pool(owner, monkeypatch, stage, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(toy_kind, stage, fail)
    ending = owner.finish(owner.submit()).ending
    assert ending.reason.endswith(str(error))
    assert ending.bad_input == isinstance(error, InputError)
    assert (owner.ledger.active_pools(), owner.ledger.parties()["pool:a"].lost) == (["a"], 0)


def test_a_result_that_the_plan_cannot_parse_rejects_its_pool(owner, monkeypatch):
    monkeypatch.setattr(toy_kind, "compute", lambda *_: Payload.of({}, other=NUMBERS))
    assert owner.finish(owner.submit()).state == "rejected"
    assert owner.ledger.active_pools() == []


def test_a_claim_that_fits_in_no_message_is_not_sent(owner, monkeypatch):
    def plan(job, context):
        yield Check([Payload(bytes(2**20))])

    monkeypatch.setattr(toy_kind, "plan", plan)
    assert "does not fit in a message" in owner.finish(owner.submit()).ending.reason


@pytest.mark.parametrize("summary", [b"\xc1", [1], {"a": msgspec.msgpack.Ext(1, b"")}])
def test_a_result_that_suits_no_receipt_fails_its_job_and_not_the_owner(
    owner, monkeypatch, summary
):
    def plan(job, context):
        yield from sort(job, context)
        return Done(Payload(summary) if isinstance(summary, bytes) else Payload.of(summary))

    monkeypatch.setattr(toy_kind, "plan", plan)
    assert "cannot go into a receipt" in owner.finish(owner.submit()).ending.reason


def test_a_plans_process_that_cannot_start_fails_its_job_and_not_the_owner(owner):
    def no_process(kind):
        raise OSError("Cannot allocate memory")

    owner.executor.new_planner = no_process
    assert "Cannot allocate memory" in owner.finish(owner.submit()).ending.reason
