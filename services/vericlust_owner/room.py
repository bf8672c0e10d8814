"""How much of Redis's memory blobs may use."""

import threading
from typing import Any

from redis import Redis

from vericlust_common.protocol.messages import OwnerState

# The allocator rounds a chunk up by a quarter, and messages need space beside the blobs.
_OVERHEAD, _USABLE_SHARE = 1.25, 0.85
_ASSUMED_MEMORY = 4 * 2**30


class Room:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self.turn = threading.Lock()
        """Held from measuring until the upload ends, so that two do not claim the same space."""
        self.reserved: dict[object, int] = {}
        """Bytes for results that are still to come, by whoever awaits them."""

    def measure(self) -> OwnerState:
        memory: Any = self._redis.info("memory")
        usable = _USABLE_SHARE * (memory["maxmemory"] or _ASSUMED_MEMORY)
        room = (usable - memory["used_memory"]) / _OVERHEAD - sum(self.reserved.copy().values())
        # What an idle Redis uses must not make a job of the largest size wait for ever.
        return OwnerState(capacity=int(0.85 * usable / _OVERHEAD), room=max(0, int(room)))
