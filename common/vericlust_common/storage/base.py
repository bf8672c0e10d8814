"""The interface of every store."""

from abc import ABC, abstractmethod

from vericlust_common.errors import UnfinishedError
from vericlust_common.protocol.payloads import Blob, BlobRef, Payload, WirePayload


class TransitError(UnfinishedError):
    """A blob vanished or changed on its way. That proves nothing against its sender."""


class BlobStore(ABC):
    """Holds blobs under their hashes. What it gives back has been checked against the hash."""

    @abstractmethod
    def put(self, blob: Blob) -> None:
        """Store the blob. It is read a chunk at a time, so it need not fit in memory."""

    @abstractmethod
    def get(self, ref: BlobRef) -> Blob:
        """The blob. A missing or damaged one may raise only when it is read."""

    def save(self, payload: Payload) -> WirePayload:
        """Store the payload's large blobs, and return the rest of it."""
        for blob in payload.large_blobs.values():
            self.put(blob)
        return payload.wire

    def load(self, saved: WirePayload) -> Payload:
        """The reverse of `save`."""
        return saved.unpacked(self.get)
