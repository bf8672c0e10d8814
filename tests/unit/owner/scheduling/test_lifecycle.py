import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vericlust_common.shipping import ship
from vericlust_owner.attempt import Report, conduct
from vericlust_owner.lifecycle import MAX_RETURNED_ATTEMPTS, Lifecycle
from vericlust_owner.store import Folder

from vericlust_common.kinds import Context
from vericlust_common.plans import Done, Send
from vericlust_common.protocol import signing
from vericlust_common.protocol.credentials import Credential, Endpoint
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_common.protocol.records import AttemptState, JobOptions, JobState, PoolState
from vericlust_owner.ledger import Inputs, Ledger, Submission

PARCEL = Payload.of({}, rows=np.zeros((2, 1)))
SAVED = ship(PARCEL, put_away=None)


def open_books(pools="abc"):
    events, ledger, key = [], Ledger(), signing.new_key()
    keys = PublicKeys(signing.public_key(key), b"")
    for name in pools:
        ledger.put_party(Credential.issue("pool", name, Endpoint(address=""), keys).party())
    return Lifecycle(ledger, key, keys, True, events.append), events


def submit(lifecycle, job="job"):
    manifest = PARCEL.manifest
    submission = Submission(
        job=job,
        client="c",
        kind="kmeans",
        time=0,
        options=JobOptions(),
        request=manifest,
    )
    lifecycle.submit(submission, Inputs(SAVED))
    return submission


def play(lifecycle, submission, state, reason=""):
    attempt = lifecycle.begin(submission.job, lifecycle.ledger.active_pools()[0])
    result = SAVED if state == "accepted" else None
    lifecycle.settle(submission, attempt, Report(AttemptState(state), reason, result))
    return lifecycle.ledger.job(submission.job)


@given(st.lists(st.sampled_from(["rejected", "lost", "returned", "interrupted"]), max_size=12))
def test_a_job_ends_once_and_as_its_attempts_dictate(misses):
    lifecycle, events = open_books()
    submission, played = submit(lifecycle), []
    for state in [*misses, "accepted"]:
        played.append(state)
        if (entry := play(lifecycle, submission, state)).state.final:
            break
    expected = "accepted"
    if played.count("rejected") == 3:
        expected = "rejected"
    if played.count("lost") == 3:
        expected = "failed"
    assert entry.state == expected
    assert (entry.ending.result is not None) == (expected == "accepted")
    endings = [each.action for each in events[1:] if each.action.startswith("job.")]
    assert endings == [f"job.{expected}"]
    assert len(lifecycle.ledger.active_pools()) == 3 - played.count("rejected")


def test_a_pool_cannot_hand_a_job_back_for_ever():
    lifecycle, _ = open_books()
    submission = submit(lifecycle)
    states = [play(lifecycle, submission, "returned").state for _ in range(MAX_RETURNED_ATTEMPTS)]
    assert states[-2:] == [JobState.QUEUED, JobState.FAILED]


def test_no_number_of_outages_fails_a_job():
    lifecycle, _ = open_books()
    submission = submit(lifecycle)
    for _ in range(2 * MAX_RETURNED_ATTEMPTS):
        assert play(lifecycle, submission, "interrupted").state is JobState.QUEUED


def test_a_verifiers_loss_stays_off_the_pools_record():
    lifecycle, _ = open_books()
    submission = submit(lifecycle)
    for pool_at_fault in (False, True):
        report = Report(AttemptState.LOST, pool_at_fault=pool_at_fault)
        lifecycle.settle(submission, lifecycle.begin("job", "a"), report)
        assert lifecycle.ledger.parties()["pool:a"].lost == pool_at_fault


def test_losing_the_last_pool_ends_a_rejected_job_and_keeps_an_untried_one():
    lifecycle, _ = open_books("ab")
    play(lifecycle, submit(lifecycle, "tried"), "rejected")
    submit(lifecycle, "untried")
    lifecycle.set_state("pool:b", PoolState.QUARANTINED, "")
    assert lifecycle.ledger.job("tried").state is JobState.REJECTED
    assert lifecycle.ledger.job("untried").state is JobState.QUEUED


def test_a_restart_queues_running_jobs_again_at_no_cost():
    lifecycle, _ = open_books()
    lifecycle.begin(submit(lifecycle).job, "a")
    lifecycle.recover()
    assert lifecycle.ledger.job("job").state is JobState.QUEUED
    assert [each.state for each in lifecycle.ledger.attempts("job")] == ["interrupted"]


def test_a_pool_cannot_put_control_codes_into_the_history():
    lifecycle, events = open_books()
    play(lifecycle, submit(lifecycle), "lost", "\x1b[2Jgone\n")
    assert events[-1].detail == " [2Jgone "


def test_a_kind_cannot_release_what_was_not_checked(tmp_path):
    class Unchecked:
        def plan(self, kind, job, context):
            return Send(None, [job], 0)

        def advance(self, reply):
            return Done(PARCEL)

        def compute(self, tasks, result_bytes):
            return []

    with pytest.raises(RuntimeError, match="not checked"):
        conduct("kmeans", SAVED, Context(b""), Unchecked(), Unchecked(), Folder(tmp_path))
