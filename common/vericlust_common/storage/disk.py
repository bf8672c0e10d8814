"""Blobs as files in one folder, each named by its hash."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from vericlust_common.errors import UnfinishedError
from vericlust_common.protocol.payloads import (
    CHUNK_BYTES,
    Array,
    Blob,
    BlobRef,
    Chunk,
    StreamedBlob,
)
from vericlust_common.storage.base import BlobStore


class DamagedFileError(UnfinishedError):
    """A stored array is missing, or no longer matches its hash."""


class DiskStore(BlobStore):
    """A folder of raw arrays, which are memory-mapped when read."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """A durable store's files survive a power cut once `put` has returned."""
        self.path = path
        self._durable = durable
        self._checked: set[str] = set()

    def put(self, blob: Blob) -> None:
        target = self.path / blob.ref.sha256
        # Any other file of this name may be damaged, so it is replaced.
        is_target = isinstance(blob, _FileBlob) and blob.path == target
        if (is_target or blob.ref.sha256 in self._checked) and target.exists():
            return
        self._make_folder(self.path)
        descriptor, name = tempfile.mkstemp(".part", dir=self.path)
        partial_file = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(blob.chunks())
            self._sync(partial_file)
            partial_file.rename(target)
        finally:
            partial_file.unlink(missing_ok=True)
        self._sync(self.path)
        self._checked.add(blob.ref.sha256)

    def get(self, ref: BlobRef) -> Blob:
        """Reading the blob raises DamagedFileError."""
        return _FileBlob(ref, self.path / ref.sha256, self._checked)

    def keep_only(self, hashes: Collection[str] = ()) -> None:
        """Delete all else in the folder, and the folder too if none is kept."""
        if not hashes:
            shutil.rmtree(self.path, ignore_errors=True)
            return
        with suppress(FileNotFoundError):
            for file in self.path.iterdir():
                if file.is_dir():
                    shutil.rmtree(file, ignore_errors=True)
                elif file.name not in hashes:
                    file.unlink(missing_ok=True)

    def _make_folder(self, path: Path) -> None:
        if not path.is_dir():
            self._make_folder(path.parent)
            path.mkdir(mode=0o700, exist_ok=True)
            self._sync(path.parent)

    def _sync(self, path: Path) -> None:
        if self._durable:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class _FileBlob(StreamedBlob):
    def __init__(self, ref: BlobRef, path: Path, checked: set[str]) -> None:
        """`checked` holds the hashes of the files that this store has written or read whole."""
        damage = DamagedFileError(f"the file {path} is damaged: it does not match its hash")
        super().__init__(ref, partial(_file_chunks, path, ref.size), damage)
        self.path = path
        self._checked = checked

    def read(self) -> Array:
        if self.ref.sha256 not in self._checked:
            for _ in self.chunks():
                pass
            self._checked.add(self.ref.sha256)
        return self.ref.array(np.memmap(self.path, mode="r") if self.ref.size else b"")


def _file_chunks(path: Path, size: int) -> Iterator[Chunk]:
    buffer = np.empty(min(CHUNK_BYTES, size + 1), np.uint8).data
    try:
        with path.open("rb") as file:
            while count := file.readinto(buffer):
                yield buffer[:count]
    except OSError as error:
        raise DamagedFileError(f"the file {path} cannot be read: {error.strerror}") from error
