"""How much of Redis's memory arrays may use."""

from typing import Any

from redis import Redis

from vericlust_common.protocol.client_messages import OwnerState

# The allocator rounds a chunk up by a quarter, and messages need space beside the arrays.
_OVERHEAD, _USABLE_SHARE = 1.25, 0.85
_ASSUMED_MEMORY = 4 * 2**30


def measure_memory(redis: Redis, *, shared: bool = False) -> OwnerState:
    """The largest upload that Redis could ever take, and the largest that it can take now."""
    memory: Any = redis.info("memory")
    # On a shared Redis without a limit, others' data alone may be more than is assumed.
    assumed = _ASSUMED_MEMORY + shared * memory["used_memory"]
    usable = _USABLE_SHARE * (memory["maxmemory"] or assumed)
    room = (usable - memory["used_memory"]) / _OVERHEAD
    # What an idle Redis uses must not make a job of the largest size wait for ever.
    return OwnerState(capacity=int(0.85 * usable / _OVERHEAD), room=max(0, int(room)))
