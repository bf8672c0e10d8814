"""Workers and verifiers cache a job's blobs, and delete them when it ends."""

import pytest

from tests.integration.caching.support import SHARDS, SumsJob, cached, chunks_served, logged
from tests.integration.support import eventually, history, running_stack


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """The worker has two slots and a folder. The verifier has the default, under `tmp`."""
    folder = tmp_path_factory.mktemp("caching")
    (folder / "tmp").mkdir()
    options = ["--slots", "2", "--cache", str(folder / "cache")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(folder / "tmp"))
        with running_stack(folder / "deployment", {"a": options}) as (stack, client):
            yield stack, client, {"worker": folder / "cache", "verifier": folder / "tmp"}
    assert not list((folder / "tmp").glob("vericlust-cache-*"))


def test_each_machine_fetches_a_blob_once_and_deletes_it_with_the_job(deployment, tmp_path):
    stack, client, folders = deployment
    job, before = SumsJob(tmp_path, rounds=3, tasks=2), chunks_served(stack)
    identifier = job.submit_held(client, "verifier")
    for folder in folders.values():
        assert [file.name for file in cached(folder)] == job.hashes
    job.release("verifier")
    job.assert_accepted_without_blame(client, identifier)
    assert chunks_served(stack) - before == 2 * SHARDS
    eventually(lambda: not any(map(cached, folders.values())), seconds=10)


@pytest.mark.parametrize("role", ["worker", "verifier"])
def test_a_file_damaged_during_a_task_gets_no_pool_blamed(deployment, tmp_path, role):
    _, client, folders = deployment
    job = SumsJob(tmp_path)
    identifier = job.submit_held(client, role)
    with next(folders[role].rglob(job.hashes[0])).open("r+b") as file:
        file.write(b"damage")
    job.release(role)
    job.assert_accepted_without_blame(client, identifier)


def test_a_stopped_worker_drains_at_once_and_finds_its_cache_again(deployment, tmp_path):
    stack, client, _ = deployment
    job, before, worker = (
        SumsJob(tmp_path, rounds=2),
        chunks_served(stack),
        stack.services["worker-a"],
    )
    identifier = job.submit_held(client, "worker")
    worker.terminate()
    eventually((tmp_path / "verifier-has-read").exists, seconds=15)  # The grace period is 25 s.
    worker.wait(30)
    job.release("worker")
    worker.start()
    job.assert_accepted_without_blame(client, identifier)
    assert chunks_served(stack) - before == 2 * SHARDS


def test_blobs_outlast_a_wipe_and_an_owner_but_not_a_job_that_ended_unseen(deployment, tmp_path):
    stack, client, folders = deployment
    job, worker = SumsJob(tmp_path), stack.services["worker-a"]
    identifier = job.submit_held(client, "worker")
    (ended := cached(folders["worker"])[0].parent.with_name("job-0000000000000000")).mkdir()
    stack.services["owner"].kill()
    stack.services["redis"].start()
    stack.start_owner()
    ended.mkdir(exist_ok=True)
    eventually(lambda: not ended.exists())
    assert [file.name for file in cached(folders["worker"])] == job.hashes
    assert not [line for line in logged(worker, "cache.deleted") if identifier in line["scope"]]

    worker.kill()
    client.cancel(identifier)
    stack.services["redis"].start()
    assert cached(folders["worker"])
    worker.start()
    eventually(lambda: not cached(folders["worker"]), seconds=30)


def test_a_task_larger_than_the_cache_is_done_and_the_log_says_why(deployment, tmp_path):
    stack, client, _ = deployment
    stack.services["worker-a"].kill()
    worker = stack.start_worker("a", "--cache", str(tmp_path), "--cache-size", "200 kB", name="b")
    eventually(lambda: [list(pool.workers) for pool in client.pools()] == [["b"]])
    job = SumsJob(tmp_path)
    identifier = job.submit_held(client, "verifier")
    assert len(cached(tmp_path)) == 1
    job.release("verifier")
    job.assert_accepted_without_blame(client, identifier)
    assert history(client.status(identifier)) == [("a", "accepted")]
    assert "raise --cache-size" in logged(worker, "cache.full")[0]["detail"]
