"""The owner's one thread, as a queue: whatever it does takes time, and all else waits."""

from collections import deque
from collections.abc import Callable
from typing import Any

from vericlust_drills.simulation.model.broker import Broker, Message
from vericlust_drills.simulation.model.clock import Clock

BATCH = 6
"""The real owner reads so many messages of one login, and then turns to the next."""


class Loop:
    """Reads the outboxes in turn. Its calls add their cost to `now`, which runs ahead."""

    def __init__(self, clock: Clock, broker: Broker) -> None:
        self.now = self.busy_seconds = 0.0
        self.running = self.connected = True
        self.calls: deque[Message] = deque()
        self._clock, self._outboxes = clock, broker.outboxes
        self._booked = False
        broker.on_message = self.wake

    def call(self, action: Callable[[Any], object], argument: Any = None) -> None:
        """Make a call at the next turn, before any message is read."""
        self.calls.append((action, argument))
        self.wake()

    def wake(self) -> None:
        if self._booked:
            return
        self._booked = True
        if self.now <= self._clock.now:
            self._turn()
        else:
            self._clock.after(self.now - self._clock.now, self._turn)

    def _turn(self, _: object = None) -> None:
        calls, outboxes = self.calls, self._outboxes
        if not self.running:
            self._booked = False
            return
        began = self.now = max(self.now, self._clock.now)
        while calls:
            action, argument = calls.popleft()
            action(argument)
        if outboxes and self.connected:
            login, messages = outboxes.popitem(last=False)
            for _ in range(min(BATCH, len(messages))):
                action, argument = messages.popleft()
                action(argument)
            if messages:
                outboxes[login] = messages
        self.busy_seconds += self.now - began
        self._booked = bool(calls or (outboxes and self.connected))
        if self._booked:
            self._clock.after(self.now - self._clock.now, self._turn)
