"""Downloads a task's cached blobs from the owner's object store, where that works."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from vericlust_common import logs
from vericlust_common.protocol.payloads import Array, Blob, BlobRef, Chunk, StreamedBlob
from vericlust_common.runtime.lease_store import LeaseStore
from vericlust_common.storage.signed_urls import LostObjectError, StoreError, download

_PAUSE_SECONDS = 30
"""How long a slot leaves the store alone after it has failed."""


class _NotOfferedError(StoreError):
    """The blob is to come through Redis, and nothing is wrong."""


class StoreDownloads:
    """One slot's use of the object store."""

    def __init__(self) -> None:
        self._paused_until = 0.0

    def fetch(self, lease: LeaseStore, ref: BlobRef, keep: Callable[[Blob], Array]) -> Array:
        """Give `keep` the store's copy and, if reading that fails, the one from Redis."""
        chunks = partial(self._download, lease, ref)
        try:
            return keep(StreamedBlob(ref, chunks, LostObjectError.damaged(ref)))
        except _NotOfferedError:
            pass
        except StoreError as error:
            logs.warning("store.failed", detail=f"{error}; the array comes through Redis")
            if isinstance(error, LostObjectError):
                lease.lost_objects.add(ref.sha256)
            else:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
        return keep(lease.get(ref))

    def _download(self, lease: LeaseStore, ref: BlobRef) -> Iterator[Chunk]:
        if time.monotonic() < self._paused_until or not (url := lease.locate(ref)):
            raise _NotOfferedError
        yield from download(url, ref)
