"""Throughput, latency and the length of the queue over time, in memory and of a fixed size."""

import math
from collections import Counter, defaultdict, deque
from itertools import accumulate

from vericlust_common.protocol.monitoring import PERIODS_KEPT, Period, Step

_BINS_PER_DOUBLING = 8
"""A latency is rounded to its bin's middle, which is within 4.5% of it."""
_SHORTEST_SECONDS = 1e-4


class Trend:
    """The latest periods of one length. Only the open period keeps its jobs' latencies."""

    def __init__(self, step: Step) -> None:
        self._step = int(step)
        self._closed: deque[Period] = deque(maxlen=PERIODS_KEPT)
        self._start = self._failed = self._running = self._waiting = 0
        self._latencies: Counter[int] = Counter()
        """How many accepted jobs fell in each bin."""

    def count_job(self, now: float, latency: float | None) -> None:
        """A job ended. It has a latency if it was accepted."""
        self._advance(now)
        if latency is None:
            self._failed += 1
        else:
            doublings = math.log2(max(latency, _SHORTEST_SECONDS))
            self._latencies[round(doublings * _BINS_PER_DOUBLING)] += 1

    def note_load(self, now: float, running: int, waiting: int) -> None:
        self._advance(now)
        self._running, self._waiting = max(self._running, running), max(self._waiting, waiting)

    def periods(self, now: float) -> list[Period]:
        """Oldest first, without those in which there was no job."""
        oldest = (now // self._step - PERIODS_KEPT) * self._step
        periods = (*self._closed, self._summary())
        return [each for each in periods if each.start >= oldest and each != Period(each.start)]

    def _advance(self, now: float) -> None:
        # If the clock is set back, the open period lasts until it has caught up.
        if now >= self._start + self._step:
            self._closed.append(self._summary())
            self._start = int(now // self._step) * self._step
            self._failed = self._running = self._waiting = 0
            self._latencies.clear()

    def _summary(self) -> Period:
        counts = self._latencies.total(), self._failed, self._waiting, self._running
        return Period(self._start, *counts, self._quantile(0.5), self._quantile(0.95))

    def _quantile(self, share: float) -> float | None:
        bins, wanted = sorted(self._latencies), share * self._latencies.total()
        for each, seen in zip(
            bins, accumulate(map(self._latencies.__getitem__, bins)), strict=True
        ):
            if seen >= wanted:
                return math.exp2(each / _BINS_PER_DOUBLING)
        return None


class Trends:
    """A trend of each step for each client, and for all of them together under None."""

    def __init__(self) -> None:
        self._trends: defaultdict[str | None, dict[Step, Trend]] = defaultdict(
            lambda: {step: Trend(step) for step in Step}
        )

    def count_job(self, client: str, now: float, latency: float | None) -> None:
        for whose in (None, client):
            for trend in self._trends[whose].values():
                trend.count_job(now, latency)

    def note_load(self, client: str | None, now: float, running: int, waiting: int) -> None:
        for trend in self._trends[client].values():
            trend.note_load(now, running, waiting)

    def periods(self, client: str | None, step: Step, now: float) -> list[Period]:
        return self._trends[client][step].periods(now)
