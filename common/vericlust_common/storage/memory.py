"""Blobs in this process's memory."""

from vericlust_common.protocol.payloads import Blob, BlobRef
from vericlust_common.storage.base import BlobStore


class MemoryStore(BlobStore):
    """Keeps a reference to each blob, and copies nothing."""

    def __init__(self) -> None:
        self._blobs: dict[str, Blob] = {}

    def put(self, blob: Blob) -> None:
        self._blobs[blob.ref.sha256] = blob

    def get(self, ref: BlobRef) -> Blob:
        blob = self._blobs[ref.sha256]
        # Two arrays can have the same bytes and differ in shape.
        return blob if blob.ref == ref else Blob(ref.array(blob.read().tobytes()), ref)
