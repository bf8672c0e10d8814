"""Virtual time, which jumps from one thing that happens to the next."""

from __future__ import annotations

from collections.abc import Callable, Generator
from heapq import heappop, heappush
from itertools import count
from typing import Any


class Signal:
    """Something that happens once, and that processes can wait for."""

    def __init__(self, clock: Clock) -> None:
        self.is_set = False
        self.waiting: list[Process] = []
        self._clock = clock

    def set(self, _: object = None) -> None:
        self.is_set = True
        while self.waiting:
            self._clock.after(0, self._clock.start, self.waiting.pop(0))


Process = Generator[float | Signal, None, None]
"""It yields the seconds to sleep, or a signal to wait for."""


class Clock:
    """Makes calls in the order of their times and, at the same time, of their booking."""

    def __init__(self) -> None:
        self.now = 0.0
        self.stopped = False
        self._calls: list[tuple[float, int, Callable[[Any], object], Any]] = []
        self._bookings = count()

    def after(self, seconds: float, action: Callable[[Any], object], argument: Any = None) -> None:
        heappush(self._calls, (self.now + seconds, next(self._bookings), action, argument))

    def start(self, process: Process) -> None:
        """Run a process until it has to wait, and again when that is over."""
        for awaited in process:
            if not isinstance(awaited, Signal):
                self.after(max(0.0, awaited), self.start, process)
                return
            if not awaited.is_set:
                awaited.waiting.append(process)
                return

    def run_until(self, time: float) -> None:
        calls = self._calls
        while calls and calls[0][0] <= time and not self.stopped:
            self.now, _, action, argument = heappop(calls)
            action(argument)
        if not self.stopped:
            self.now = time
