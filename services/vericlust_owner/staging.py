"""Uploads that reach the owner's disk a piece at a time, before the request that needs them."""

import hashlib
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vericlust_common.protocol.payloads import CHUNK_BYTES, BlobRef, Chunk
from vericlust_common.storage import CheckedFiles, DiskStore, TransitError

EXPIRY_SECONDS = 180
"""How long an upload is kept without a word from its client."""
_ID_CHARACTERS = 16


class _PartialBlob:
    """How much of a blob is in its file. After a restart of the owner it begins again."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        self.digest, self.chunks = hashlib.sha256(), 0


class Staging:
    """A folder for each upload of each client. Threads can share it."""

    def __init__(self, path: Path, checked: CheckedFiles) -> None:
        self._path = path
        self._checked = checked
        self._partial: dict[Path, dict[BlobRef, _PartialBlob]] = {}

    def store(self, client: str, upload: str) -> DiskStore:
        """The upload's finished blobs. The client's name keeps other logins out of it."""
        return DiskStore(self._path / f"{upload}-{client}", checked=self._checked)

    def size(self, client: str) -> int:
        """The bytes of the client's uploads that no job or dataset has taken yet."""
        size = 0
        for file in self._path.glob(f"{'?' * _ID_CHARACTERS}-{client}/*"):
            with suppress(FileNotFoundError):
                found = file.stat()
                size += found.st_size * (found.st_nlink == 1)
        return size

    def keep(self, client: str, upload: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self.store(client, upload).path)

    def append(
        self, client: str, upload: str, ref: BlobRef, first_chunk: int, chunks: Iterable[Chunk]
    ) -> int:
        """Add the chunks if they come next, and return how many the blob then has.

        Raises TransitError or OSError.
        """
        store = self.store(client, upload)
        self._path.mkdir(mode=0o700, exist_ok=True)
        store.path.mkdir(mode=0o700, exist_ok=True)
        blob = self._partial.setdefault(store.path, {}).setdefault(ref, _PartialBlob())
        file = store.path / f"{id(blob)}.part"
        with blob.lock:
            if not store.lacking([ref]):
                return ref.chunk_count
            if not file.exists():
                blob.clear()
            if first_chunk != blob.chunks:
                return blob.chunks
            try:
                _write(file, ref, blob, chunks)
            except FileNotFoundError as error:
                raise TransitError("the upload has expired") from error
            if blob.chunks == ref.chunk_count:
                if blob.digest.hexdigest() != ref.sha256:
                    file.unlink()
                    raise TransitError("an array does not match its hash")
                store.adopt(file, ref)
            return blob.chunks

    def discard(self, client: str, upload: str) -> None:
        self._delete(self.store(client, upload).path)

    def sweep(self) -> None:
        """Delete the uploads that were abandoned."""
        for folder in self._path.glob("*"):
            with suppress(FileNotFoundError):
                if abs(time.time() - folder.stat().st_mtime) > EXPIRY_SECONDS:
                    self._delete(folder)

    def _delete(self, folder: Path) -> None:
        self._partial.pop(folder, None)
        DiskStore(folder).keep_only()


def _write(file: Path, ref: BlobRef, blob: _PartialBlob, chunks: Iterable[Chunk]) -> None:
    file.touch(0o600)
    with file.open("r+b") as stream:
        stream.truncate(stream.seek(blob.chunks * CHUNK_BYTES))
        for chunk in chunks:
            if len(chunk) != min(CHUNK_BYTES, ref.size - blob.chunks * CHUNK_BYTES):
                raise TransitError("a chunk of an array has the wrong length")
            stream.write(chunk)
            stream.flush()
            blob.digest.update(chunk)
            blob.chunks += 1
