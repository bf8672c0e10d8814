"""Celery's pool of processes, which only the main process may stop."""

import signal
from typing import Any

from celery.concurrency import asynpool, prefork

from vericlust_common.runtime.settings import DRAIN_SIGNAL, STOP_SIGNALS


class _Pool(asynpool.AsynPool):  # type: ignore[misc]
    def _create_worker_process(self, i: int) -> Any:
        """A child inherits blocked signals, so they miss it even while it is starting."""
        previous = signal.pthread_sigmask(signal.SIG_BLOCK, [*STOP_SIGNALS, DRAIN_SIGNAL])
        try:
            return super()._create_worker_process(i)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class TaskPool(prefork.TaskPool):  # type: ignore[misc]
    """Its processes work on when systemd or a terminal signals a whole process group."""

    Pool = _Pool
