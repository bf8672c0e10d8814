"""Keeps in the object store the blobs that pools cache, while their job or dataset lasts."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from vericlust_common import logs
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Blob
from vericlust_common.storage.objects import MAX_OBJECT_BYTES, Bucket, StoreRefusedError
from vericlust_common.storage.signed_urls import StoreError

_UPLOADS = 4
_UPLOAD_WAIT_SECONDS = 20
"""After so long the blob goes through Redis, before the worker could be taken for stalled."""
_PAUSE_SECONDS = 10
_SWEEP_SECONDS = 1.0


class StoreMirror:
    """Uploads a blob when a pool first asks for it, and signs URLs. Safe from any thread."""

    def __init__(self, bucket: Bucket, live_scopes: Callable[[], Collection[str]]) -> None:
        self._bucket = bucket
        self._live_scopes = live_scopes
        self._stored: defaultdict[str, set[str]] = defaultdict(set)
        """The hashes known to be there, for each scope that may have objects."""
        self._uploading: dict[tuple[str, str], Future[None]] = {}
        self._uploads = ThreadPoolExecutor(_UPLOADS, "upload")
        self._lock = threading.Lock()
        self._paused_until = 0.0
        self._stopping = threading.Event()

    def check(self) -> None:
        """Raises InputError if the store refuses the owner. One that is away is only logged."""
        try:
            self._bucket.check()
        except StoreRefusedError as error:
            raise InputError(str(error)) from None
        except StoreError as error:
            self._pause(error)

    def start(self) -> None:
        """Begin to delete. Call it once the live scopes are known."""
        threading.Thread(target=self._sweep_until_stopped, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._uploads.shutdown(wait=False, cancel_futures=True)

    def url(self, scope: str, blob: Blob, *, upload: bool) -> str:
        """A signed URL, or nothing if the blob is to go through Redis. Raises DamagedFileError."""
        if blob.ref.size > MAX_OBJECT_BYTES or time.monotonic() < self._paused_until:
            return ""
        key, pending = (scope, blob.ref.sha256), None
        with self._lock:
            if blob.ref.sha256 not in self._stored.get(scope, ()):
                if not upload or self._stopping.is_set():
                    return ""
                if key not in self._uploading:
                    self._uploading[key] = self._uploads.submit(self._upload, scope, blob)
                pending = self._uploading[key]
        try:
            if pending:
                pending.result(_UPLOAD_WAIT_SECONDS)
            return self._bucket.scope(scope).signed_url(blob.ref)
        except StoreError as error:
            self._pause(error)
        except TimeoutError:
            self._pause(StoreError(f"an upload to the store {self._bucket.name} is too slow"))
        return ""

    def forget(self, scope: str, sha256: str) -> None:
        """A download found the object lost, so the next pool that asks has it uploaded again."""
        with self._lock:
            if sha256 in self._stored.get(scope, ()):
                self._stored[scope].remove(sha256)
                logs.warning(
                    "store.lost", scope=scope, detail=f"{sha256[:12]} is missing or damaged"
                )

    def _upload(self, scope: str, blob: Blob) -> None:
        stored = set()
        try:
            self._bucket.scope(scope).put(blob)
            stored.add(blob.ref.sha256)
        finally:
            with self._lock:
                # An upload that got no answer may have made an object too.
                self._stored[scope] |= stored
                del self._uploading[scope, blob.ref.sha256]

    def _sweep_until_stopped(self) -> None:
        listed, pause = False, 0.0
        while not self._stopping.wait(pause):
            pause = _PAUSE_SECONDS
            with suppress(StoreError):
                if not listed:
                    self._list()
                    listed = True
                self._delete_ended()
                pause = _SWEEP_SECONDS

    def _list(self) -> None:
        """Learn what earlier owners left."""
        contents = self._bucket.contents()
        with self._lock:
            for scope, sha256 in contents:
                self._stored[scope].add(sha256)

    def _delete_ended(self) -> None:
        with self._lock:
            ended = self._stored.keys() - self._live_scopes()
        for scope in ended:
            with self._lock:
                del self._stored[scope]  # An upload that ends later puts it back.
            try:
                self._bucket.delete(scope)
            except StoreError as error:
                with self._lock:
                    self._stored.setdefault(scope, set())
                logs.warning("store.undeleted", scope=scope, detail=f"{error}; it is tried again")
                raise

    def _pause(self, error: StoreError) -> None:
        if time.monotonic() >= self._paused_until:
            logs.warning("store.unavailable", detail=f"{error}; arrays go through Redis meanwhile")
        self._paused_until = time.monotonic() + _PAUSE_SECONDS
