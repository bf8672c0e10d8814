"""Jobs' arrays on the owner's disk: a folder for each job, a raw file for each large blob."""

import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import WirePayload
from vericlust_common.protocol.payloads import Array, Blob, BlobRef, Manifest, Payload, StoredBlob
from vericlust_common.shipping import ship
from vericlust_owner.ledger import JobEntry
from vericlust_owner.state import StateFolder, sync


class Folder:
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self._durable = durable

    def save(self, payload: Payload) -> WirePayload:
        return ship(payload, lambda blob: self.write(blob.ref, blob.chunks()))

    def load(self, saved: WirePayload) -> Payload:
        blobs = {
            name: self._blob(ref, saved.inline.get(ref.sha256)) for name, ref in saved.blobs.items()
        }
        return Payload(saved.params, blobs)

    def write(self, ref: BlobRef, chunks: Iterable[bytes | memoryview]) -> Blob:
        """A blob gets its name only when it is whole."""
        target = self.path / ref.sha256
        if not target.exists():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            unfinished = self.path / f"{keyspace.new_id()}.part"
            with unfinished.open("wb") as file:
                file.writelines(chunks)
            self._flush(unfinished)
            unfinished.rename(target)
            self._flush(self.path)
            self._flush(self.path.parent)
        return self._blob(ref, None)

    def _flush(self, path: Path) -> None:
        if self._durable:
            sync(path)

    def _blob(self, ref: BlobRef, inline: bytes | None) -> Blob:
        def read() -> Array:
            if inline is not None:
                return np.frombuffer(inline, ref.dtype).reshape(ref.shape)
            return np.asarray(np.memmap(self.path / ref.sha256, ref.dtype, "r", shape=ref.shape))

        return StoredBlob(ref, read)

    def keep_only(self, *manifests: Manifest | None) -> None:
        wanted = {ref.sha256 for each in filter(None, manifests) for ref in each.blobs.values()}
        if not wanted:
            shutil.rmtree(self.path, ignore_errors=True)
            return
        with suppress(FileNotFoundError):
            for file in self.path.iterdir():
                if file.name not in wanted:
                    file.unlink()


class Store:
    def __init__(self, state: StateFolder) -> None:
        self.state = state
        self._deleter = ThreadPoolExecutor(1, "delete")
        self._jobs = state.path / "jobs"
        self._scratch = state.path / "scratch"
        self._jobs.mkdir(mode=0o700, exist_ok=True)

    def folder(self, job: str) -> Folder:
        return Folder(self._jobs / job)

    def scratch(self) -> Folder:
        return Folder(self._scratch / keyspace.new_id(), durable=False)

    def keep_only_soon(self, job: str, *manifests: Manifest | None) -> None:
        """Delete the job's other arrays on another thread, which may have to wait for a backup."""

        def delete() -> None:
            with self.state.deleting():
                self.folder(job).keep_only(*manifests)

        self._deleter.submit(delete)

    def sweep(self, find: Callable[[str], JobEntry | None]) -> None:
        """Remove what an owner that was killed had not yet removed."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        with self.state.deleting():
            for path in self._jobs.iterdir():
                if (entry := find(path.name)) is None:
                    Folder(path).keep_only()
                elif entry.ended:
                    Folder(path).keep_only(entry.ending.result, entry.ending.attachment)
