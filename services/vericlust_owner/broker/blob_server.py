"""Pushes a task's large arrays to the worker that asks for them, a few chunks at a time."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from redis import Redis, RedisError

from vericlust_common import logs
from vericlust_common.errors import MalformedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import ChunkCipher, SignedChannel
from vericlust_common.protocol.messages import BlobLocation, BlobRequest
from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob
from vericlust_common.protocol.result_chunks import ChunkAddress
from vericlust_common.storage import DamagedFileError
from vericlust_owner.broker.store_mirror import StoreMirror

WINDOW_CHUNKS = 3
"""How many chunks of one download may wait in Redis."""
_MAX_DOWNLOADS = 32
_EXPIRY_SECONDS = 30
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.001, 0.1


@dataclass(eq=False)
class Download:
    """The large arrays that the holder of one lease may fetch, and the one that it wants now."""

    channel: SignedChannel
    blobs: Mapping[str, Blob]
    scopes: Mapping[str, str] = field(default_factory=dict)
    """The scope of each blob that is to be cached, by its hash."""
    wanted: BlobRequest | None = None
    scheduled: bool = False


class BlobServer:
    """Serves each login on threads of its own, so one that never reads holds up only itself."""

    def __init__(
        self,
        redis: Redis,
        on_damage: Callable[[str, DamagedFileError], None],
        mirror: StoreMirror | None = None,
    ) -> None:
        """`on_damage` gets the lease whose array is damaged on the owner's disk."""
        self._redis = redis
        self._on_damage = on_damage
        self._mirror = mirror
        self._threads: dict[str, ThreadPoolExecutor] = {}
        self._lock = threading.Lock()

    def request(self, download: Download, request: BlobRequest, memory_share: int) -> None:
        """Start pushing, in place of the lease's last request. Raises MalformedError.

        `memory_share` is how many bytes of Redis this login's downloads may fill.
        """
        if request.sha256 not in download.blobs:
            raise MalformedError("it asks for an array that its task does not have")
        if request.object_lost and self._mirror:
            self._mirror.forget(download.scopes.get(request.sha256, ""), request.sha256)
        login = download.channel.login
        if login not in self._threads:
            downloads = min(_MAX_DOWNLOADS, memory_share // (WINDOW_CHUNKS * CHUNK_BYTES))
            self._threads[login] = ThreadPoolExecutor(max(1, downloads), "download")
        with self._lock:
            download.wanted = request
            if not download.scheduled:
                download.scheduled = True
                self._threads[login].submit(self._serve, download)

    def _serve(self, download: Download) -> None:
        cipher = ChunkCipher(download.channel)
        while request := self._next_request(download):
            key = keyspace.inbound(download.channel.namespace, request.id)
            try:
                if request.wants_url:
                    self._push_url(download, request, key)
                else:
                    self._push_chunks(download, request, key, cipher)
            except DamagedFileError as error:
                self._on_damage(request.lease, error)
            except RedisError:
                pass  # The worker asks again.
            except Exception:
                logs.exception("download.crashed")
            with self._lock:
                if download.wanted is request:
                    download.wanted = None
            with suppress(RedisError):
                self._redis.unlink(key)

    def _next_request(self, download: Download) -> BlobRequest | None:
        with self._lock:
            download.scheduled = download.wanted is not None
            return download.wanted

    def _push_url(self, download: Download, request: BlobRequest, key: str) -> None:
        url, channel = "", download.channel
        if self._mirror and (scope := download.scopes.get(request.sha256)):
            # What a sealed channel carries stays out of the store, unless a pool has had it.
            blob = download.blobs[request.sha256]
            url = self._mirror.url(scope, blob, upload=not channel.seal_key)
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.lpush(key, channel.pack(BlobLocation(request=request.id, url=url)))
        pipeline.expire(key, _EXPIRY_SECONDS)
        pipeline.execute()
        self._wait_until_shorter(download, request, key, 1)

    def _push_chunks(
        self, download: Download, request: BlobRequest, key: str, cipher: ChunkCipher
    ) -> None:
        blob = download.blobs[request.sha256]
        if request.first_chunk:
            # Skipping in a file's stream reads and hashes it from the start, on every request.
            blob = Blob(blob.read(), blob.ref)
        chunks = enumerate(blob.chunks())
        for position, chunk in islice(chunks, request.first_chunk, None):
            label = ChunkAddress(request.lease, request.sha256, position).label
            pipeline = self._redis.pipeline(transaction=False)
            pipeline.rpush(key, cipher.seal(chunk, label))
            pipeline.expire(key, _EXPIRY_SECONDS)
            if pipeline.execute()[0] >= WINDOW_CHUNKS:
                self._wait_until_shorter(download, request, key, WINDOW_CHUNKS)
            if download.wanted is not request:
                return
        self._wait_until_shorter(download, request, key, 1)

    def _wait_until_shorter(
        self, download: Download, request: BlobRequest, key: str, length: int
    ) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while download.wanted is request:
            time.sleep(pause)
            if self._redis.llen(key) < length:
                return
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
            if pause == _LONGEST_PAUSE_SECONDS:
                self._redis.expire(key, _EXPIRY_SECONDS)
