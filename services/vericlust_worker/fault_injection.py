"""Cheats and faults that need no knowledge of the job. Each wraps the honest computation."""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

from vericlust_common.protocol.payloads import Blob, Payload

Honest = Callable[[], Payload]
HARMLESS = ("slow", "hang", "crash")
"""The faults that never alter a result."""
_Amount = Annotated[float, msgspec.Meta(ge=0, le=10**6)]


class Faults:
    """The faults of one worker, which remembers its first result for `replay`."""

    def __init__(self) -> None:
        self._previous: Payload | None = None

    def by_name(self) -> dict[str, Callable[..., Payload]]:
        return {
            "replay": self._replay,
            "malformed": _malformed,
            "oversized": _oversized,
            "slow": _slow,
            "hang": _hang,
            "crash": _crash,
        }

    def _replay(self, task: Payload, honest: Honest) -> Payload:
        """Answer the first task honestly, and every later one with that same result."""
        self._previous = self._previous or honest()
        return self._previous


def _malformed(task: Payload, honest: Honest) -> Payload:
    """Return every array cut to half its length."""
    result = honest()
    arrays = {name: blob.read() for name, blob in result.blobs.items()}
    halves = {name: Blob(array[: len(array) // 2]) for name, array in arrays.items()}
    return Payload(result.params, halves)


def _oversized(task: Payload, honest: Honest, *, megabytes: _Amount = 16) -> Payload:
    """Pad the result with far more than the job can need."""
    result = honest()
    padding = np.zeros(int(megabytes * 2**20) + 4 * result.manifest.size, np.uint8)
    return Payload(result.params, {**result.blobs, "padding": Blob(padding)})


def _slow(task: Payload, honest: Honest, *, seconds: _Amount = 20) -> Payload:
    """Be honest, but late."""
    time.sleep(seconds)
    return honest()


def _hang(task: Payload, honest: Honest) -> Payload:
    """Never answer, while the heartbeats go on."""
    threading.Event().wait()
    return honest()


def _crash(task: Payload, honest: Honest, *, rows: int | None = None) -> Payload:
    """Kill this process: on every task, or on those that hold an array of so many rows."""
    if rows is None or any(blob.ref.shape[0] == rows for blob in task.blobs.values()):
        os.kill(os.getpid(), signal.SIGKILL)
    return honest()
