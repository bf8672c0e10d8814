"""Runs tasks inside one slot's process, one at a time, and sends their heartbeats."""

import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from pkgutil import resolve_name

from redis import RedisError

from vericlust_common import logs
from vericlust_common.errors import MalformedError, VericlustError
from vericlust_common.protocol.messages import (
    MAX_FAILURE_CHARACTERS,
    Heartbeat,
    Message,
    TaskFailure,
    TaskMessage,
    TaskResult,
)
from vericlust_common.protocol.payloads import Payload
from vericlust_common.runtime.handlers import Handler, run_task
from vericlust_common.runtime.lease_store import LeaseEndedError, LeaseStore
from vericlust_common.runtime.outbox import Outbox, patiently
from vericlust_common.runtime.settings import DRAIN_SIGNAL, RuntimeSettings
from vericlust_common.runtime.store_downloads import StoreDownloads
from vericlust_common.runtime.task_blobs import DamagedCacheError, TaskBlobs
from vericlust_common.storage.cache import BlobCache

WITHDRAWN_STATUS = 75
"""The exit status of a process that ends itself because its task was withdrawn."""
_TICK_SECONDS = 0.03
"""A task that is finished within one of these needs no heartbeat."""


@dataclass
class _Running:
    message: TaskMessage
    next_heartbeat: float = field(default_factory=lambda: time.monotonic() + _TICK_SECONDS)


class Runner:
    """Unpacks each task, hands it to the service's handler, and reports how it went."""

    def __init__(self, settings: RuntimeSettings) -> None:
        self._settings = settings
        self._outbox = Outbox(settings.credential)
        self._handler: Handler = resolve_name(settings.handler)(
            settings.credential, **settings.handler_options
        )
        # A verifier can wait to look until it is about to reject, but a worker never knows.
        checksums = settings.credential.role == "pool"
        self._cache = BlobCache(
            Path(settings.cache.folder), settings.cache.limit, checksums=checksums
        )
        self._object_store = StoreDownloads()
        self._heartbeats = count()
        self._running: _Running | None = None
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def run(self, packed: bytes) -> None:
        try:
            message: TaskMessage = self._outbox.channel.unpack(packed, TaskMessage)
        except MalformedError as error:
            logs.warning("task.dropped", detail=str(error))
            return
        try:
            self._running = _Running(message)
            self._run(message)
        except LeaseEndedError:
            logs.warning("task.withdrawn", job=message.job)
        except Exception as error:
            # The handler's faults must reach the owner, and must not stop the service.
            expected = isinstance(error, VericlustError | RedisError)
            (logs.warning if expected else logs.exception)(
                "task.failed", job=message.job, detail=str(error)
            )
            text = f"{type(error).__name__}: {error}"[:MAX_FAILURE_CHARACTERS]
            self._running = None
            self._push(TaskFailure(lease=message.lease, worker=self._settings.name, error=text))
            if isinstance(error, DamagedCacheError):
                # The handler may have kept what it computed from the damaged blob.
                os._exit(WITHDRAWN_STATUS)
        finally:
            self._running = None

    def _run(self, message: TaskMessage) -> None:
        name = self._settings.name
        store = LeaseStore(self._outbox, message.lease, name)
        blobs = TaskBlobs(message, self._cache, store, self._object_store)

        def send(result: TaskResult, payload: Payload) -> None:
            blobs.require_intact()
            store.save(payload)
            if result.final:
                # The owner closes the lease when it has the result, and that is no call to stop.
                self._running = None
            self._push(result)

        if message.payload.large_refs:
            # Waiting for the arrays of a withdrawn or repeated task would cost this process.
            patiently(store.require_lease)()
        run_task(
            self._handler,
            message,
            blobs.payload(),
            worker=name,
            threads=self._settings.threads,
            send=send,
            draining=_draining,
        )

    @patiently
    def _push(self, message: Message) -> None:
        self._outbox.push(message)

    def _send_heartbeats(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            running = self._running
            if running and time.monotonic() >= running.next_heartbeat:
                with suppress(RedisError):
                    self._renew(running)

    def _renew(self, running: _Running) -> None:
        message, name = running.message, self._settings.name
        self._outbox.push_if_heard(
            Heartbeat(lease=message.lease, worker=name, count=next(self._heartbeats))
        )
        if not self._outbox.holds(message.lease) and self._running is running:
            # Native code cannot be interrupted. Celery starts another process in this one's place.
            logs.warning("task.withdrawn", job=message.job)
            os._exit(WITHDRAWN_STATUS)
        running.next_heartbeat = time.monotonic() + message.heartbeat_seconds


def _draining() -> bool:
    """A slot's process blocks the signal to stop, so one that was sent stays pending."""
    return DRAIN_SIGNAL in signal.sigpending()
