"""The large blobs of one task: fetched from the owner on demand, and sent back in chunks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from vericlust_common.errors import MalformedError, UnfinishedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import ChunkCipher
from vericlust_common.protocol.messages import BlobLocation, BlobRequest
from vericlust_common.protocol.payloads import Blob, BlobRef, Chunk, StreamedBlob
from vericlust_common.protocol.result_chunks import ChunkAddress, pack_chunk
from vericlust_common.runtime.outbox import Outbox, patiently
from vericlust_common.storage import BlobStore, TransitError

_SILENCE_SECONDS = 3
"""After so long without a chunk, the request or the chunk is taken for lost."""


class LeaseEndedError(UnfinishedError):
    """The owner no longer wants this task's result."""


class LeaseStore(BlobStore):
    """The owner's blobs, as the holder of one lease sees them. It waits out an outage."""

    def __init__(self, outbox: Outbox, lease: str, worker: str) -> None:
        self._outbox = outbox
        self._cipher = ChunkCipher(outbox.channel)
        self._lease = lease
        self._worker = worker
        self._source: str | None = None
        """The list that the owner is pushing the wanted blob's chunks to."""
        self.lost_objects: set[str] = set()
        """The hashes of the blobs that the object store has lost, of which the owner is told."""

    def put(self, blob: Blob) -> None:
        """Raises LeaseEndedError. Chunks that nobody awaits would count as a flood."""
        for position, chunk in enumerate(blob.chunks()):
            address = ChunkAddress(self._lease, blob.ref.sha256, position)
            self._push(pack_chunk(address, self._cipher.seal(chunk, address.label)))

    def get(self, ref: BlobRef) -> Blob:
        """Reading the blob raises TransitError. Read one at a time."""
        mismatch = TransitError("an array does not match its hash")
        return StreamedBlob(ref, partial(self._download, ref), mismatch)

    @patiently
    def locate(self, ref: BlobRef) -> str:
        """A signed URL for the blob, or nothing if it is to be fetched through Redis."""
        while True:
            request = self._request(ref, wants_url=True)
            source = keyspace.inbound(self._outbox.channel.namespace, request)
            popped: Any = self._outbox.redis.blpop([source], _SILENCE_SECONDS)
            if popped:
                with suppress(MalformedError):
                    location: BlobLocation = self._outbox.channel.unpack(popped[1], BlobLocation)
                    return location.url if location.request == request else ""
                return ""

    def _request(self, ref: BlobRef, first_chunk: int = 0, *, wants_url: bool = False) -> str:
        request = BlobRequest(
            lease=self._lease,
            worker=self._worker,
            id=keyspace.new_id(),
            sha256=ref.sha256,
            first_chunk=first_chunk,
            wants_url=wants_url,
            object_lost=ref.sha256 in self.lost_objects,
        )
        self._outbox.push_if_heard(request)
        return request.id

    def require_lease(self) -> None:
        """Raises LeaseEndedError or RedisError."""
        if not self._outbox.holds(self._lease):
            raise LeaseEndedError("the owner withdrew the task")

    @patiently
    def _push(self, entry: bytes) -> None:
        self.require_lease()
        self._outbox.redis.lpush(self._outbox.key, entry)

    def _download(self, ref: BlobRef) -> Iterator[Chunk]:
        self._source = None
        for position in range(ref.chunk_count):
            while (chunk := self._pop(ref, position)) is None:
                pass
            try:
                yield self._cipher.unseal(
                    chunk, ChunkAddress(self._lease, ref.sha256, position).label
                )
            except MalformedError as error:
                raise TransitError("an array was changed in Redis") from error

    @patiently
    def _pop(self, ref: BlobRef, position: int) -> bytes | None:
        """The next chunk. After a silence or an error, the next call asks again from here on."""
        source, self._source = self._source, None
        if source is None:
            source = keyspace.inbound(self._outbox.channel.namespace, self._request(ref, position))
        popped: Any = self._outbox.redis.blpop([source], _SILENCE_SECONDS)
        if popped is None:
            return None
        self._source = source
        return bytes(popped[1])
