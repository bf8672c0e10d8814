"""A station's main process: it runs Celery, announces itself, and drains when told to stop."""

import logging
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from vericlust_common.runtime.celery_adapter import environment  # noqa: F401

# isort: split
import billiard
from celery import signals
from celery.worker import state as celery_state
from redis import AuthenticationError, RedisError

from vericlust_common import logs
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.health import HealthFile
from vericlust_common.protocol.messages import (
    MAX_FAILURE_CHARACTERS,
    Failure,
    Presence,
    WorkerLeaving,
)
from vericlust_common.runtime.celery_adapter.app import celery_app
from vericlust_common.runtime.celery_adapter.processes import STOP_SIGNALS, TaskPool
from vericlust_common.runtime.outbox import Outbox
from vericlust_common.runtime.runner import WITHDRAWN_STATUS
from vericlust_common.runtime.settings import RuntimeSettings

_WITHDRAWN = f"exitcode {WITHDRAWN_STATUS}"
_PRESENCE_SECONDS = 1.0
_REAPING_SECONDS = 0.25
_LOOK_SECONDS = 2.0
_FIRST_CONTACT_SECONDS = 0.2
# Pyfhel never returns memory, so a process that has grown past this is replaced between orders.
_MAX_IDLE_KILOBYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Capacity:
    slots: int
    min_slots: int | None = None
    """If set, processes start and stop with the load, between this many and `slots`."""
    grace_seconds: float


class Runtime:
    def __init__(
        self, settings: RuntimeSettings, capacity: Capacity, health_file: Path | None = None
    ) -> None:
        if capacity.min_slots is not None and capacity.min_slots > capacity.slots:
            raise InputError("--min-slots cannot be above --slots")
        self._settings = settings
        self._capacity = capacity
        self._health_file = HealthFile(health_file)
        self._outbox = Outbox(settings.credential)
        self._draining = threading.Event()
        self._out_of_time = threading.Event()
        self._presence = threading.Thread(target=self._announce_for_ever, daemon=True)
        self._problem = ""

    def serve(self) -> None:
        """Run until SIGTERM or SIGINT. Raises UnfinishedError if Celery gives up."""
        logs.configure(self._settings.name)
        _hide_routine_noise()
        _make_no_temporary_folder()
        credential, capacity = self._settings.credential, self._capacity
        controller = celery_app(self._settings).WorkController(
            hostname=self._settings.name,
            pool_cls=TaskPool,
            concurrency=capacity.slots,
            autoscale=capacity.min_slots is not None and (capacity.slots, capacity.min_slots),
            max_memory_per_child=_MAX_IDLE_KILOBYTES,
            ready_callback=self._on_ready,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        signals.task_failure.connect(self._on_process_lost)
        threading.Thread(target=self._drain_when_told, daemon=True).start()
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        logs.info("station.started", login=credential.login, slots=capacity.slots)
        # Celery would retry too, but with ever longer pauses.
        while not self._reach_redis(self._outbox.redis.ping):
            if self._draining.wait(_FIRST_CONTACT_SECONDS):
                return
        controller.start()
        self._say_farewell()
        if not self._draining.is_set():
            raise UnfinishedError("Celery stopped with an error; the log above has the cause")

    def _on_ready(self, consumer: Any) -> None:
        if self._presence.ident is None:  # Celery calls this again after every reconnection.
            self._presence.start()
            # Celery often misses a process's death, and would look again only after 5 s.
            consumer.timer.call_repeatedly(_REAPING_SECONDS, consumer.pool.maintain_pool)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        (self._out_of_time if self._draining.is_set() else self._draining).set()
        celery_state.should_stop = 0

    def _announce_for_ever(self) -> None:
        presence = self._presence_with(self._capacity.slots)
        while not self._draining.is_set():
            if self._reach_redis(lambda: self._outbox.push_if_heard(presence)):
                self._health_file.touch()
            self._draining.wait(_PRESENCE_SECONDS)

    def _on_process_lost(self, task_id: str, exception: BaseException, **_: object) -> None:
        """An order can kill its process before the first heartbeat, and must still count as lost.

        While draining, the farewell hands the order back instead.
        """
        if not self._draining.is_set() and _WITHDRAWN not in str(exception):
            error = str(exception)[:MAX_FAILURE_CHARACTERS]
            with suppress(RedisError):
                self._outbox.push(Failure(ticket=task_id, worker=self._settings.name, error=error))

    def _reach_redis(self, action: Callable[[], object]) -> bool:
        """Say whether the action worked, and log a problem once, not at every try."""
        try:
            action()
        except RedisError as error:
            if str(error) != self._problem:
                self._problem = str(error)
                refused = isinstance(error, AuthenticationError)
                logs.warning("login.refused" if refused else "redis.unavailable", detail=str(error))
            return False
        self._problem = ""
        return True

    def _drain_when_told(self) -> None:
        self._draining.wait()
        logs.info("station.draining", grace_seconds=self._capacity.grace_seconds)
        with suppress(RedisError):
            self._outbox.push(self._presence_with(slots=0))
        deadline = time.monotonic() + self._capacity.grace_seconds
        # An idle Celery has exited by itself after one look, unless it is stuck reconnecting.
        while not self._out_of_time.wait(min(_LOOK_SECONDS, deadline - time.monotonic())):
            if time.monotonic() >= deadline or not celery_state.reserved_requests:
                break
        # Celery would wait for running orders for ever; the farewell hands them back.
        for child in billiard.active_children():
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
        self._say_farewell()
        os._exit(0)

    def _presence_with(self, slots: int) -> Presence:
        return Presence(worker=self._settings.name, slots=slots, kinds=self._settings.kinds)

    def _say_farewell(self) -> None:
        with suppress(RedisError):
            self._outbox.push(WorkerLeaving(worker=self._settings.name))
        logs.info("station.stopped")


def _hide_routine_noise() -> None:
    """Celery and billiard report a withdrawn order, and a handed-back one, as faults."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: _WITHDRAWN not in record.getMessage())
    os.environ.setdefault("PYTHONWARNINGS", "ignore::UserWarning:billiard.semaphore_tracker")


def _make_no_temporary_folder() -> None:
    """billiard would make one for files that it unlinks at once, and a hard stop would leave it."""
    multiprocessing.current_process()._config["tempdir"] = tempfile.gettempdir()  # type: ignore[attr-defined]
