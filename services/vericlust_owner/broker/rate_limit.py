"""Redis has no quota for a login, so the owner keeps one."""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from vericlust_common.protocol.channels import MAX_MESSAGE_BYTES
from vericlust_common.protocol.payloads import CHUNK_BYTES, MAX_BLOBS

_UNIT_BYTES = 2**14
_REMEMBERED_LEASES = 10_000


def cost_of(size: int) -> int:
    """What a message or a chunk of so many bytes is charged."""
    return 1 + size // _UNIT_BYTES


class RateLimiter:
    """A leaky bucket for each login."""

    def __init__(
        self, burst: float, per_second: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._burst = burst
        self._per_second = per_second
        self._clock = clock
        self._levels: dict[str, tuple[float, float]] = {}

    def exceeded(self, login: str, cost: float, extra_per_second: float = 0.0) -> bool:
        """Charge the login, and say whether that takes it over its limit."""
        now = self._clock()
        level, then = self._levels.get(login, (0.0, now))
        level = max(0.0, level - (now - then) * (self._per_second + extra_per_second)) + cost
        over = level > self._burst
        self._levels[login] = (0.0 if over else level, now)
        return over


@dataclass(slots=True)
class _Allowance:
    login: str
    full: int
    left: int


class LeaseAllowances:
    """What a pool may send free of charge under each lease, because the owner asked for it.

    An allowance outlasts its lease, since a whole result may be on its way when that is closed.
    """

    def __init__(self) -> None:
        self._open: dict[str, _Allowance] = {}
        self._closed: OrderedDict[str, _Allowance] = OrderedDict()
        self.open_leases: Counter[str] = Counter()
        """By login."""

    def grant(self, login: str, lease: str, result_bytes: int, downloads: int) -> None:
        """Allow a request for each download, and the largest result in the most chunks."""
        chunks = MAX_BLOBS + result_bytes // CHUNK_BYTES
        full = downloads + chunks + cost_of(result_bytes + MAX_MESSAGE_BYTES)
        self._open[lease] = _Allowance(login, full, full)
        self.open_leases[login] += 1

    def renew(self, lease: str) -> None:
        """A part of the result was taken in, and the next may be as large."""
        if allowance := self._open.get(lease):
            allowance.left = allowance.full

    def close(self, lease: str) -> None:
        self._closed[lease] = self._open.pop(lease)
        self.open_leases[self._closed[lease].login] -= 1
        if len(self._closed) > _REMEMBERED_LEASES:
            self._closed.popitem(last=False)

    def spend(self, login: str, lease: str, cost: int) -> bool:
        """Return whether the lease's allowance has covered the cost."""
        allowance = self._open.get(lease) or self._closed.get(lease)
        if allowance is None or allowance.login != login or allowance.left < cost:
            return False
        allowance.left -= cost
        return True
