"""Puts a result's large arrays together from the chunks that come before it."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import MAX_BLOBS, Blob, BlobRef, Chunk, Payload, WirePayload


@dataclass
class _Growing:
    contents: bytearray = field(default_factory=bytearray)
    digest: Any = field(default_factory=hashlib.sha256)
    chunks: int = 0


class ResultBuffer:
    """The chunks received under one lease. They are in memory, out of a pool's reach."""

    def __init__(self, limit: int | None) -> None:
        """`limit` is the most bytes that one result may hold."""
        self._limit = limit
        self._size = 0
        self._blobs: defaultdict[str, _Growing] = defaultdict(_Growing)

    def add(self, sha256: str, position: int, chunk: Chunk) -> None:
        """Raises MalformedError for a chunk that is repeated, out of order or over the limit."""
        too_large = self._limit is not None and self._size + len(chunk) > self._limit
        if too_large or len(self._blobs) > MAX_BLOBS:
            raise MalformedError("the result is larger than its task allows")
        blob = self._blobs[sha256]
        if position != blob.chunks:
            raise MalformedError("the chunk is out of order")
        blob.contents += chunk
        blob.digest.update(chunk)
        blob.chunks += 1
        self._size += len(chunk)

    def take(self, described: WirePayload) -> Payload | None:
        """Empty the buffer, and return the payload if all its arrays match their hashes."""
        blobs, self._blobs, self._size = self._blobs, defaultdict(_Growing), 0
        # Hash each small array once, because thousands of names may refer to the same one.
        for sha256, contents in described.inline.items():
            blobs[sha256] = _Growing(bytearray(contents), hashlib.sha256(contents))

        def find(ref: BlobRef) -> Blob:
            blob = blobs[ref.sha256]
            if (len(blob.contents), blob.digest.hexdigest()) != (ref.size, ref.sha256):
                raise MalformedError("an array does not match its hash")
            return Blob(ref.array(blob.contents), ref)

        try:
            return WirePayload(described.params, described.blobs).unpacked(find)
        except MalformedError:
            return None
