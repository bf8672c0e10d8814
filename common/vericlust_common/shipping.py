"""Moving payloads through Redis in chunks, checked against their hashes on arrival."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

import numpy as np

from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import signing
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.messages import OwnerState, WirePayload
from vericlust_common.protocol.payloads import (
    CHUNK_BYTES,
    Array,
    Blob,
    BlobRef,
    Payload,
    StoredBlob,
)

if TYPE_CHECKING:
    from redis import Redis

# A round trip or a file costs more than carrying this much inside a message or the ledger.
INLINE_BLOB_BYTES = 32 * 2**10
INLINE_TOTAL_BYTES = 96 * 2**10
# An upload up to this size does not ask first whether Redis has room.
SMALL_UPLOAD_BYTES = 2**18
# Blobs to or from a client expire, because a client can vanish halfway.
CLIENT_BLOB_SECONDS = 3600


class TransitError(UnfinishedError):
    """A blob vanished or changed inside Redis. That proves nothing against its sender."""


def refuse_if_too_large(size: int, owner: OwnerState) -> None:
    """Raises InputError."""
    if size > owner.capacity:
        raise InputError(
            f"this job needs {size / 1e6:,.0f} MB in Redis, which can hold "
            f"{owner.capacity / 1e6:,.0f} MB for one job; raise maxmemory in redis.conf"
        )


def ship(payload: Payload, put_away: Callable[[Blob], object]) -> WirePayload:
    """Describe a payload with its small blobs inline, and hand each other blob to `put_away`."""
    inline: dict[str, bytes] = {}
    room = INLINE_TOTAL_BYTES
    for blob in payload.blobs.values():
        if blob.ref.size <= min(room, INLINE_BLOB_BYTES):
            inline[blob.ref.sha256] = b"".join(blob.chunks())
            room -= blob.ref.size
        else:
            put_away(blob)
    return WirePayload(payload.params, payload.manifest.blobs, inline)


class Depot:
    """The blobs under one key prefix, as one end of a link sees them."""

    def __init__(
        self, redis: Redis, link: SignedChannel, prefix: str, expiry: int | None = None
    ) -> None:
        self._redis = redis
        self._seal_key = link.seal_key
        self._prefix = prefix
        self._expiry = expiry
        self._begun: list[BlobRef] = []
        self._sent: set[str] = set()

    @cached_property
    def _buffer(self) -> memoryview:
        return np.empty(CHUNK_BYTES + signing.SEAL_BYTES, np.uint8).data

    def unsent_bytes(self, *payloads: Payload) -> int:
        refs = {blob.ref for payload in payloads for blob in payload.blobs.values()}
        return sum(ref.size for ref in refs if ref.sha256 not in self._sent)

    def send(self, payload: Payload) -> WirePayload:
        """Upload what is not there yet, and return what goes into the message."""
        return ship(payload, self._upload)

    def _upload(self, blob: Blob) -> None:
        if blob.ref.sha256 in self._sent:
            return
        self._begun.append(blob.ref)
        for key, chunk in zip(self._keys(blob.ref), blob.chunks(), strict=True):
            if self._seal_key:
                chunk = signing.seal_into(self._buffer, self._seal_key, chunk, key)
            self._redis.set(key, chunk, ex=self._expiry)
        self._sent.add(blob.ref.sha256)

    def intact(self) -> bool:
        """Whether Redis still holds all that this depot sent."""
        keys = {key for ref in self._begun if ref.sha256 in self._sent for key in self._keys(ref)}
        return not keys or self._redis.exists(*keys) == len(keys)

    def receive(self, shipment: WirePayload) -> Payload:
        """The payload, whose blobs are fetched when read. Reading raises TransitError."""
        return Payload(
            shipment.params,
            {
                name: StoredBlob(ref, partial(self._download, shipment, ref))
                for name, ref in shipment.blobs.items()
            },
        )

    def _download(self, shipment: WirePayload, ref: BlobRef) -> Array:
        contents = np.empty(ref.size, np.uint8)
        filled = 0
        for chunk in self.stream(shipment, ref):
            contents[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
            filled += len(chunk)
        return contents.view(ref.dtype).reshape(ref.shape)

    def stream(self, shipment: WirePayload, ref: BlobRef) -> Iterator[bytes | memoryview]:
        """A blob's chunks, each valid until the next. Trust none before the last has come."""
        inline = shipment.inline.get(ref.sha256)
        digest = hashlib.sha256()
        missing = ref.size
        for chunk in map(self._chunk, self._keys(ref)) if inline is None else [inline]:
            missing -= len(chunk)
            if missing < 0:
                break
            digest.update(chunk)
            yield chunk
        if missing or digest.hexdigest() != ref.sha256:
            raise TransitError("an array does not match its hash")

    def _chunk(self, key: str) -> bytes | memoryview:
        chunk = cast(bytes | None, self._redis.get(key))
        if chunk is None:
            raise TransitError("an array is missing from Redis")
        if not self._seal_key:
            return chunk
        try:
            return signing.unseal_into(self._buffer, self._seal_key, chunk, key)
        except MalformedError as error:
            raise TransitError("an array was changed in Redis") from error

    def discard(self, *received: WirePayload | None) -> None:
        """Delete these shipments' blobs, and all that this depot sent."""
        refs, self._begun, self._sent = self._begun, [], set()
        for shipment in filter(None, received):
            refs += [ref for ref in shipment.blobs.values() if ref.sha256 not in shipment.inline]
        if keys := [key for ref in refs for key in self._keys(ref)]:
            self._redis.unlink(*keys)

    def _keys(self, ref: BlobRef) -> Iterator[str]:
        count = -(-ref.size // CHUNK_BYTES)
        return (f"{self._prefix}:{ref.sha256}:{index}" for index in range(count))
