"""Uploads and downloads that pass through Redis in pieces, so that its memory limits nothing."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar, cast

from vericlust.client.connection import Connection, NoRoomError
from vericlust_common.errors import MalformedError, UnfinishedError
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.payloads import (
    CHUNK_BYTES,
    INLINE_BLOB_BYTES,
    Blob,
    BlobRef,
    Payload,
    StreamedBlob,
    WirePayload,
)

T = TypeVar("T")
OnEvent = Callable[[Event], None]
_PIECES_AT_ONCE = 3
_PROGRESS_SECONDS = 0.5
_KEEP_SECONDS = 30
_MAX_RESTAGINGS = 5


class Waiting:
    """Tells `on_event` once of each reason for which a request has to wait."""

    def __init__(self, on_event: OnEvent | None) -> None:
        self._on_event = on_event
        self.reasons: set[str] = set()

    def __call__(self, reason: str) -> None:
        if self._on_event and reason not in self.reasons:
            self._on_event(Event(action=Action.JOB_WAITING, time=time.time(), detail=reason))
        self.reasons.add(reason)


class StagedUpload:
    """Stages a request's large blobs on the owner's disk, and then sends the request."""

    def __init__(
        self,
        connection: Connection,
        on_event: OnEvent | None,
        deadline: float = math.inf,
        request: str = "",
    ) -> None:
        """`on_event` is called on the caller's thread. `deadline` is on the monotonic clock."""
        self._connection = connection
        self._on_event = on_event
        self._deadline = deadline
        self._waiting = Waiting(on_event)
        self._id = request or keyspace.new_id()
        self._total = 0
        self._staged: dict[Blob, int] = {}
        self._reason = ""
        self._stopped = threading.Event()

    def send(
        self,
        payloads: Iterable[Payload | None],
        body: Callable[[], wire.RequestBody],
        expected: type[T],
    ) -> T:
        """Raises InputError or UnfinishedError. `body` is called once the blobs are hashed."""
        blobs = [blob for each in filter(None, payloads) for blob in each.blobs.values()]
        lacking = [blob for blob in blobs if blob.read().nbytes > INLINE_BLOB_BYTES]
        for _ in range(_MAX_RESTAGINGS):
            self._stage_all(lacking)
            reply = self._persist(
                lambda: self._connection.ask_once(self._id, body(), expected, wire.NotStaged)
            )
            if not isinstance(reply, wire.NotStaged):
                return cast(T, reply)
            lacking = [blob for blob in blobs if blob.ref.sha256 in reply.hashes]
        raise UnfinishedError("the owner keeps losing the upload; check its disk and its clock")

    def _persist(self, action: Callable[[], T]) -> T:
        return self._connection.persist(action, self._deadline, self._waiting)

    def _stage_all(self, blobs: list[Blob]) -> None:
        if not blobs:
            return
        self._staged = dict.fromkeys(blobs, 0)
        self._total = sum(blob.read().nbytes for blob in self._staged)
        kept, told = self._keep(), -1
        with ThreadPoolExecutor(_PIECES_AT_ONCE, "upload") as threads:
            try:
                running = {threads.submit(self._stage, blob) for blob in self._staged}
                while running:
                    done, running = wait(running, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    told = self._tell_progress(told)
                    if time.monotonic() > kept + _KEEP_SECONDS:
                        kept = self._keep()
            except BaseException:
                self._stopped.set()
                threads.shutdown(cancel_futures=True)
                raise

    def _tell_progress(self, told: int) -> int:
        if self._reason:
            self._waiting(self._reason)
        if (staged := sum(self._staged.values())) != told and self._on_event:
            detail = f"{staged / 1e6:,.0f} of {self._total / 1e6:,.0f} MB"
            self._on_event(Event(action=Action.JOB_UPLOADING, time=time.time(), detail=detail))
        return staged

    def _keep(self) -> float:
        """On a slow link, one piece can take longer than the owner keeps a silent upload."""
        stage = wire.Stage(upload=self._id, remaining=self._remaining())
        self._persist(partial(self._connection.ask_once, keyspace.new_id(), stage, wire.Staged))
        return time.monotonic()

    def _remaining(self) -> int:
        return self._total - sum(self._staged.values())

    def _stage(self, blob: Blob) -> None:
        position = 0
        while position < blob.ref.chunk_count and not self._stopped.is_set():
            send = partial(self._stage_piece, blob, position)
            position = self._connection.persist(send, self._deadline, self._on_wait)
            self._staged[blob] = min(blob.ref.size, position * CHUNK_BYTES)

    def _on_wait(self, reason: str) -> None:
        if self._stopped.is_set():
            raise UnfinishedError("the upload was stopped")
        self._reason = reason

    def _stage_piece(self, blob: Blob, first_chunk: int) -> int:
        request, chunks = keyspace.new_id(), _piece_that_fits(self._connection, blob.ref)
        piece = self._connection.uploads(request).piece(first_chunk, chunks)
        with self._connection.holding(piece, [blob]):
            stage = wire.Stage(
                upload=self._id,
                remaining=self._remaining(),
                blob=blob.ref,
                first_chunk=first_chunk,
                chunks=chunks,
            )
            return self._connection.ask_once(request, stage, wire.Staged).chunks


def fetch_in_pieces(
    connection: Connection,
    described: WirePayload | None,
    *,
    job: str = "",
    dataset: str = "",
    study: str = "",
) -> Payload | None:
    """Download what a job, a dataset or a study hands out. Raises MalformedError."""

    def fetch_piece(ref: BlobRef, first_chunk: int) -> list[bytes]:
        request, chunks = keyspace.new_id(), connection.owner().piece_chunks
        fetch = wire.FetchPiece(
            job=job,
            dataset=dataset,
            study=study,
            sha256=ref.sha256,
            first_chunk=first_chunk,
            chunks=chunks,
        )
        connection.ask_once(request, fetch, wire.Changed)
        piece = connection.downloads(request).piece(first_chunk, chunks)
        try:
            with piece.renewing([ref]):
                return [bytes(chunk) for chunk in piece.chunks(ref)]
        finally:
            piece.delete([ref])

    def all_chunks(ref: BlobRef) -> Iterator[bytes]:
        position = 0
        while position < ref.chunk_count:
            chunks = connection.persist(partial(fetch_piece, ref, position))
            position += len(chunks)
            yield from chunks

    def find(ref: BlobRef) -> Blob:
        mismatch = MalformedError("an array does not match its hash")
        return StreamedBlob(ref, partial(all_chunks, ref), mismatch)

    return described.unpacked(find).in_memory() if described else None


def _piece_that_fits(connection: Connection, ref: BlobRef) -> int:
    """How many chunks to upload now. Use it inside `persist`."""
    owner = connection.owner()
    owner.require_capacity(min(ref.size, CHUNK_BYTES))
    if min(ref.size, owner.piece_chunks * CHUNK_BYTES) > owner.room:
        raise NoRoomError
    return owner.piece_chunks
