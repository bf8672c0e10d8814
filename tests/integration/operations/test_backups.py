"""A backup taken under load holds every job that was acknowledged before it began."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.integration.support import eventually, running_stack, small_job
from vericlust import Client, InputError, backup, restore
from vericlust.deployment.stack import Stack

ROWS = 9000  # Both the rows and the labels are too large for the ledger, and go into files.


def test_backups_under_load_restore_and_serve_every_acknowledged_job(tmp_path):
    root, file, stop = tmp_path / "deployment", tmp_path / "backup", threading.Event()
    acknowledged = []

    def keep_submitting():
        with Client(root) as client:
            for seed in count():
                acknowledged.append(client.submit(small_job(seed, ROWS)))
                if seed >= 3:
                    client.wait(acknowledged[-3], timeout=120)
                if stop.is_set():
                    return

    with running_stack(root, {"a": []}), ThreadPoolExecutor() as threads:
        load = threads.submit(keep_submitting)
        try:
            expected = []
            for number in range(8):
                eventually(lambda: len(acknowledged) > len(expected) or load.done())  # noqa: B023
                expected = list(acknowledged)
                backup(root, file)
                restored = restore(file, tmp_path / str(number))
                assert restored.jobs >= len(expected)
            with pytest.raises(InputError, match="is running"):
                restore(file, root, force=True)
        finally:
            stop.set()
        load.result()

    (root / "state/ledger.sqlite").unlink()
    restore(file, root)
    with Stack(root) as stack, Client(root) as client:
        stack.start_redis()
        stack.start_owner()
        stack.start_verifier("--slots", "1")
        stack.start_worker("a", "--slots", "1")
        stack.wait_until_ready()
        assert len(expected) >= 8
        assert all(len(client.result(job, timeout=120).labels) == ROWS for job in expected)
