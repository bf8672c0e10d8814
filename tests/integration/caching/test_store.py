"""A deployment whose cached blobs travel through a real S3 server."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.integration.caching.support import SHARDS, SumsJob, cached, chunks_served, logged
from tests.integration.support import eventually, history, running_stack
from vericlust.deployment.creation import any_free_port
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Blob
from vericlust_common.storage.objects import Bucket
from vericlust_common.storage.signed_urls import StoreError, download
from vericlust_owner.settings import OwnerSettings

PREFIX = "mirror"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, s3_server):
    """The worker has no AWS_* variable."""
    folder, settings = tmp_path_factory.mktemp("store"), OwnerSettings(store=address(s3_server))
    with pytest.MonkeyPatch.context() as patch:
        s3_server.use(patch)
        with running_stack(folder / "d", {"a": None}, settings=settings) as (stack, client):
            for name in s3_server.environment:
                patch.delenv(name)
            stack.start_worker("a", "--slots", "1", "--cache", str(folder / "cache"))
            s3_server.use(patch)
            stack.wait_until_ready()
            yield stack, client, folder / "cache"
    for log in stack.layout.logs.iterdir():
        assert "X-Amz" not in log.read_text()
        assert s3_server.environment["AWS_SECRET_ACCESS_KEY"] not in log.read_text()


def address(s3_server, prefix=PREFIX):
    return f"s3://{s3_server.bucket}/{prefix}"


def stored(s3_server):
    return sorted(key.rpartition("/")[2] for key in s3_server.keys(PREFIX))


def test_only_what_a_pool_gets_goes_through_the_store(deployment, s3_server, tmp_path):
    stack, client, _ = deployment
    job, before = SumsJob(tmp_path, private=np.arange(10_000), rounds=2), chunks_served(stack)
    identifier = job.submit_held(client, "verifier")
    assert stored(s3_server) == job.hashes
    job.release("verifier")
    job.assert_accepted_without_blame(client, identifier)
    assert chunks_served(stack) - before == 1  # The verifier's private array.
    eventually(lambda: not stored(s3_server), seconds=10)


def test_a_dataset_is_uploaded_and_fetched_once_and_deleted_everywhere(
    deployment, s3_server, tmp_path
):
    _, client, cache = deployment
    eventually(lambda: not cached(cache))  # An earlier job's arrays may still be there.
    rows = np.random.default_rng(0).integers(0, 9, (5000, 4)).astype(np.float32)
    dataset, seen = client.add_dataset("numbers", rows), []
    for _ in range(2):
        job = SumsJob(tmp_path).on(dataset, rows)
        job.assert_accepted_without_blame(client, client.submit(job))
        (file,), (entry,) = cached(cache), s3_server.client().list(PREFIX).collect()
        seen.append((file.stat().st_ctime_ns, entry["last_modified"]))
    assert seen[0] == seen[1]
    client.remove_dataset("numbers")
    eventually(lambda: not cached(cache) and not stored(s3_server), seconds=10)


def test_a_lost_or_damaged_object_is_uploaded_again(deployment, s3_server, tmp_path):
    stack, client, cache = deployment
    job, bucket = SumsJob(tmp_path, rounds=2), s3_server.client()
    identifier = job.submit_held(client, "worker")
    lost, damaged, _ = s3_server.keys(PREFIX)
    original = bytes(bucket.get(damaged).bytes())
    bucket.delete(lost)
    bucket.put(damaged, bytes(len(original)))
    (tmp_path / "hold-verifier").touch()
    job.release("worker")
    eventually((tmp_path / "verifier-has-read").exists)
    assert len(logged(stack.services["owner"], "store.lost")) == 2
    shutil.rmtree(cache)
    (tmp_path / "hold-worker").touch()
    (tmp_path / "worker-has-read").unlink()
    job.release("verifier")
    eventually((tmp_path / "worker-has-read").exists)
    assert (stored(s3_server), bytes(bucket.get(damaged).bytes())) == (job.hashes, original)
    job.release("worker")
    job.assert_accepted_without_blame(client, identifier)
    assert history(client.status(identifier)) == [("a", "accepted")]


def test_a_new_owner_deletes_what_a_crash_left_and_nothing_else(deployment, s3_server, tmp_path):
    stack, client, _ = deployment
    eventually(lambda: not stored(s3_server))
    job, bucket = SumsJob(tmp_path), s3_server.client()
    identifier = job.submit_held(client, "worker")
    stack.services["owner"].kill()
    running = s3_server.keys(PREFIX)
    _, ours, _, sha256 = running[0].split("/")
    ended = f"{PREFIX}/{ours}/job-{'0' * 16}"
    others = [f"{PREFIX}/{'f' * 16}/job-{'0' * 16}/{sha256}", f"{ended}/notes.txt"]
    for key in (f"{ended}/{sha256}", *others):
        bucket.put(key, b"x")
    stack.start_owner()
    eventually(lambda: s3_server.keys(PREFIX) == sorted(running + others))
    job.release("worker")
    job.assert_accepted_without_blame(client, identifier)
    eventually(lambda: s3_server.keys(PREFIX) == sorted(others))
    bucket.delete(others)


def test_a_job_goes_on_through_redis_while_the_store_is_away(deployment, s3_server, tmp_path):
    stack, client, _ = deployment
    (tmp_path / "later").mkdir()
    job, later, before = SumsJob(tmp_path), SumsJob(tmp_path / "later"), chunks_served(stack)
    identifier = job.submit_held(client, "worker")
    s3_server.service.kill()
    try:
        job.release("worker")
        for each, name in ((job, identifier), (later, client.submit(later))):
            each.assert_accepted_without_blame(client, name)
            assert history(client.status(name)) == [("a", "accepted")]
    finally:
        s3_server.start()
    assert chunks_served(stack) - before == 3 * SHARDS
    assert "cannot be reached" in logged(stack.services["verifier"], "store.failed")[-1]["detail"]
    assert s3_server.endpoint in logged(stack.services["owner"], "store.unavailable")[0]["detail"]
    eventually(lambda: not stored(s3_server), seconds=30)


def test_a_signed_url_opens_its_own_blob_and_no_other(s3_server, monkeypatch):
    s3_server.use(monkeypatch)
    store = Bucket(address(s3_server, "signing"), "d").scope("job-1")
    blobs = [Blob(np.full((300_000, 2), number, np.float32)) for number in range(2)]
    for blob in blobs:
        store.put(blob)
    assert np.array_equal(store.get(blobs[1].ref).read(), blobs[1].read())
    url = store.signed_url(blobs[0].ref).replace(blobs[0].ref.sha256, blobs[1].ref.sha256)
    with pytest.raises(StoreError, match=r"status 403$"):
        list(download(url, blobs[1].ref))


@pytest.mark.parametrize(
    ("bucket", "variables", "cause"),
    [
        ("absent", {}, "s3://absent/x at http://127.0.0.1:.* has no such bucket"),
        (None, {"AWS_SECRET_ACCESS_KEY": "mistyped"}, "SignatureDoesNotMatch.*AWS_SECRET"),
        (None, {"AWS_ACCESS_KEY_ID": "mistyped"}, "InvalidAccessKeyId.*AWS_ACCESS_KEY_ID"),
        (None, {"AWS_ENDPOINT_URL": "127.0.0.1:{port}"}, "write AWS_ENDPOINT_URL as"),
        (None, {"AWS_ENDPOINT_URL": "http://127.0.0.1:{closed}"}, "127.0.0.1.* cannot be reached"),
    ],
)
def test_a_wrong_address_or_key_is_named(s3_server, monkeypatch, bucket, variables, cause):
    s3_server.use(monkeypatch)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(port=s3_server.port, closed=any_free_port()))
    with pytest.raises((InputError, StoreError), match=cause) as raised:
        Bucket(f"s3://{bucket or s3_server.bucket}/x", "d").check()
    assert "mistyped" not in str(raised.value)


def test_init_records_the_store_and_an_owner_that_it_refuses_stops(
    s3_server, monkeypatch, tmp_path
):
    def vericlust(*arguments):
        command = [sys.executable, "-m", "vericlust", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)

    s3_server.use(monkeypatch)
    assert not vericlust("init", "d", "--store", "s3://absent/x").returncode
    owner = vericlust("owner", "d")
    assert owner.returncode
    assert "has no such bucket" in " ".join(owner.stderr.split())
    assert "Traceback" not in owner.stderr


@pytest.mark.parametrize("text", ["bucket", "s3://", "s3://key:secret@b/p", "s3://bucket/../p"])
def test_a_malformed_store_is_refused_without_being_repeated(text):
    with pytest.raises(InputError, match="s3://BUCKET/PREFIX") as raised:
        OwnerSettings(store=text)
    assert "secret" not in str(raised.value)
