"""The one Celery task, and the set-up of each process that runs it."""

import os
import threading
import time
from functools import cache
from typing import Any

import billiard.compat
import billiard.pool
import psutil
from celery import current_app, shared_task, signals

from vericlust_common import logs
from vericlust_common.protocol.payloads import decode
from vericlust_common.runtime.celery_adapter.entries import TASK_NAME
from vericlust_common.runtime.runner import Runner
from vericlust_common.runtime.settings import RuntimeSettings

_PARENT_CHECK_SECONDS = 0.5
_SMALL_KILOBYTES = 2**19
"""A process that has never been larger is not worth a closer look after each task."""


@cache
def _runner() -> Runner:
    settings = decode(current_app.conf.runtime_settings, RuntimeSettings)
    logs.configure(settings.name)
    return Runner(settings)


def _run_task(packed: bytes) -> None:
    _runner().run(packed)


def _prepare_process(**_: Any) -> None:
    parent = current_app.conf.runtime_pid
    threading.Thread(target=_exit_when_orphaned, args=[parent], daemon=True).start()
    billiard.pool.mem_rss = _private_kilobytes
    _runner()


def _private_kilobytes() -> int:
    """billiard counts mapped files, and would replace a process after each task on large data."""
    peak = int(billiard.compat.mem_rss())
    if peak < _SMALL_KILOBYTES:
        return peak
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0)) // 1024


def _exit_when_orphaned(parent: int) -> None:
    """Celery ends a pool with its parent only on Linux with glibc."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def _keep_our_logging(**_: Any) -> None:
    """Celery leaves logging alone once this signal has a receiver."""


shared_task(name=TASK_NAME)(_run_task)
signals.worker_process_init.connect(_prepare_process)
signals.setup_logging.connect(_keep_our_logging)
