import time

import pytest

from tests.unit.owner.api.support import Uploads
from tests.unit.owner.support import NUMBERS
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import PoolState

QUARANTINE = wire.SetState(login="pool:a", state=PoolState.QUARANTINED)
READMIT = wire.SetState(login="pool:a", state=PoolState.ACTIVE)


def test_no_reply_goes_out_before_the_commit_that_it_rests_on(api):
    replies = api.send(QUARANTINE)
    assert replies == []
    api.owner.loop.rolled_back()
    api.owner.turn()
    assert replies == []


def test_only_an_operator_manages_pools_and_prunes(api):
    enroll = wire.Enroll(party=api.owner.credential("pool", "b").party())
    for body in (wire.ListPools(), enroll, QUARANTINE, wire.Prune(older_than=0)):
        assert "only submit and follow" in api.ask(body, by="x").message
        assert not isinstance(api.ask(body), wire.Refusal)


@pytest.mark.parametrize("role", ["operator", "verifier"])
def test_no_request_adds_a_trusted_login(api, role):
    assert api.ask(wire.Enroll(party=api.owner.credential(role, "n").party())).cause == "input"


@pytest.mark.parametrize("body", [wire.WatchJob, wire.Fetch, wire.Cancel])
def test_to_a_submitter_anothers_job_does_not_exist(api, body):
    job = api.submit(by="x")
    assert api.ask(body(job=job), by="y").message == f"there is no job {job!r}"
    assert (api.jobs("y"), api.jobs("x"), api.jobs()) == ([], [job], [job])
    assert api.ask(wire.WatchJob(), by="y").events == []
    assert api.owner.ledger.job(job).state == "running"


def test_a_replayed_change_is_answered_but_not_made_again(api):
    id = keyspace.new_id()
    api.ask(QUARANTINE, id=id)
    api.ask(READMIT)
    assert api.ask(QUARANTINE, id=id) == wire.Changed(count=1)
    assert api.owner.ledger.active_pools() == ["a"]


@pytest.mark.parametrize("age", [-601, 601])
def test_a_request_too_far_from_now_to_be_remembered_is_refused(api, age):
    assert "check both clocks" in api.ask(QUARANTINE, age=age).message
    assert api.owner.ledger.active_pools() == ["a"]


def test_a_submission_sent_again_is_pending_and_then_the_same_job(api):
    id, submit = keyspace.new_id(), api.upload()
    first, second = api.send(submit, id=id), api.send(submit, id=id)
    api.owner.turn()
    assert (first[0].status.job, second) == (id, [wire.Pending()])
    assert api.ask(submit, id=id).status.job == id
    assert api.ask(submit, id=id, by="y").cause == "input"
    assert api.jobs() == [id]


def test_an_idempotency_key_names_one_job_of_one_client(api):
    def submit(numbers=NUMBERS, by="x"):
        return api.ask(api.upload(numbers, idempotency_key="k"), by=by)

    job = submit().status.job
    assert submit().status.job == job
    assert "used before" in submit(NUMBERS + 1).message
    assert submit(by="y").status.job != job


def test_two_uploads_with_one_key_at_the_same_time_make_one_job(api, monkeypatch):
    monkeypatch.setattr(Uploads, "delete", lambda *_: None)  # Each request has its own in Redis.
    submit = api.upload(idempotency_key="k")
    first, second = api.send(submit), api.send(submit)
    assert len(api.owner.stored()) == 1
    assert first[0].status.job == second[0].status.job


def test_a_refused_upload_leaves_nothing_and_a_missing_one_is_asked_for_again(api):
    submit = api.upload(NUMBERS.reshape(2, -1))
    assert api.ask(submit).cause == "input"
    assert api.ask(submit).cause == "resend"
    assert (api.jobs(), api.owner.stored()) == ([], [])


def test_a_full_queue_refuses_a_job(api):
    for _ in range(3):
        api.submit()
    assert "max_queued" in api.ask(api.upload()).message


def test_a_cancelled_job_has_no_result_and_an_ended_one_cannot_be_cancelled(api):
    cancelled, accepted = api.submit(), api.submit()
    assert api.ask(wire.Cancel(job=cancelled), by="x").status.state == "cancelled"
    assert "cancelled by x" in api.ask(wire.Fetch(job=cancelled)).message
    api.owner.finish(accepted)
    assert api.ask(wire.Cancel(job=accepted)).status.state == "accepted"
    assert api.ask(wire.Prune(older_than=0)).count == 2
    assert api.owner.stored() == []


def test_a_watcher_of_a_jobs_state_is_answered_when_it_ends(api):
    job = api.submit()
    replies = api.send(wire.WatchJob(job=job, after=2**62, wait=2))
    api.owner.run_next_task()
    api.owner.turn()
    assert replies == []
    api.owner.finish(job)
    assert [each.status.state for each in replies] == ["accepted"]


def test_a_watcher_waits_through_others_events_until_its_time_is_up(api, monkeypatch):
    replies = api.send(wire.WatchJob(wait=2), by="y")
    api.submit(by="x")
    assert replies == []
    later = time.monotonic() + 2
    monkeypatch.setattr(time, "monotonic", lambda: later)
    api.watches.release_overdue()
    api.owner.turn()
    assert replies == [wire.JobUpdate()]
