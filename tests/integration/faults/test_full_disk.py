"""An owner whose disk is full keeps serving, and `prune` brings it back."""

import errno
import shutil
import subprocess

import numpy as np
import psutil
import pytest

from tests.integration.support import eventually, small_job
from vericlust import Client, Job, UnfinishedError
from vericlust_common.protocol.payloads import Payload

# More than the owner may keep free, so that pruning this job alone makes room for new ones.
LARGE_JOB_BYTES = 72 * 2**20


@pytest.fixture
def disk(tmp_path):
    if not (psutil.LINUX and shutil.which("mount")):
        pytest.skip("a small disk needs Linux's tmpfs")
    (folder := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=160m", "tmpfs", folder]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot mount a small tmpfs: {done.stderr.strip()}")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as file:
        try:
            for _ in range(shutil.disk_usage(disk).total // 2**20 + 2):
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def test_on_a_full_disk_jobs_are_refused_results_are_served_and_pruning_frees_space(
    disk, redis_only
):
    with redis_only() as stack, Client(stack.layout.root, patience=10) as client:
        owner = stack.start_owner("--state", str(disk / "state"))
        stack.start_verifier("--slots", "1")
        stack.start_worker("a", "--slots", "1")
        stack.wait_until_ready()
        ballast = Payload.of({}, ballast=np.ones(LARGE_JOB_BYTES, np.uint8))
        large = client.submit(Job(small_job().spec, small_job().rows, attachment=ballast))
        assert client.wait(large, timeout=60).state == "accepted"
        old = client.submit(small_job(rows=20_000))
        labels = client.result(old, timeout=60).labels

        # Small rows go into the ledger, and large ones into a file.
        for rows in (600, 20_000):
            fill(disk)
            with pytest.raises(UnfinishedError, match="disk"):
                client.submit(small_job(1, rows=rows))
        assert [each.job for each in client.jobs()] == [old, large]
        assert np.array_equal(client.result(old).labels, labels)

        assert client.prune(0) == 2
        eventually(lambda: not any((disk / "state/jobs").iterdir()), seconds=20)
        assert client.result(client.submit(small_job(2, rows=20_000)), timeout=60).accepted
        assert owner.running
