"""Blobs between a client and the owner: sealed chunks, each under a Redis key that expires."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from itertools import islice
from typing import cast

from redis import Redis, RedisError

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.channels import ChunkCipher, SignedChannel
from vericlust_common.protocol.payloads import Blob, BlobRef, Chunk, StreamedBlob
from vericlust_common.storage.base import BlobStore, TransitError

EXPIRY_SECONDS = 50
"""How long the chunks of a client that has vanished take up Redis's memory."""
_RENEWAL_SECONDS = 10


class RedisStore(BlobStore):
    """The blobs of one request, under one key prefix. Its methods raise RedisError."""

    def __init__(self, redis: Redis, channel: SignedChannel, prefix: str) -> None:
        self._redis = redis
        self._cipher = ChunkCipher(channel)
        self._prefix = prefix
        self._positions = slice(None)

    def piece(self, first_chunk: int, chunks: int) -> RedisStore:
        """The same store, but for only so many chunks of each blob. Read them with `chunks`."""
        store = copy(self)
        store._positions = slice(first_chunk, first_chunk + chunks)
        return store

    def put(self, blob: Blob) -> None:
        chunks = islice(blob.chunks(), self._positions.start, self._positions.stop)
        for key, chunk in zip(self._keys([blob.ref]), chunks, strict=True):
            self._redis.set(key, self._cipher.seal(chunk, key), ex=EXPIRY_SECONDS)

    def get(self, ref: BlobRef) -> Blob:
        """Reading the blob raises TransitError."""
        mismatch = TransitError("an array does not match its hash")
        return StreamedBlob(ref, partial(self.chunks, ref), mismatch)

    def delete(self, refs: Iterable[BlobRef]) -> None:
        """If Redis is down, the chunks expire instead."""
        if keys := self._keys(refs):
            with suppress(RedisError):
                self._redis.unlink(*keys)

    @contextmanager
    def renewing(self, refs: Iterable[BlobRef]) -> Iterator[None]:
        """Keep these blobs from expiring, however long the block takes."""
        done = threading.Event()
        if keys := self._keys(refs):
            threading.Thread(target=self._renew_until, args=[done, keys], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _renew_until(self, done: threading.Event, keys: list[str]) -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with suppress(RedisError), self._redis.pipeline(transaction=False) as pipeline:
                for key in keys:
                    pipeline.expire(key, EXPIRY_SECONDS)
                pipeline.execute()

    def chunks(self, ref: BlobRef) -> Iterator[Chunk]:
        """Not checked against the hash. Raises TransitError."""
        for key in self._keys([ref]):
            chunk = cast(bytes | None, self._redis.get(key))
            if chunk is None:
                raise TransitError("an array is missing from Redis")
            try:
                yield self._cipher.unseal(chunk, key)
            except MalformedError as error:
                raise TransitError("an array was changed in Redis") from error

    def _keys(self, refs: Iterable[BlobRef]) -> list[str]:
        return [
            f"{self._prefix}:{ref.sha256}:{index}"
            for ref in refs
            for index in range(ref.chunk_count)[self._positions]
        ]
