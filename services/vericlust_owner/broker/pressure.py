"""Warns when Redis runs short of connections, or of memory for their buffers."""

import math
import time
from collections.abc import Callable
from typing import Any

from redis import Redis

from vericlust_common import logs

_NEAR_SHARE = 0.8
_QUIET_SECONDS = 60
_COUNTERS = {"refused": "rejected_connections", "evicted": "evicted_clients"}


class Pressure:
    """Logs `redis.pressure`, at most once a minute, with what has happened since the last one."""

    def __init__(self, redis: Redis, clock: Callable[[], float] = time.monotonic) -> None:
        self._redis = redis
        self._clock = clock
        self._totals: dict[str, int] = {}
        self._unreported = dict.fromkeys(_COUNTERS, 0)
        self._warned = -math.inf

    def check(self) -> None:
        """Raises RedisError."""
        info: Any = self._redis.info("clients", "stats", "memory")
        for name, counter in _COUNTERS.items():
            total, before = info[counter], self._totals.get(name, 0)
            # A counter that has fallen belongs to a Redis that was restarted.
            self._unreported[name] += total - before if total >= before else total
            self._totals[name] = total
        crowded = info["connected_clients"] >= _NEAR_SHARE * info["maxclients"]
        due = self._clock() - self._warned >= _QUIET_SECONDS
        if due and (crowded or any(self._unreported.values())):
            logs.warning(
                "redis.pressure",
                **self._unreported,
                connections=info["connected_clients"],
                max_connections=info["maxclients"],
                buffer_bytes=info["mem_clients_normal"],
            )
            self._unreported = dict.fromkeys(_COUNTERS, 0)
            self._warned = self._clock()
