"""A chunk of a result's blob, as an entry in the outbox of a pool or of the verifier.

It is not signed, because the signed result that follows names each blob's hash.
"""

import struct
from typing import NamedTuple

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import Chunk

MARK = b"\xc1"
"""The first byte of a chunk. msgpack never uses it, so no message starts with it."""
_HEADER = struct.Struct("<c8s32sI")


class ChunkAddress(NamedTuple):
    """Which lease's result a chunk belongs to, which blob, and where in it."""

    lease: str
    sha256: str
    position: int

    @property
    def label(self) -> str:
        """What a sealed chunk is bound to."""
        return f"{self.lease}:{self.sha256}:{self.position}"


def pack_chunk(address: ChunkAddress, chunk: Chunk) -> bytes:
    lease, sha256 = bytes.fromhex(address.lease), bytes.fromhex(address.sha256)
    return _HEADER.pack(MARK, lease, sha256, address.position) + chunk


def unpack_chunk(entry: bytes) -> tuple[ChunkAddress, memoryview]:
    """Split an entry into its address and its chunk. Raises MalformedError."""
    if len(entry) <= _HEADER.size:
        raise MalformedError("the chunk is cut short")
    _, lease, sha256, position = _HEADER.unpack_from(entry)
    return ChunkAddress(lease.hex(), sha256.hex(), position), memoryview(entry)[_HEADER.size :]
