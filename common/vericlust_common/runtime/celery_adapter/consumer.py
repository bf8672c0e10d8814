"""Celery's worker, as the runtime needs it. It relies on internals, so the version is capped."""

import logging
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from vericlust_common.runtime.celery_adapter import environment  # noqa: F401

# isort: split
import billiard
from celery import signals
from celery.worker import state as celery_state

from vericlust_common.runtime.celery_adapter.app import celery_app
from vericlust_common.runtime.celery_adapter.processes import TaskPool
from vericlust_common.runtime.runner import WITHDRAWN_STATUS
from vericlust_common.runtime.settings import Capacity, RuntimeSettings

_WITHDRAWN = f"exitcode {WITHDRAWN_STATUS}"
_REAPING_SECONDS = 0.25
# Pyfhel never returns memory, so a process that has grown past this is replaced between tasks.
_MAX_IDLE_KILOBYTES = 2**20


class Consumer:
    """Takes tasks from the queues, and runs each in the process of a free slot."""

    def __init__(
        self,
        settings: RuntimeSettings,
        capacity: Capacity,
        on_ready: Callable[[], None],
        on_process_lost: Callable[[str, str], None],
    ) -> None:
        """`on_process_lost` gets the lease and the cause when a task kills its process."""
        _hide_routine_noise()
        _make_no_temporary_folder()
        self._on_ready = on_ready
        self._on_process_lost = on_process_lost
        self._ready = False
        self._controller = celery_app(settings).WorkController(
            hostname=settings.name,
            pool_cls=TaskPool,
            concurrency=capacity.slots,
            autoscale=capacity.min_slots is not None and (capacity.slots, capacity.min_slots),
            max_memory_per_child=_MAX_IDLE_KILOBYTES,
            ready_callback=self._on_connected,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        signals.task_failure.connect(self._on_task_failure)

    @property
    def busy(self) -> bool:
        return bool(celery_state.reserved_requests)

    def run(self) -> None:
        """Return once told to stop and idle, or when Celery gives up."""
        self._controller.start()

    def stop_when_idle(self) -> None:
        """Take no more tasks. Safe in a signal handler."""
        celery_state.should_stop = 0

    def signal_slots(self, number: signal.Signals) -> None:
        for child in billiard.active_children():
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    def _on_connected(self, consumer: Any) -> None:
        if not self._ready:  # Celery calls this again after every reconnection.
            self._ready = True
            self._on_ready()
            # Celery often misses a process's death, and would look again only after 5 s.
            consumer.timer.call_repeatedly(_REAPING_SECONDS, consumer.pool.maintain_pool)

    def _on_task_failure(self, task_id: str, exception: BaseException, **_: object) -> None:
        if _WITHDRAWN not in str(exception):
            self._on_process_lost(task_id, str(exception))


def _hide_routine_noise() -> None:
    """Celery and billiard report a withdrawn task, and a handed-back one, as faults."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: _WITHDRAWN not in record.getMessage())
    os.environ.setdefault("PYTHONWARNINGS", "ignore::UserWarning:billiard.semaphore_tracker")


def _make_no_temporary_folder() -> None:
    """billiard would make one for files that it unlinks at once, and a hard stop would leave it."""
    multiprocessing.current_process()._config["tempdir"] = tempfile.gettempdir()  # type: ignore[attr-defined]
