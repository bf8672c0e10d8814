"""Redis has no quota for a login, so the owner keeps one."""

import time
from collections.abc import Callable


class RateLimiter:
    """A leaky bucket for each login."""

    def __init__(
        self, burst: float, per_second: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._burst = burst
        self._per_second = per_second
        self._clock = clock
        self._levels: dict[str, tuple[float, float]] = {}

    def exceeded(self, login: str, cost: float) -> bool:
        """Charge the login, and say whether that takes it over its limit."""
        now = self._clock()
        level, then = self._levels.get(login, (0.0, now))
        level = max(0.0, level - (now - then) * self._per_second) + cost
        over = level > self._burst
        self._levels[login] = (0.0 if over else level, now)
        return over
