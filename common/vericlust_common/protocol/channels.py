"""One end of the signed channel between the owner and another party."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol import signing
from vericlust_common.protocol.messages import Message
from vericlust_common.protocol.payloads import CHUNK_BYTES, Chunk, decode

WIRE_FORMAT = 1
MAX_MESSAGE_BYTES = 2**20


class _Envelope(msgspec.Struct, frozen=True):
    format: int
    body: bytes
    signature: bytes


@dataclass(frozen=True, kw_only=True, repr=False)
class SignedChannel:
    """Signs the messages that one end sends, and checks those that it receives."""

    login: str
    at_owner: bool
    signing_key: bytes
    peer_key: bytes
    seal_key: bytes | None
    """Trusted parties share one with the owner. A pool has none."""
    prefix: str = ""

    @property
    def namespace(self) -> str:
        """What the login's Redis keys begin with."""
        return self.prefix + self.login

    def pack(self, message: Message) -> bytes:
        """Encode and sign a message. Raises InputError if the other end would refuse its size."""
        label = self._label(from_owner=self.at_owner)
        body = msgspec.msgpack.encode(message)
        if self.seal_key:
            body = signing.seal(self.seal_key, body, label)
        signature = signing.sign(self.signing_key, label.encode() + body)
        data = msgspec.msgpack.encode(_Envelope(WIRE_FORMAT, body, signature))
        if len(data) > MAX_MESSAGE_BYTES:
            raise InputError(f"a message of {len(data):,} bytes is over the limit of 1 MiB")
        return data

    def unpack(self, data: bytes, expected: Any) -> Any:
        """Return a message of the `expected` type or union. Raises MalformedError."""
        if len(data) > MAX_MESSAGE_BYTES:
            raise MalformedError(f"a message of {len(data):,} bytes is over the limit of 1 MiB")
        envelope = decode(data, _Envelope)
        if envelope.format != WIRE_FORMAT:
            raise MalformedError(f"the message has format {envelope.format}, not {WIRE_FORMAT}")
        label = self._label(from_owner=not self.at_owner)
        signing.verify(self.peer_key, envelope.signature, label.encode() + envelope.body)
        body = envelope.body
        return decode(
            signing.unseal(self.seal_key, body, label) if self.seal_key else body, expected
        )

    def _label(self, *, from_owner: bool) -> str:
        # Signing the direction and the login stops a message from being moved to another list.
        return f"vericlust {WIRE_FORMAT} {'to' if from_owner else 'from'} {self.login}\n"


class ChunkCipher:
    """Seals the chunks of blobs on a channel that has a seal key, and passes a pool's through.

    It reuses one buffer, so what it returns is valid until its next use.
    """

    def __init__(self, channel: SignedChannel) -> None:
        self._key = channel.seal_key

    @cached_property
    def _buffer(self) -> memoryview:
        return np.empty(CHUNK_BYTES + signing.SEAL_BYTES, np.uint8).data

    def seal(self, chunk: Chunk, label: str) -> Chunk:
        return signing.seal_into(self._buffer, self._key, chunk, label) if self._key else chunk

    def unseal(self, chunk: Chunk, label: str) -> Chunk:
        """Return a chunk's contents. Raises MalformedError."""
        return signing.unseal_into(self._buffer, self._key, chunk, label) if self._key else chunk
