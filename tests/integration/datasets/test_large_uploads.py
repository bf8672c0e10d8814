"""Redis's memory limits neither what a job brings nor what it hands back."""

import os
import shutil

import numpy as np
import pytest

from tests.integration.support import eventually, small_job
from vericlust import Client, InputError, Job, JobOptions, KMeansSpec, UnfinishedError, run
from vericlust.client import transfers
from vericlust.jobs import cut_into_shards
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_owner.staging import EXPIRY_SECONDS


def with_ballast(megabytes):
    ballast = np.random.default_rng(0).integers(2**62, size=megabytes * 2**17)
    return Job(small_job().spec, small_job().rows, attachment=Payload.of({}, ballast=ballast))


def after_pieces(monkeypatch, count, action):
    """Do `action` once, in the middle of an upload. Returns where each piece began."""
    real, begun = transfers.StagedUpload._stage_piece, []

    def stage_piece(self, blob, first_chunk):
        begun.append(first_chunk)
        if len(begun) == count + 1:
            action()
        return real(self, blob, first_chunk)

    monkeypatch.setattr(transfers.StagedUpload, "_stage_piece", stage_piece)
    return begun


def test_an_array_larger_than_redis_goes_there_and_back(client, state):
    job, events = with_ballast(80), []
    outcome = client.result(client.submit(job, on_event=events.append), timeout=120)
    assert np.array_equal(outcome.attachment.array("ballast"), job.attachment.array("ballast"))
    assert (events[-1].action, events[-1].detail) == ("job.uploading", "84 of 84 MB")
    eventually(lambda: not any(state.glob("staging/*")))


def test_rows_in_shards_give_the_same_result_and_keep_their_key(client, small_shards):
    job, once = small_job(rows=7000), JobOptions(idempotency_key="in shards")
    outcome = client.result(client.submit(job, once), timeout=120)
    embedded = run(job)
    assert (len(outcome.receipt.inputs), list(embedded.receipt.inputs)) == (4, ["rows"])
    assert np.array_equal(outcome.centers, embedded.centers)
    assert client.submit(job, once) == outcome.receipt.job


def test_equal_shards_are_all_counted(client, small_shards):
    rows = np.tile(np.random.default_rng(0).random((2048, 3)), (6, 1))
    outcome = client.result(client.submit(Job(KMeansSpec(k=2), rows)), timeout=120)
    assert len(outcome.labels) == len(rows)


@pytest.mark.parametrize("service", ["owner", "redis"])
def test_an_upload_resumes_after_a_restart(client, stack, monkeypatch, service):
    def restart():
        stack.services[service].kill()
        stack.services[service].start()

    monkeypatch.setattr(transfers, "_PIECES_AT_ONCE", 1)
    job = with_ballast(40)
    halves = job.attachment.array("ballast").reshape(2, -1)
    job = Job(job.spec, job.rows, attachment=Payload.of({}, a=halves[0], b=halves[1]))
    begun = after_pieces(monkeypatch, 6, restart)
    outcome = client.result(client.submit(job), timeout=120)
    assert np.array_equal(outcome.attachment.array("b"), halves[1])
    # Each half begins once, and a new owner begins the unfinished one again.
    assert begun.count(0) == 2 + (service == "owner")


def test_an_upload_that_the_owner_lost_is_sent_again(client, state, monkeypatch):
    monkeypatch.setattr(transfers, "_PIECES_AT_ONCE", 1)
    job = with_ballast(40)
    job = Job(job.spec, small_job(rows=5000).rows, attachment=job.attachment)
    after_pieces(monkeypatch, 3, lambda: shutil.rmtree(state / "staging"))
    assert client.result(client.submit(job), timeout=120).accepted


def test_an_abandoned_upload_is_its_logins_alone_and_is_deleted(client, state, tmp_path):
    client.add_submitter("other", tmp_path / "other")
    request, upload = small_job(rows=5000).request(), keyspace.new_id()

    def abandon():
        raise KeyboardInterrupt

    staged = transfers.StagedUpload(client._connection, None, request=upload)
    with pytest.raises(KeyboardInterrupt):
        staged.send([request], abandon, wire.JobUpdate)
    (folder,) = state.glob(f"staging/{upload}*")
    with Client(tmp_path / "other") as other:
        submit = wire.Submit(request=request.wire, staged=True)
        connection = other._connection
        reply = connection.persist(lambda: connection.ask_once(upload, submit, wire.NotStaged))
        assert reply.hashes == [request.blobs["rows"].ref.sha256]
        # A refusal for want of room deletes the caller's upload of that id, and no other.
        with pytest.raises(UnfinishedError, match="the owner's disk is too full"):
            connection.ask(wire.Stage(upload=upload, remaining=2**50), wire.Staged)
    assert (folder / reply.hashes[0]).exists()

    long_ago = folder.stat().st_mtime - EXPIRY_SECONDS
    os.utime(folder, (long_ago, long_ago))
    eventually(lambda: not folder.exists(), seconds=30)


def test_an_array_that_does_not_match_its_hash_is_never_staged(stack, state):
    rows = small_job(rows=5000).rows
    blob = Blob(rows + 1, Blob(rows).ref)
    with Client(stack.layout.root, patience=1) as client:
        upload = transfers.StagedUpload(client._connection, None)
        with pytest.raises(UnfinishedError, match="does not match its hash"):
            upload.send([Payload.of({}, rows=blob)], None, wire.JobUpdate)
    assert not any(state.glob("staging/*/*"))


def test_more_shards_than_a_receipt_can_name_are_refused_at_once():
    with pytest.raises(InputError, match=r"has 80\.0 GB, and the limit is 68\.7 GB"):
        cut_into_shards(np.broadcast_to(np.float32(0), (10**8, 200)))
