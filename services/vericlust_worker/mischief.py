"""Cheats and faults that need no knowledge of the job. Each wraps the honest computation."""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

from vericlust_common.parcels import Blob, Parcel

Honest = Callable[[], Parcel]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=10**6)]


class Mischief:
    def __init__(self) -> None:
        self._previous: Parcel | None = None

    def by_name(self) -> dict[str, Callable[..., Parcel]]:
        return {
            "replay": self._replay,
            "malformed": _malformed,
            "oversized": _oversized,
            "slow": _slow,
            "hang": _hang,
            "crash": _crash,
        }

    def _replay(self, task: Parcel, honest: Honest) -> Parcel:
        """Answer the first task honestly, and every later one with that same result."""
        self._previous = self._previous or honest()
        return self._previous


def _malformed(task: Parcel, honest: Honest) -> Parcel:
    """Return every array cut to half its length."""
    result = honest()
    arrays = {name: blob.read() for name, blob in result.blobs.items()}
    halves = {name: Blob(array[: len(array) // 2]) for name, array in arrays.items()}
    return Parcel(result.terms, halves)


def _oversized(task: Parcel, honest: Honest, *, megabytes: _Amount = 16) -> Parcel:
    """Pad the result with far more than the job can need."""
    result = honest()
    padding = np.zeros(int(megabytes * 2**20) + 4 * result.manifest.size, np.uint8)
    return Parcel(result.terms, {**result.blobs, "padding": Blob(padding)})


def _slow(task: Parcel, honest: Honest, *, seconds: _Amount = 20) -> Parcel:
    """Be honest, but late."""
    time.sleep(seconds)
    return honest()


def _hang(task: Parcel, honest: Honest) -> Parcel:
    """Never answer, while the heartbeats go on."""
    threading.Event().wait()
    return honest()


def _crash(task: Parcel, honest: Honest, *, rows: int | None = None) -> Parcel:
    """Kill this process: on every task, or on those that hold an array of so many rows."""
    if rows is None or any(blob.ref.shape[0] == rows for blob in task.blobs.values()):
        os.kill(os.getpid(), signal.SIGKILL)
    return honest()
