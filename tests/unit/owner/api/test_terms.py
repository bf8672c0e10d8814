"""A client's pools and limits, as requests meet them."""

import pytest

from tests.unit.owner.support import NUMBERS
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import Presence
from vericlust_common.protocol.payloads import Blob
from vericlust_common.protocol.records import Placement, PoolState
from vericlust_owner.scheduling import stimuli


def enroll(api, role, name, **terms):
    return api.ask(wire.Enroll(party=api.owner.credential(role, name).party(), terms=terms))


def set_terms(api, **terms):
    return api.ask(wire.SetTerms(login="client:x", terms=terms))


@pytest.mark.parametrize(("login", "job"), [({"pools": ["b"]}, {}), ({}, {"avoid_pools": ("a",)})])
def test_a_job_keeps_its_pools_after_a_restart_and_after_its_login_is_widened(api, login, job):
    enroll(api, "pool", "b")
    enroll(api, "submitter", "x", **login)
    api.ask(api.upload(**job), by="x")
    set_terms(api, pools=None)
    api.owner.restart()  # The pool a then has an idle worker.
    api.owner.turn()
    assert not api.owner.tasks
    presence = Presence(worker="w", slots=1, kinds=frozenset(["sort"]))
    api.owner.executor.handle(stimuli.MessageReceived("pool:b", presence))
    api.owner.turn()
    assert [task.login for task in api.owner.tasks.values()] == ["pool:b"]


def test_terms_that_were_narrowed_after_a_submission_still_hold_after_a_restart(api):
    enroll(api, "pool", "b")
    enroll(api, "submitter", "x")
    api.submit()
    set_terms(api, pools=["b"])
    api.owner.restart()
    api.owner.turn()
    assert not api.owner.tasks


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"pools": ["nowhere"]}, "no pool named 'nowhere'; the choice is a"),
        ({"pools": []}, "says only no pool"),
        ({"avoid_pools": ["a"]}, "no pool is left"),
        ({"max_running": 0}, "max_running"),
        ({"price": 1}, "unknown field `price`"),
    ],
)
def test_bad_terms_add_no_login(api, terms, words):
    assert words in enroll(api, "submitter", "x", **terms).message
    assert "client:x" not in api.owner.ledger.parties()


def test_a_job_whose_pools_are_all_quarantined_is_refused_for_now(api):
    enroll(api, "pool", "b")
    api.ask(wire.SetState(login="pool:b", state=PoolState.QUARANTINED))
    refusal = api.ask(api.upload(pools=("b",)), by="x")
    assert (refusal.cause, api.jobs()) == ("unfinished", [])
    assert "every pool that this job may use is quarantined" in refusal.message


def test_a_key_gives_its_job_whatever_the_priority_but_not_for_other_pools(api):
    first = api.ask(api.upload(idempotency_key="k"), by="x").status
    again = api.ask(api.upload(idempotency_key="k", priority="high"), by="x").status
    assert (again.job, again.placement) == (first.job, Placement())
    assert "other pools" in api.ask(api.upload(idempotency_key="k", pools=("a",)), by="x").message
    assert api.ask(wire.FindJob(idempotency_key="k"), by="y").status is None


def test_uploads_that_arrive_together_cannot_pass_the_limit_on_queued_jobs(api):
    enroll(api, "submitter", "x", max_queued=1)
    api.submit("y")  # It takes the only slot.
    replies = [api.send(api.upload(NUMBERS + each), by="x") for each in (1, 2)]
    api.owner.turn()
    (first,), (second,) = replies
    assert first.status.state == "queued"
    assert "x is at its limit on queued jobs" in second.message
    assert len(api.owner.stored()) == 2


def test_inputs_and_then_results_count_toward_storage_until_they_are_pruned(api):
    def stored():
        (status,) = api.ask(wire.ListClients(), by="x").clients
        return status.stored

    enroll(api, "submitter", "x", max_stored=NUMBERS.nbytes * 3 // 2)
    job = api.submit()
    assert stored() == NUMBERS.nbytes
    assert "may store 120,000 bytes, has 80,000" in api.ask(api.upload(), by="x").message
    result = api.owner.finish(job).ending.result
    assert stored() == result.size > 0
    api.ask(wire.Prune(older_than=0))
    assert stored() == 0
    assert api.submit()


def test_staged_uploads_count_toward_storage_whatever_the_client_announces(api):
    def stage(remaining):
        return api.ask(wire.Stage(upload=keyspace.new_id(), remaining=remaining), by="x")

    enroll(api, "submitter", "x", max_stored=50_000)
    assert (stage(50_000), stage(50_001).cause) == (wire.Staged(chunks=0), "unfinished")
    blob = Blob(NUMBERS.copy())
    api.staging.append("other-x", keyspace.new_id(), blob.ref, 0, blob.chunks())
    assert stage(0) == wire.Staged(chunks=0)
    api.staging.append("x", keyspace.new_id(), blob.ref, 0, blob.chunks())
    assert "needs 80,000 more" in stage(0).message
