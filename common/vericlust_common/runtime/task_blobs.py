"""The large blobs of one task. Each is fetched at most once, and only when it is read."""

from __future__ import annotations

import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vericlust_common import logs
from vericlust_common.errors import UnfinishedError
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Array, Blob, BlobRef, Payload
from vericlust_common.storage.cache import BlobCache, CachedFile, spare_disk
from vericlust_common.storage.mapping import map_file

if TYPE_CHECKING:  # They import Redis, which an embedded verifier does without.
    from vericlust_common.runtime.lease_store import LeaseStore
    from vericlust_common.runtime.store_downloads import StoreDownloads

MEMORY_BYTES = 256 * 2**20
"""How much of a task's blobs that are not to be cached is held in memory. The rest is mapped."""


class DamagedCacheError(UnfinishedError):
    """A cached blob changed while a task used it, so nothing computed from it can be trusted."""


class TaskBlobs:
    """Finds a task's blobs in the cache, or downloads them."""

    def __init__(
        self, message: TaskMessage, cache: BlobCache, lease: LeaseStore, store: StoreDownloads
    ) -> None:
        self._message = message
        self._cache = cache
        self._lease = lease
        self._store = store
        refs = message.payload.blobs
        self._scopes = {
            refs[name].sha256: scope for scope, names in message.cached.items() for name in names
        }
        self._contents: dict[str, Array] = {}
        self._files: list[CachedFile] = []
        self._memory_left = MEMORY_BYTES
        self._warned = False
        self._lock = threading.Lock()

    def payload(self) -> Payload:
        return self._message.payload.unpacked(lambda ref: _TaskBlob(ref, self))

    def read(self, ref: BlobRef) -> Array:
        with self._lock:
            if ref.sha256 not in self._contents:
                self._contents[ref.sha256] = self._fetch(ref)
            return ref.array(self._contents[ref.sha256])

    def require_intact(self, *, afresh: bool = False) -> None:
        """Raises DamagedCacheError if a cached blob that was read no longer matches its hash."""
        damaged = [each for each in self._files if not self._cache.is_intact(each, afresh=afresh)]
        if damaged:
            raise DamagedCacheError(f"the cached array {damaged[0].ref.sha256[:12]} was damaged")

    def _fetch(self, ref: BlobRef) -> Array:
        if self._message.has_store and ref.sha256 in self._scopes:
            return self._store.fetch(self._lease, ref, self._keep)
        return self._keep(self._lease.get(ref))

    def _keep(self, source: Blob) -> Array:
        size = source.ref.size
        if not size:
            return Blob(b"").read()
        if scope := self._scopes.get(source.ref.sha256):
            try:
                self._files.append(self._cache.fetch(scope, source, keep=self._scopes))
                return self._files[-1].contents
            except OSError as error:
                self._warn("cache.full", f"{error.strerror}. The task goes on without caching")
        elif size <= self._memory_left:
            self._memory_left -= size
            return source.read()
        for folder in (self._cache.folder, Path(tempfile.gettempdir())):
            with suppress(OSError):
                if size <= spare_disk(folder):
                    return _spill(source, folder)
        return source.read()

    def _warn(self, action: str, detail: str) -> None:
        if not self._warned:
            self._warned = True
            logs.warning(action, job=self._message.job, detail=detail)


def rehash_cached(payload: Payload) -> None:
    """Hash afresh each cached blob that the payload's task has read. Raises DamagedCacheError."""
    for blobs in {each.blobs for each in payload.blobs.values() if isinstance(each, _TaskBlob)}:
        blobs.require_intact(afresh=True)


class _TaskBlob(Blob):
    def __init__(self, ref: BlobRef, blobs: TaskBlobs) -> None:
        self.ref = ref
        self.blobs = blobs

    def read(self) -> Array:
        return self.blobs.read(self.ref)


def _spill(source: Blob, folder: Path) -> Array:
    """Download to a file without a name, which vanishes with its mapping. Raises OSError."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(source.chunks())
        file.flush()
        return map_file(file.fileno(), source.ref.size)
