"""Jobs' arrays on the owner's disk: a folder for each job, a raw file for each blob."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from vericlust_common import keyspace
from vericlust_common.parcels import CHUNK_BYTES, Array, BlobRef, Manifest, Parcel, StoredBlob


class Folder:
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self._durable = durable

    def write(self, ref: BlobRef, chunks: Iterable[bytes | memoryview]) -> None:
        """A blob gets its name only when it is whole."""
        target = self.path / ref.sha256
        if target.exists():
            return
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished = self.path / f"{keyspace.new_id()}.part"
        with unfinished.open("wb") as file:
            file.writelines(chunks)
            if self._durable:
                file.flush()
                os.fsync(file.fileno())
        unfinished.rename(target)

    def save(self, parcel: Parcel) -> Manifest:
        for blob in parcel.blobs.values():
            self.write(blob.ref, blob.chunks())
        if self._durable and parcel.blobs:
            descriptor = os.open(self.path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        return parcel.manifest

    def load(self, manifest: Manifest) -> Parcel:
        blobs = manifest.blobs.items()
        return Parcel(
            manifest.terms, {name: StoredBlob(ref, partial(self._read, ref)) for name, ref in blobs}
        )

    def _read(self, ref: BlobRef) -> Array:
        path = self.path / ref.sha256
        if ref.size <= CHUNK_BYTES:
            return np.frombuffer(path.read_bytes(), ref.dtype).reshape(ref.shape)
        return np.asarray(np.memmap(path, ref.dtype, "r", shape=ref.shape))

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
    def __init__(self, root: Path) -> None:
        self._jobs = root / "jobs"
        self._scratch = root / "scratch"
        self._jobs.mkdir(mode=0o700, exist_ok=True)

    def folder(self, job: str) -> Folder:
        return Folder(self._jobs / job)

    def scratch(self) -> Folder:
        return Folder(self._scratch / keyspace.new_id(), durable=False)

    def remove(self, jobs: Iterable[str]) -> None:
        for job in jobs:
            self.folder(job).keep_only()

    def sweep(self, is_known: Callable[[str], bool]) -> None:
        """Remove what an owner that was killed left half-made."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        self.remove(path.name for path in self._jobs.iterdir() if not is_known(path.name))
