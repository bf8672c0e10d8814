"""Searches all that a pool received for the values of jobs' rows.

It knows nothing of the scheduler or the messages. A drill's rows are random 64-bit numbers, so
each one that turns up is evidence of its job.
"""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from vericlust_common.protocol.payloads import Array

_WORD = 8
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{12,}")


def values_seen(streams: Iterable[bytes], rows_by_job: Mapping[int, Array]) -> Counter[int]:
    """How many of each job's values occur in the streams, at any offset, raw or in base64."""
    words = {job: np.unique(rows.view(np.uint64)) for job, rows in rows_by_job.items()}
    if not words:
        return Counter()
    wanted = np.unique(np.concatenate(list(words.values())))
    # One look at this table rules out most of the traffic, far more quickly than a search.
    mask = np.uint64(2**24 - 1)
    possible = np.zeros(2**24, bool)
    possible[wanted & mask] = True
    found = [np.empty(0, np.uint64)]
    for stream in streams:
        for data in _readings(stream):
            for offset in range(min(_WORD, len(data) - _WORD + 1)):
                present = np.frombuffer(data, np.uint64, (len(data) - offset) // _WORD, offset)
                found.append(present[possible[present & mask]])
    seen = np.unique(np.concatenate(found))
    return +Counter({job: len(np.intersect1d(own, seen, True)) for job, own in words.items()})


def _readings(data: bytes) -> Iterator[bytes]:
    """The bytes, and what they hold in base64. Celery wraps a task that way, more than once."""
    while data:
        yield data
        data = b"\0".join(_decoded(run) for run in _BASE64.findall(data))


def _decoded(run: bytes) -> bytes:
    return base64.b64decode(run + b"A" * (-len(run) % 4))
