"""The arrays on the owner's disk: where they lie, and when they are deleted."""

import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.payloads import Blob, BlobRef, Manifest
from vericlust_common.shards import named_shards
from vericlust_common.storage import CheckedFiles, DiskStore
from vericlust_common.storage.disk import LinkingStore
from vericlust_owner.ledger import Inputs, Ledger
from vericlust_owner.loop import Loop
from vericlust_owner.state import SCRATCH, StateFolder


class _StoreBesideDataset(DiskStore):
    """The folder of a job on a dataset. The shards stay in the dataset's folder."""

    def __init__(
        self, path: Path, checked: CheckedFiles, dataset: DiskStore, shards: Iterable[BlobRef]
    ) -> None:
        super().__init__(path, checked=checked)
        self._shards = {ref: dataset.get(ref) for ref in shards}

    def put(self, blob: Blob) -> None:
        # Another array with a shard's contents, such as a result, must outlast the dataset.
        if blob is not self._shards.get(blob.ref):
            super().put(blob)

    def get(self, ref: BlobRef) -> Blob:
        in_dataset = ref in self._shards and not (self.path / ref.sha256).exists()
        return self._shards[ref] if in_dataset else super().get(ref)


class JobFiles:
    """A folder for each dataset and each job, with one inside a job's for its checkpoint."""

    def __init__(self, state: StateFolder, ledger: Ledger, loop: Loop) -> None:
        self._state = state
        self._ledger = ledger
        self._loop = loop
        self._jobs = state.path / "jobs"
        self._datasets = state.path / "datasets"
        self._studies = state.path / "studies"
        self._deleter = ThreadPoolExecutor(1, "delete")
        self._on_datasets: dict[str, tuple[str, Manifest]] = {}
        self.checked = CheckedFiles()

    def of_job(self, job: str) -> DiskStore:
        if found := self._on_datasets.get(job):
            return self.beside_dataset(job, *found)
        return DiskStore(self._jobs / job, checked=self.checked)

    def of_dataset(self, dataset_id: str) -> DiskStore:
        return DiskStore(self._datasets / dataset_id, checked=self.checked)

    def of_study(self, folder: str) -> DiskStore:
        """A study has one folder for its keys, and one for each contribution."""
        return DiskStore(self._studies / folder, checked=self.checked)

    def beside_dataset(self, job: str, dataset_id: str, request: Manifest) -> DiskStore:
        """The store of a job whose request has this dataset's shards."""
        shards = named_shards(request.blobs).values()
        dataset = self.of_dataset(dataset_id)
        return _StoreBesideDataset(self._jobs / job, self.checked, dataset, shards)

    def open_job(self, job: str, inputs: Inputs) -> None:
        """Have `of_job` find the shards of the job's dataset, if it has one, until it has ended."""
        if inputs.dataset:
            self._on_datasets[job] = inputs.dataset, inputs.admitted

    def delete_dataset(self, dataset_id: str) -> None:
        self.delete_after_commit(self.of_dataset(dataset_id).keep_only)

    def of_checkpoint(self, job: str, checkpoint: Manifest) -> DiskStore:
        """Each has a folder of its own, so deleting an old one cannot touch a new one's arrays."""
        return DiskStore(self._jobs / job / f"checkpoint-{checkpoint.sha256[:16]}")

    def scratch(self) -> DiskStore:
        return LinkingStore(self._state.path / SCRATCH / keyspace.new_id(), durable=False)

    def delete_checkpoint(self, job: str, checkpoint: Manifest) -> None:
        self.delete_after_commit(self.of_checkpoint(job, checkpoint).keep_only)

    def tidy(self, job: str) -> None:
        """Delete all that an ended job does not hand out, and all of one that is unknown."""
        if job in self._on_datasets and self._deletion(job):
            self._loop.after_commit(self._on_datasets.pop, job, None)
        # A tiny job has no folder, and pathlib would take longer than the look.
        if os.access(f"{self._jobs}/{job}", os.F_OK) and (deletion := self._deletion(job)):
            self.delete_after_commit(deletion)

    def tidy_all(self) -> None:
        """Delete what an owner that was killed had not yet deleted. Call it before any job runs."""
        shutil.rmtree(self._state.path / SCRATCH, ignore_errors=True)
        self._jobs.mkdir(mode=0o700, exist_ok=True)
        datasets = self._ledger.dataset_ids()
        for dataset_id in datasets:
            for job in self._ledger.jobs_using(dataset_id):
                self.open_job(job, self._ledger.inputs(job))
        with self._state.deleting():
            for folder in self._datasets.glob("*"):
                if folder.name not in datasets:
                    self.of_dataset(folder.name).keep_only()
            for name in {
                each.name for each in self._studies.glob("*")
            } - self._ledger.study_folders():
                self.of_study(name).keep_only()
            for folder in self._jobs.iterdir():
                if deletion := self._deletion(folder.name):
                    deletion()

    def delete_after_commit(self, deletion: Callable[[], None]) -> None:
        def delete() -> None:
            with self._state.deleting():  # It may have to wait for a backup.
                deletion()

        self._loop.after_commit(self._deleter.submit, delete)

    def close(self) -> None:
        self._deleter.shutdown()

    def _deletion(self, job: str) -> Callable[[], None] | None:
        entry = self._ledger.job(job)
        if entry and not entry.ended:
            return None
        kept = filter(None, [entry.ending.result, entry.ending.attachment] if entry else [])
        hashes = {ref.sha256 for each in kept for ref in each.large_refs}
        return partial(self.of_job(job).keep_only, hashes)
