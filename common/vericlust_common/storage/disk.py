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

_REMEMBERED_FILES = 50_000


class DamagedFileError(UnfinishedError):
    """A stored array is missing, or no longer matches its hash."""


class CheckedFiles:
    """The files that were written or read whole, and have not changed since.

    A file is known by its inode, so every hard link to it counts as checked.
    """

    def __init__(self) -> None:
        self._files: set[tuple[object, ...]] = set()

    def add(self, path: Path, ref: BlobRef) -> None:
        if len(self._files) >= _REMEMBERED_FILES:
            self._files.clear()
        with suppress(OSError):
            self._files.add(self._identity(path, ref))

    def has(self, path: Path, ref: BlobRef) -> bool:
        try:
            return self._identity(path, ref) in self._files
        except OSError:
            return False

    def _identity(self, path: Path, ref: BlobRef) -> tuple[object, ...]:
        file = path.stat()
        return ref.sha256, ref.size, file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns


class DiskStore(BlobStore):
    """A folder of raw arrays, which are memory-mapped when read."""

    def __init__(
        self, path: Path, *, durable: bool = True, checked: CheckedFiles | None = None
    ) -> None:
        """A durable store's files survive a power cut once `put` has returned.

        Stores that share `checked` hash a file once between them, before they map it.
        """
        self.path = path
        self._durable = durable
        self._checked = checked or CheckedFiles()

    def put(self, blob: Blob) -> None:
        target = self.path / blob.ref.sha256
        # Any other file of this name may be damaged, so it is replaced.
        is_target = isinstance(blob, _FileBlob) and blob.path == target
        if (is_target and target.exists()) or self._checked.has(target, blob.ref):
            return
        self._make_folder(self.path)
        descriptor, name = tempfile.mkstemp(".part", dir=self.path)
        partial_file = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(blob.chunks())
            self.adopt(partial_file, blob.ref)
        finally:
            partial_file.unlink(missing_ok=True)

    def adopt(self, file: Path, ref: BlobRef) -> None:
        """Move a file of this folder into place. The caller has checked it against the hash."""
        self._sync(file)
        target = file.rename(self.path / ref.sha256)
        self._sync(self.path)
        self._checked.add(target, ref)

    def link(self, source: "DiskStore", refs: Collection[BlobRef]) -> None:
        """Share these files with a store on the same disk, without reading them."""
        if refs:
            self._make_folder(self.path)
            for ref in refs:
                (self.path / ref.sha256).unlink(missing_ok=True)
                try:
                    (self.path / ref.sha256).hardlink_to(source.path / ref.sha256)
                except FileNotFoundError as error:
                    raise DamagedFileError(f"the file {error.filename} is missing") from error
            self._sync(self.path)

    def lacking(self, refs: Collection[BlobRef]) -> list[BlobRef]:
        """Those of which it has no file of the right size."""
        files = ((ref, self.path / ref.sha256) for ref in refs)
        return [ref for ref, file in files if not file.exists() or file.stat().st_size != ref.size]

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


class LinkingStore(DiskStore):
    """Shares the files of other stores on its disk, where a DiskStore would copy them."""

    def put(self, blob: Blob) -> None:
        if isinstance(blob, _FileBlob) and blob.path.parent != self.path:
            self.link(DiskStore(blob.path.parent), [blob.ref])
        else:
            super().put(blob)


class _FileBlob(StreamedBlob):
    def __init__(self, ref: BlobRef, path: Path, checked: CheckedFiles) -> None:
        damage = DamagedFileError(f"the file {path} is damaged: it does not match its hash")
        super().__init__(ref, partial(_file_chunks, path, ref.size), damage)
        self.path = path
        self._checked = checked

    def read(self) -> Array:
        if not self._checked.has(self.path, self.ref):
            for _ in self.chunks():
                pass
            self._checked.add(self.path, self.ref)
        return self.ref.array(np.memmap(self.path, mode="r") if self.ref.size else b"")


def _file_chunks(path: Path, size: int) -> Iterator[Chunk]:
    buffer = np.empty(min(CHUNK_BYTES, size + 1), np.uint8).data
    try:
        with path.open("rb") as file:
            while count := file.readinto(buffer):
                yield buffer[:count]
    except OSError as error:
        raise DamagedFileError(f"the file {path} cannot be read: {error.strerror}") from error
