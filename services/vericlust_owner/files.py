"""Jobs' arrays on the owner's disk: where they lie, and when they are deleted."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.payloads import Manifest
from vericlust_common.storage import DiskStore
from vericlust_owner.ledger import Ledger
from vericlust_owner.loop import Loop
from vericlust_owner.state import SCRATCH, StateFolder


class JobFiles:
    """A folder for each job, with a folder inside it for its checkpoint."""

    def __init__(self, state: StateFolder, ledger: Ledger, loop: Loop) -> None:
        self._state = state
        self._ledger = ledger
        self._loop = loop
        self._jobs = state.path / "jobs"
        self._deleter = ThreadPoolExecutor(1, "delete")

    def of_job(self, job: str) -> DiskStore:
        return DiskStore(self._jobs / job)

    def of_checkpoint(self, job: str, checkpoint: Manifest) -> DiskStore:
        """Each has a folder of its own, so deleting an old one cannot touch a new one's arrays."""
        return DiskStore(self._jobs / job / f"checkpoint-{checkpoint.sha256[:16]}")

    def scratch(self) -> DiskStore:
        return DiskStore(self._state.path / SCRATCH / keyspace.new_id(), durable=False)

    def delete_checkpoint(self, job: str, checkpoint: Manifest) -> None:
        self._delete_after_commit(self.of_checkpoint(job, checkpoint).keep_only)

    def tidy(self, job: str) -> None:
        """Delete all that an ended job does not hand out, and all of one that is unknown."""
        if (self._jobs / job).exists() and (deletion := self._deletion(job)):
            self._delete_after_commit(deletion)

    def tidy_all(self) -> None:
        """Delete what an owner that was killed had not yet deleted. Call it before any job runs."""
        shutil.rmtree(self._state.path / SCRATCH, ignore_errors=True)
        self._jobs.mkdir(mode=0o700, exist_ok=True)
        with self._state.deleting():
            for folder in self._jobs.iterdir():
                if deletion := self._deletion(folder.name):
                    deletion()

    def close(self) -> None:
        self._deleter.shutdown()

    def _deletion(self, job: str) -> Callable[[], None] | None:
        entry = self._ledger.job(job)
        if entry and not entry.ended:
            return None
        kept = filter(None, [entry.ending.result, entry.ending.attachment] if entry else [])
        hashes = {ref.sha256 for each in kept for ref in each.large_refs}
        return partial(self.of_job(job).keep_only, hashes)

    def _delete_after_commit(self, deletion: Callable[[], None]) -> None:
        def delete() -> None:
            with self._state.deleting():  # It may have to wait for a backup.
                deletion()

        self._loop.after_commit(self._deleter.submit, delete)
