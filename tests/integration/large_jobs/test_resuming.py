"""A k-means job goes on from its checked progress, to the result of an undisturbed run."""

import os

import numpy as np
import pytest

from tests.integration.support import eventually, running_stack
from tests.paths import ROOT
from vericlust import Job, JobOptions, KMeansSpec, run
from vericlust_owner.settings import OwnerSettings

ROWS = np.random.default_rng(0).random((20_000, 4))
BRAKED = [
    *("--cheat", "tests.integration.large_jobs.slow_passes:never_called"),
    *("--cheat-probability", "0", "--grace", "0.5"),
]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("resuming"), OwnerSettings(lease_seconds=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAKE", str(folder / "brake"))
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        with running_stack(folder / "d", {"a": BRAKED}, settings=settings) as (stack, client):
            yield stack, client, folder / "brake"


def terminate_worker(stack):
    worker = stack.services["worker-a"]
    worker.terminate()
    assert worker.process.wait(30) == 0
    worker.start()


def kill_worker(stack):
    stack.services["worker-a"].start()  # That kills the one that runs.


def wipe_redis(stack):
    stack.services["redis"].start()


def kill_owner(stack):
    stack.services["owner"].start()


@pytest.mark.parametrize("shards", [1, 2], ids=["on one worker", "in rounds"])
def test_a_job_resumes_after_each_loss_and_gives_the_same_bits(deployment, shards):
    stack, client, brake = deployment
    expected = run(Job(KMeansSpec(k=64, max_iter=100), ROWS))
    brake.touch()
    job = client.submit(
        Job(KMeansSpec(k=64, max_iter=100, shards=shards), ROWS), JobOptions(max_attempts=2)
    )

    def iterations():
        return [each.iteration for each in client.events(job) if each.action == "job.progress"]

    def wait_for_progress_of_a_later_task(since):
        def has_come():
            actions = [each.action for each in client.events(job, after=since)]
            assert not client.status(job).state.final, actions
            later = actions[actions.index("task.started") :] if "task.started" in actions else []
            return "job.progress" in later

        eventually(has_come)

    # After two reports, a job that began again would report an earlier iteration than the last.
    eventually(lambda: len(iterations()) >= 2)
    for interrupt in (terminate_worker, kill_worker, wipe_redis, kill_owner):
        interrupt(stack)
        wait_for_progress_of_a_later_task(since=list(client.events(job))[-1].number)
    brake.unlink()

    outcome = client.result(job, timeout=60)
    assert outcome.labels.tobytes() == expected.labels.tobytes()
    assert outcome.centers.tobytes() == expected.centers.tobytes()
    assert iterations() == sorted(set(iterations()))
    *earlier, last = outcome.receipt.attempts
    assert (earlier[-1].reason, last.state) == ("the owner was restarted", "accepted")
    assert earlier[-1].compute_seconds > 0
    assert "rejected" not in [attempt.state for attempt in earlier]
